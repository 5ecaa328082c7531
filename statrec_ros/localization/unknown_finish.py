"""Verifying a part that was taught from a drawing, and may have any color and any print.

Its shape alone then speaks for a pose. A piece of that shape, such as one corner of a box or one
end of a pipe, fits in many wrong ways, so a pose is sure only if the whole of it is borne out.
"""

import math

import numpy as np

from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import EdgeFit
from statrec_ros.localization.verifier import Judgment, judge

PRINTED = 0.1  # the odds that a part has a print which its drawing lacks
MIN_PRINT = 0.2  # foreign edges inside, for each expected one; a hole more makes fewer
CLOSED = 0.35  # the coverage in each sector, from which a printed part's outline is closed
MAX_HIDDEN = 0.15  # of the surface that faces the camera, behind what the depth shows
IF_PARTIAL = 1.0  # the most log odds of a pose that is borne out only in part


def with_unknown_finish(plain: Judgment, known: KnownClass, fit: EdgeFit) -> Judgment:
    """Return the verifier's judgment of a fit, with a print and without."""
    edges, depth, present = fit.evidence.statistics, fit.depth, plain.present
    is_partial = bool(depth and depth.contacts.surface.hidden > MAX_HIDDEN)
    if edges.interior_outliers > MIN_PRINT:
        printed = judge(fit.inputs(known, if_printed=True)).present + math.log(PRINTED)
        present = float(np.logaddexp(present, printed))
        outline = depth.contours if depth else edges  # no print or shadow makes a step
        is_partial |= outline.worst_coverage <= CLOSED
    genuine = min(plain.genuine, IF_PARTIAL) if is_partial else plain.genuine
    return plain._replace(present=present, genuine=genuine)
