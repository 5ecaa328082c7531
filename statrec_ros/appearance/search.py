"""The pose search, coarse to fine: filters everywhere, then local searches from fewer starts.

The objective is maximized directly, without alternating with the assignments.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations

import cv2
import numpy as np

from statrec_ros.appearance.density import Likelihood
from statrec_ros.appearance.filters import VIEW_STEP, FilterBank, filter_bank, transformed_maps
from statrec_ros.appearance.model import ANGLE, DIRECTION, LOG_SCALE, PIXEL, NodeGrid, shifted
from statrec_ros.appearance.observation import MAPS_PER_OCTAVE
from statrec_ros.arrays import Floats, Integers
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import OVERSAMPLING
from statrec_ros.geometry.vectors import rotation_to_z
from statrec_ros.tasks import RunAll

MAX_PEAKS = 120  # per scale; the best positions by the basis filters, which get the whole bank
POSES_PER_PEAK = 6  # alternative views and angles that a peak passes on
MIN_GAIN = 1e-3  # in the log ratio; less is rounding
CHUNK = 256  # positions per matrix product, so that their values stay in the cache
# A quick search takes a fifteenth of the time, and still finds four parts in five:
QUICK_STRIDE = 2  # nodes
QUICK_RANK = 48  # basis filters
QUICK_PEAKS = 16  # per scale

_AROUND = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])

PROBE = 0.35  # nodes; the finite differences' step, wide enough to bridge interpolation's kinks
MAX_MOVE = 3.0  # probes in one step; the quadratic holds no further
CONVERGED = 0.15  # probes; a shorter step ends the search
ROTATION_LEVER = 0.6  # of the radius; how far an out-of-plane angle moves a typical node
_STEP_LENGTHS = np.array([0.5, 1.0, 2.0])  # of Newton's step, all of which are tried
# Probes along a ridge. A rotation and a shift move a round part's texture alike, and only the
# outline tells them apart, once it is within a node of its true position.
_RIDGE_MOVES = np.array([-6.0, -3.0, 3.0, 6.0])

CLIMBS = 10  # candidates whose neighbors on the lattice get the exact density
STARTS = 27  # local searches on the coarsest grid, however few results are wanted
NARROWING = 3  # each finer grid continues one in that many
STEPS = 3  # of Newton's method on each grid
FINAL_STEPS = 6  # on the finest grid, for the results
SAME_POSITION = 0.35  # radii; nearer placements with similar angles lead to the same maximum
SAME_ANGLE = np.radians(20.0)  # rad


class Responses:
    """The scores of a bank's filters on one map, at any samples of it."""

    def __init__(self, bank: FilterBank, maps: Floats) -> None:
        self._bank = bank
        self._margin = OVERSAMPLING * int(np.abs(bank.offsets).max()) + 1
        padded = np.pad(maps, ((self._margin,) * 2, (self._margin,) * 2, (0, 0)))
        self._strides = np.array([1, padded.shape[1]])
        self._samples = padded.reshape(-1, maps.shape[2])
        self._taps = OVERSAMPLING * bank.offsets @ self._strides

    def _windows(self, positions: Integers) -> Floats:
        taps = ((positions + self._margin) @ self._strides)[:, None] + self._taps
        return self._samples.take(taps, axis=0).reshape(len(positions), -1)

    def exact(self, positions: Integers) -> Floats:
        """Return the scores (P, T) of all filters at map positions (P, 2)."""
        return self._windows(positions) @ self._bank.weights.T + self._bank.bias

    def approximate(self, positions: Integers, rank: int | None = None) -> Floats:
        """Return those scores (P, T) from the basis filters alone, or from the first few."""
        bank = self._bank
        scores = bank.mixes[:, :rank] @ (bank.basis[:rank] @ self._windows(positions).T)
        scores += bank.bias[:, None]
        return np.asarray(scores.T)

    def approximate_best(self, positions: Integers, rank: int | None = None) -> Floats:
        """Return the best of those scores (P,) at each position."""
        chunks = (positions[start : start + CHUNK] for start in range(0, len(positions), CHUNK))
        return np.concatenate([self.approximate(chunk, rank).max(axis=1) for chunk in chunks])


def scan(
    likelihood: Likelihood, scale: float, count: int = MAX_PEAKS, quick: bool = False
) -> tuple[Floats, Floats]:
    """Return promising placements (B, 7) near this scale, and their coarsest grid's objective.

    A `quick` scan skips nodes, and does with the basis filters.
    """
    model, observation = likelihood.model, likelihood.observation
    grid, bank = model.grids[0], filter_bank(model, observation.static)
    features = observation.at(scale * grid.spacing, model.options.multiscale)
    responses = Responses(bank, transformed_maps(model, bank, features.values, observation.static))

    height, width = features.values.shape[:2]
    step, rank = (QUICK_STRIDE * OVERSAMPLING, QUICK_RANK) if quick else (OVERSAMPLING, None)
    positions = np.dstack(np.meshgrid(range(0, width, step), range(0, height, step)))
    approximate = responses.approximate_best(positions.reshape(-1, 2), rank)
    approximate = approximate.reshape(positions.shape[:2])
    peaks = approximate >= cv2.dilate(approximate, np.ones((3, 3), np.uint8))
    best = positions[peaks][np.argsort(-approximate[peaks], kind="stable")[:count]]

    near = best[:, None] + _AROUND
    scores = (responses.approximate if quick else responses.exact)(near.reshape(-1, 2))
    scores = scores.reshape(len(best), len(_AROUND), -1)
    poses = np.argsort(-scores.max(axis=1), axis=1)[:, :POSES_PER_PEAK]
    peak = np.arange(len(best))[:, None]
    where = near[peak, scores[peak, :, poses].argmax(axis=2)].reshape(-1, 2)
    placements = lattice_placements(likelihood, scale, where, poses.ravel())
    return placements, likelihood(grid, placements)


def climb(likelihood: Likelihood, placement: Floats) -> tuple[Floats, float]:
    """Climb from a placement of `scan` to a maximum of the exact density on the same lattice."""
    grid = likelihood.model.grids[0]
    bank = filter_bank(likelihood.model, likelihood.observation.static)
    angle_step = 2 * np.pi / len(set(bank.angles))
    value = -np.inf
    while True:
        near = np.cos(bank.angles - placement[ANGLE]) >= np.cos(min(1.5 * angle_step, np.pi))
        near &= bank.directions @ placement[DIRECTION] > np.cos(1.8 * VIEW_STEP)
        positions = shifted(placement, grid.spacing / OVERSAMPLING, 1)
        trials = np.repeat(positions, near.sum(), axis=0)
        trials[:, ANGLE] = np.tile(bank.angles[near], len(positions))
        trials[:, DIRECTION] = np.tile(bank.directions[near], (len(positions), 1))
        values = likelihood(grid, trials, one_map=True)
        if values.max() <= value + MIN_GAIN:
            return placement, float(value)
        placement, value = trials[values.argmax()], float(values.max())


def lattice_placements(
    likelihood: Likelihood, scale: float, positions: Integers, poses: Integers
) -> Floats:
    """Return the placements (B, 7) of the bank's `poses` (B,) at map `positions` (B, 2)."""
    model, observation = likelihood.model, likelihood.observation
    spacing, bank = model.grids[0].spacing, filter_bank(model, observation.static)
    features = observation.at(scale * spacing, model.options.multiscale)
    placements = np.c_[positions, bank.angles[poses], np.zeros(len(poses)), bank.directions[poses]]
    placements[:, PIXEL] = features.origin + features.pitch * positions
    stretch = np.sqrt(np.linalg.det(likelihood.linear_parts(placements)))
    placements[:, LOG_SCALE] = np.log(OVERSAMPLING * features.pitch / spacing / stretch)
    return np.asarray(placements)


def ascend(
    likelihood: Likelihood,
    grid: NodeGrid,
    placement: Floats,
    scale_range: tuple[float, float],
    steps: int,
    coupled: bool = False,
) -> tuple[Floats, float]:
    """Return a better placement nearby and its objective, by Newton on finite differences.

    `coupled` also measures the mixed derivatives, which triples the cost and follows ridges.
    """
    model, (smallest, largest) = likelihood.model, np.log(scale_range)
    free = np.flatnonzero(
        [True, True, not model.upright, smallest < largest, model.freedom > 0, model.freedom > 1]
    )
    stencil, solver = _stencil(len(free), coupled)

    def moved(moves: Floats) -> Floats:
        full = np.zeros((len(moves), 6))
        full[:, free] = PROBE * grid.spacing * moves
        return _apply_moves(placement, full, model.radius, model.freedom)

    value = -np.inf
    for _ in range(steps):
        values = likelihood(grid, moved(stencil), one_map=True)
        newton, ridge = _newton_step(solver @ values, len(free))
        moves = np.vstack([stencil[0], stencil[values.argmax()], _STEP_LENGTHS[:, None] * newton])
        if coupled:
            moves = np.vstack([moves, newton + _RIDGE_MOVES[:, None] * ridge])
        trials = moved(moves)
        trials[:, PIXEL] = np.clip(trials[:, PIXEL], 0, likelihood.observation.shape[::-1])
        trials[:, LOG_SCALE] = np.clip(trials[:, LOG_SCALE], smallest, largest)
        values = likelihood(grid, trials, one_map=True)
        placement, value = trials[values.argmax()], float(values.max())
        if np.abs(moves[values.argmax()]).max() < CONVERGED:
            break
    return placement, float(value)


def _apply_moves(placement: Floats, moves: Floats, radius: float, freedom: int) -> Floats:
    """Return placements (B, 7) after moves (B, 6), each in the taught pixels that it shifts by."""
    result = np.tile(placement, (len(moves), 1))
    result[:, PIXEL] += np.exp(placement[LOG_SCALE]) * moves[:, :2]
    result[:, ANGLE] += moves[:, 2] / radius
    result[:, LOG_SCALE] += moves[:, 3] / radius
    x, y, z = placement[DIRECTION]
    if freedom == 1:
        tangents = np.array([[-y, x, 0], [0, 0, 0]])
    else:
        tangents = rotation_to_z(np.array([x, y, z]) * (1 if z >= 0 else -1))[:2]
    rotated = result[:, DIRECTION] + moves[:, 4:] @ tangents / (ROTATION_LEVER * radius)
    result[:, DIRECTION] = rotated / np.linalg.norm(rotated, axis=1, keepdims=True)
    return result


@cache
def _stencil(count: int, coupled: bool) -> tuple[Floats, Floats]:
    """Return probes (S, count), and the matrix from their values to a gradient and a Hessian."""
    axes = np.eye(count)
    pairs = [(a + b) / np.sqrt(2) for a, b in combinations(axes, 2)] if coupled else []
    half = np.array([*axes, *pairs])
    probes = np.vstack([np.zeros(count), half, -half])
    squares = 0.5 * (probes[:, :, None] * probes[:, None, :]).reshape(len(probes), -1)
    return probes, np.linalg.pinv(np.c_[np.ones(len(probes)), probes, squares])[1:]


def _newton_step(derivatives: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the step to the quadratic's top, damped where it is flat, and its flattest axis."""
    gradient, hessian = derivatives[:count], derivatives[count:].reshape(count, count)
    curvatures, axes = np.linalg.eigh(-hessian)
    slopes = axes.T @ gradient
    return axes @ (slopes / np.maximum(curvatures, np.abs(slopes) / MAX_MOVE + 1e-9)), axes[:, 0]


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


def _scanned(
    targets: Sequence[Target], peaks: int, quick: bool, run_all: RunAll
) -> list[ScoredPlacement]:
    """Return candidates on the coarsest grids by the filters, in one task per target and scale."""
    likelihoods = [target.likelihood for target in targets]
    run_all([partial(filter_bank, each.model, each.observation.static) for each in likelihoods])
    jobs = [(index, scale) for index, target in enumerate(targets) for scale in target.scales]
    scans = run_all([partial(scan, likelihoods[i], scale, peaks, quick) for i, scale in jobs])
    return [
        ScoredPlacement(index, placement, value)
        for (index, _), scanned in zip(jobs, scans, strict=True)
        for placement, value in zip(*scanned, strict=True)
    ]


def lattice_search(targets: Sequence[Target], count: int, run_all: RunAll) -> list[ScoredPlacement]:
    """Return the filters' candidates, and the maxima on the lattice that the best climb to."""
    found = _scanned(targets, max(MAX_PEAKS, 2 * count), False, run_all)
    best = _distinct(targets, found, CLIMBS)
    tops = run_all([partial(climb, targets[h.index].likelihood, h.placement) for h in best])
    return found + [ScoredPlacement(h.index, *top) for h, top in zip(best, tops, strict=True)]


def quick_search(targets: Sequence[Target], count: int, run_all: RunAll) -> list[ScoredPlacement]:
    """Return up to `count` distinct points of the lattice, best first, for others to refine."""
    return _distinct(targets, _scanned(targets, QUICK_PEAKS, True, run_all), count)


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
    best = ScoredPlacement(0, starts[values.argmax()], float(values.max()))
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
