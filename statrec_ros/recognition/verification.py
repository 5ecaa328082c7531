"""The odds that a fitted pose is the part, and not clutter or a stranger that resembles it.

Both densities treat features as nearly independent, so their raw likelihood ratios are far too sure
of themselves. A logistic model turns them, and the other cues, into calibrated odds. Its weights
are the same for every part; `python -m benchmarks.calibration` fits them.
"""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.recognition.cues import Cues

REPEATABILITY = (0.4, 0.75)  # from a smooth toy in clutter to a machined part
APPEARANCE_RANGE = (-100.0, 200.0)  # nats; beyond it, the log ratio says nothing more
WEIGHTS = {
    "constant": -24.7,
    "gain": 1.3,
    "lines": 4.3,
    "completeness": 13.1,
    "roughness": -3.8,
    "intrusion": -0.7,
    "openness": -1.3,
    "crispness": -3.5,
    "appearance": 2.0,
    "soft appearance": 0.9,
}
_WEIGHTS = np.array(list(WEIGHTS.values()))


def crispness(repeatability: float) -> float:
    """1 for a part whose edges show alike in neighbouring views, and 0 for a smooth one."""
    return float(np.interp(repeatability, REPEATABILITY, (0, 1)))


def terms(cues: Cues, appearance: float, repeatability: float) -> Floats:
    """What `WEIGHTS` multiply. `appearance` is the appearance density's log ratio.

    More is asked of a part whose edges showed reliably when it was taught. The softer a part's
    edges, the more its shading counts.
    """
    crisp = crispness(repeatability)
    looks = min(max(appearance, APPEARANCE_RANGE[0]), APPEARANCE_RANGE[1]) / 100
    return np.array([
        1.0,
        cues.gain,
        np.log(cues.lines + 1),
        cues.completeness,
        cues.roughness,
        np.log(cues.intrusion + 0.03),
        np.log(1.02 - cues.closure),
        crisp,
        looks,
        looks * (1 - crisp),
    ])  # fmt: skip


def log_odds(values: Floats) -> float:
    """From the `terms`."""
    return float(_WEIGHTS @ values)
