"""The odds that a fitted pose is the part, and not clutter, a stranger or a lookalike.

Both densities treat features as nearly independent, so their raw likelihood ratios are far too sure
of themselves. A logistic model turns them, and the other cues, into calibrated odds. Its weights
are the same for every part; `python -m benchmarks.calibration` fits them.
"""

import math
from collections.abc import Mapping, Sequence
from operator import mul

from statrec_ros.recognition.decision.cues import Cues

WEIGHTS = {
    "constant": -31.0,
    "gain": 2.2,
    "lines": 7.8,
    "completeness": 3.5,
    "intrusion": -0.4,
    "openness": -1.2,
    "crispness": -1.1,
    "appearance": 4.6,
    "colour if soft": 1.5,
    "roughness if crisp": -10.2,
    "appearance if crisp": -1.3,
    "coverage if crisp": 5.5,
    "blankness if crisp": -11.7,
}
LOOKS_RANGE = (-1.0, 2.0)  # hundreds of nats; beyond it, the appearance's log ratio says no more
# Box diagonals of foreign marks and missing edges. Light and shadow give nineteen of twenty true
# parts less than the first, which is odds of 99 to 1; one hole that differs gives more.
TOLERATED, EVEN_ODDS = 0.135, 0.33
USUALLY_BLANK = 0.35  # of the inner edges are creases that another light hides; a slot adds more


def terms(cues: Cues, looks: float, crispness: float) -> tuple[float, ...]:
    """What `WEIGHTS` multiply. `looks` is the appearance density's log ratio.

    More is asked of a part whose edges showed reliably when it was taught.
    """
    looks = min(max(looks / 100, LOOKS_RANGE[0]), LOOKS_RANGE[1])
    return (
        1.0,
        cues.gain,
        math.log(cues.lines + 1),
        cues.completeness,
        math.log(cues.intrusion + 0.03),
        math.log(1.02 - cues.closure),
        crispness,
        looks,
        cues.colour * (1 - crispness),
        cues.roughness * crispness,
        looks * crispness,
        cues.coverage * crispness,
        cues.blankness**2 * crispness,
    )


def presence(values: Sequence[float], weights: Mapping[str, float] = WEIGHTS) -> float:
    """The log odds against clutter and strangers, from the `terms`."""
    return float(sum(map(mul, weights.values(), values)))


def genuineness(cues: Cues, crispness: float) -> float:
    """The log odds against an untaught part with the same outline, but other holes or marks."""
    oddity = crispness**2 * (cues.marks + cues.gaps + max(cues.blankness - USUALLY_BLANK, 0))
    return math.log(99) * (EVEN_ODDS - oddity) / (EVEN_ODDS - TOLERATED)
