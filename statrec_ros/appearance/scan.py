"""The global search at one scale: a filter bank convolved with the whole image."""

import cv2
import numpy as np

from statrec_ros.appearance.filters import VIEW_STEP, FilterBank, filter_bank, transformed_maps
from statrec_ros.appearance.placement import ANGLE, DIRECTION, LOG_SCALE, PIXEL, Likelihood, shifted
from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.wavelets import OVERSAMPLING

MAX_PEAKS = 120  # per scale; the best positions by the basis filters, which get the whole bank
POSES_PER_PEAK = 6  # alternative views and angles that a peak passes on
MIN_GAIN = 1e-3  # in the log ratio; less is rounding
CHUNK = 256  # positions per matrix product, so that their values stay in the cache

_AROUND = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])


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

    def approximate_best(self, positions: Integers) -> Floats:
        """Return the best pose's score (P,) at each position, from the basis filters alone."""
        bank, best = self._bank, []
        for start in range(0, len(positions), CHUNK):
            scores = bank.mixes @ (bank.basis @ self._windows(positions[start : start + CHUNK]).T)
            scores += bank.bias[:, None]
            best.append(scores.max(axis=0))
        return np.concatenate(best)


def scan(likelihood: Likelihood, scale: float, count: int = MAX_PEAKS) -> tuple[Floats, Floats]:
    """Return promising placements (B, 7) near this scale, and their coarsest grid's objective."""
    model, observation = likelihood.model, likelihood.observation
    grid, bank = model.grids[0], filter_bank(model, observation.static)
    features = observation.at(scale * grid.spacing, model.options.multiscale)
    responses = Responses(bank, transformed_maps(model, bank, features.values, observation.static))

    height, width = features.values.shape[:2]
    positions = np.dstack(
        np.meshgrid(range(0, width, OVERSAMPLING), range(0, height, OVERSAMPLING))
    )
    approximate = responses.approximate_best(positions.reshape(-1, 2)).reshape(positions.shape[:2])
    peaks = approximate >= cv2.dilate(approximate, np.ones((3, 3), np.uint8))
    best = positions[peaks][np.argsort(-approximate[peaks], kind="stable")[:count]]

    near = best[:, None] + _AROUND
    scores = responses.exact(near.reshape(-1, 2)).reshape(len(best), len(_AROUND), -1)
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
        placement, value = trials[values.argmax()], values.max()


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
