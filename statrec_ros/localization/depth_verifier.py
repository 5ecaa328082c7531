"""The learned verifier for frames with depth: from the range image's statistics to odds.

It takes the image verifier's odds as one input, or does without them. `depth_verifier.json` holds
its weights; `python -m benchmarks.depth_verifier` fits them.
"""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.localization.depth_statistics import DepthStatistics
from statrec_ros.localization.verification import EdgeStatistics
from statrec_ros.localization.verifier import Judgment
from statrec_ros.network import fitted_network

# Nats for each expected feature whose state the depth meets, hides, and sees through:
CONTACT_LOG_RATIOS = (0.5, -0.5, -2.0)
MAX_GAIN = 6.0  # nats over the image's odds; a twin of another size can suit the depth alone
MIN_MET, UNMET_LOG_ODDS = 0.35, -10.0  # of the states; and the odds of a pose with fewer


class DepthEvidence(NamedTuple):
    """What a range image says about a pose."""

    contacts: DepthStatistics
    contours: EdgeStatistics  # of its steps and creases
    size: float  # px on the box's diagonal

    @property
    def contact_log_ratio(self) -> float:
        """The log ratio of the depth at the states, as if their features were independent."""
        states, (met, hidden, floating) = self.contacts.states, CONTACT_LOG_RATIOS
        each = met * states.tight + hidden * states.hidden + floating * states.floating
        return each * states.known * self.contacts.expected

    @property
    def shortfall(self) -> float:
        """By how much that is less than if the depth met every state."""
        return CONTACT_LOG_RATIOS[0] * self.contacts.expected - self.contact_log_ratio


def depth_inputs(depth: DepthEvidence, by_image: float | None) -> Floats:
    """Return the network's inputs. `by_image` is the image verifier's log odds, if it was asked."""
    contacts, contours = depth.contacts, depth.contours
    return np.array([
        by_image is not None,
        by_image or 0.0,
        abs(contacts.offset),
        *contacts.states,
        *contacts.surface,
        math.log(contacts.states.floating + 0.01),
        math.log(contacts.surface.floating + 0.01),
        contours.log_ratio_per_feature,
        contours.coverage,
        math.log(contours.lines + 1),
        contours.completeness,
        math.log(contours.residual + 0.1),
        math.log(contours.interior_outliers + 0.03),
        math.log(1.02 - contours.closure),
        contours.worst_coverage,
        contours.in_image,
        contours.inner_share,
        contours.missing_share,
        math.log(depth.size),
    ])  # fmt: skip


def judge_with_depth(depth: DepthEvidence, by_image: float | None) -> Judgment:
    """Return the fitted network's judgment. It knows nothing of lookalikes.

    No search of a bin proposes a pose that the depth hardly meets, so its odds for one are capped.
    """
    present, _, log_variance = fitted_network(__name__)(depth_inputs(depth, by_image)).tolist()
    present = present if by_image is None else min(present, by_image + MAX_GAIN)
    is_met = depth.contacts.states.loose > MIN_MET
    return Judgment(present if is_met else min(present, UNMET_LOG_ODDS), math.inf, log_variance)
