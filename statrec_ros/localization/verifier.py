"""The learned verifier: from a fit's statistics to calibrated odds.

Both densities treat features as nearly independent, so their raw likelihood ratios are far too sure
of themselves. One small network, the same for every part, calibrates them. `verifier.json` holds
its weights and names what they were fitted on; `python -m benchmarks.verifier` fits them.
"""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import direction_to_camera
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import transform_point
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.region_statistics import RegionStatistics
from statrec_ros.localization.verification import EdgeStatistics
from statrec_ros.network import fitted_network

APPEARANCE_UNIT = 30.0  # nats, up to which the appearance density's log ratio counts linearly


class Judgment(NamedTuple):
    """What the verifier makes of a fit."""

    present: float  # the log odds that the part is there, at about this pose
    genuine: float  # given that, the log odds that it is not an untaught lookalike
    log_variance: float  # of the factor that the fit's covariance needs


def inputs_of(
    known: KnownClass,
    pose: Pose,
    focal: float,
    edges: EdgeStatistics,
    regions: RegionStatistics,
    colors: float,
    appearance: float | None,
) -> Floats:
    """Return the network's inputs, for a fit in an octave with this focal length.

    `colors` and `appearance` are log ratios. The second is None if its density has not been asked.
    """
    part, model = known.part, known.model
    size = focal * part.diameter / math.hypot(*transform_point(pose, part.center))
    taught = (known.octaves[0].directions @ direction_to_camera(pose, part.center)).max()
    return np.array([
        edges.log_ratio_per_feature,
        edges.coverage,
        math.log(edges.lines + 1),
        edges.completeness,
        math.log(edges.residual + 0.02),
        math.log(edges.interior_outliers + 0.03),
        math.log(1.02 - edges.closure),
        math.log(edges.unexplained_contours + 0.03),
        math.log(edges.missing_contours + 0.03),
        edges.missing_share,
        edges.color,
        math.log(edges.expected / size),
        edges.in_image,
        edges.inner_share,
        math.log(edges.contrast + 1),
        math.log(size),
        math.acos(min(taught, 1.0)),
        model.repeatability,
        appearance is not None,
        math.asinh((appearance or 0.0) / APPEARANCE_UNIT),
        math.asinh(colors),
        edges.worst_coverage,
        *regions,
        math.log(edges.steadiness),
        edges.steady_coverage,
        edges.exact_share,
        edges.hidden_share,
        edges.color != 0,
        math.log(edges.foreign_loop + 3),
        math.log(edges.missing_loop + 3),
        math.log(edges.displaced_share + 0.01),
        math.log(edges.bare_share + 0.02),
    ])  # fmt: skip


def judge(inputs: Floats) -> Judgment:
    """Return the fitted network's judgment of a fit."""
    return Judgment(*fitted_network(__name__)(inputs).tolist())
