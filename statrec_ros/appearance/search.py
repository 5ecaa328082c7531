"""The pose search, coarse to fine: filters everywhere, then local searches from fewer places."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from statrec_ros.appearance.ascent import ascend
from statrec_ros.appearance.filters import filter_bank
from statrec_ros.appearance.observation import MAPS_PER_OCTAVE
from statrec_ros.appearance.placement import ANGLE, DIRECTION, LOG_SCALE, PIXEL, Likelihood
from statrec_ros.appearance.scan import MAX_PEAKS, climb, scan
from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.tasks import RunAll

CLIMBS = 10  # candidates whose neighbors on the lattice get the exact density
STARTS = 27  # local searches on the coarsest grid, however few results are wanted
NARROWING = 3  # each finer grid continues one in that many
STEPS = 3  # of Newton's method on each grid
FINAL_STEPS = 6  # on the finest grid, for the results
SAME_POSITION = 0.35  # radii; nearer placements with similar angles lead to the same maximum
SAME_ANGLE = np.radians(20.0)  # rad


@dataclass(frozen=True, eq=False)
class ScoredPlacement:
    """A placement of the model with that `index`, and its objective on the latest grid."""

    index: int
    placement: Floats
    value: float


@dataclass(frozen=True, eq=False)
class Target:
    """A model on an image, and the scales at which it may appear."""

    likelihood: Likelihood
    scale_range: tuple[float, float]

    def __post_init__(self) -> None:
        if not 0 < self.scale_range[0] <= self.scale_range[1] < np.inf:
            raise InputError(
                f"The scales run from {self.scale_range[0]} to {self.scale_range[1]}",
                "Give the smallest first, and both above zero.",
            )

    @property
    def scales(self) -> Floats:
        """The scales to scan: one for each feature map in the range that resolves the object."""
        spacing = self.likelihood.model.grids[0].spacing
        widest = max(self.likelihood.observation.shape) / 4
        spacings = np.clip(spacing * np.array(self.scale_range), 1.0, widest)
        first, last = np.round(MAPS_PER_OCTAVE * np.log2(spacings))
        return np.asarray(2 ** (np.arange(first, last + 1) / MAPS_PER_OCTAVE) / spacing)

    def refine(self, level: int, start: ScoredPlacement, final: bool = False) -> ScoredPlacement:
        """Return the local maximum near `start` on that grid, or the finest if there are fewer."""
        grids = self.likelihood.model.grids
        grid, steps = grids[min(level, len(grids) - 1)], FINAL_STEPS if final else STEPS
        found = ascend(self.likelihood, grid, start.placement, self.scale_range, steps, level > 0)
        return ScoredPlacement(start.index, *found)


def lattice_search(targets: Sequence[Target], count: int, run_all: RunAll) -> list[ScoredPlacement]:
    """Return candidates on the coarsest grids by the filters, in one task per target and scale."""
    likelihoods = [target.likelihood for target in targets]
    run_all([partial(filter_bank, each.model, each.observation.static) for each in likelihoods])
    jobs = [(index, scale) for index, target in enumerate(targets) for scale in target.scales]
    peaks = max(MAX_PEAKS, 2 * count)
    scans = run_all([partial(scan, likelihoods[index], scale, peaks) for index, scale in jobs])
    found = [
        ScoredPlacement(index, placement, value)
        for (index, _), scanned in zip(jobs, scans, strict=True)
        for placement, value in zip(*scanned, strict=True)
    ]
    best = _distinct(targets, found, CLIMBS)
    tops = run_all([partial(climb, likelihoods[h.index], h.placement) for h in best])
    return found + [ScoredPlacement(h.index, *top) for h, top in zip(best, tops, strict=True)]


def global_search(
    targets: Sequence[Target], count: int, run_all: RunAll, starts: int = STARTS
) -> list[ScoredPlacement]:
    """Return up to `count` distinct maxima of p(c | B, R, t) over all targets, best first."""
    hypotheses = lattice_search(targets, count, run_all)
    for level in range(max(len(target.likelihood.model.grids) for target in targets)):
        kept = _distinct(targets, hypotheses, count + starts // NARROWING**level)
        hypotheses = run_all([partial(targets[h.index].refine, level, h) for h in kept])
    kept = _distinct(targets, hypotheses, count)
    return _distinct(targets, run_all([partial(_finish, targets[h.index], h) for h in kept]), count)


def local_search(target: Target, starts: Floats) -> ScoredPlacement:
    """Return the maximum near the best of some placements (B, 7), with its log ratio."""
    grids = target.likelihood.model.grids
    values = target.likelihood(grids[0], starts)
    best = ScoredPlacement(0, starts[values.argmax()], values.max())
    for level in range(len(grids)):
        best = target.refine(level, best)
    return _finish(target, best)


def _finish(target: Target, start: ScoredPlacement) -> ScoredPlacement:
    placement = target.refine(len(target.likelihood.model.grids), start, final=True).placement
    return ScoredPlacement(
        start.index, placement, float(target.likelihood.log_ratios(placement[None])[0])
    )


def _distinct(
    targets: Sequence[Target], found: list[ScoredPlacement], count: int
) -> list[ScoredPlacement]:
    """Return the best `count`, leaving out any that is nearly the same pose as a better one."""
    found = sorted(found, key=lambda hypothesis: -hypothesis.value)
    placements = np.array([hypothesis.placement for hypothesis in found])
    indices = np.array([hypothesis.index for hypothesis in found])
    kept: list[ScoredPlacement] = []
    free = np.ones(len(found), bool)
    while free.any() and len(kept) < count:
        best = found[int(free.argmax())]
        reach = SAME_POSITION * targets[best.index].likelihood.model.radius
        offsets = placements - best.placement
        free &= ~(
            (indices == best.index)
            & (np.hypot(*offsets[:, PIXEL].T) < reach * np.exp(best.placement[LOG_SCALE]))
            & (np.abs(offsets[:, LOG_SCALE]) < SAME_POSITION)
            & (np.cos(offsets[:, ANGLE]) > np.cos(SAME_ANGLE))
            & (placements[:, DIRECTION] @ best.placement[DIRECTION] > np.cos(SAME_ANGLE))
        )
        kept.append(best)
    return kept
