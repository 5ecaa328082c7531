"""The global search at one scale: a filter bank convolved with the whole image."""

import cv2
import numpy as np

from statrec_ros.appearance.filters import VIEW_STEP, FilterBank, filter_bank, transformed_maps
from statrec_ros.appearance.placement import ANGLE, DIRECTION, LOG_SCALE, PIXEL, Likelihood, shifted
from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.wavelets import OVERSAMPLING

SITES = 120  # per scale; the best places by the basis filters, which get the whole bank
POSES_PER_SITE = 6  # rival views and angles that a place passes on
MIN_GAIN = 1e-3  # in the log ratio; less is rounding
CHUNK = 256  # places per matrix product, so that their values stay in the cache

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

    def _windows(self, places: Integers) -> Floats:
        taps = ((places + self._margin) @ self._strides)[:, None] + self._taps
        return self._samples.take(taps, axis=0).reshape(len(places), -1)

    def exact(self, places: Integers) -> Floats:
        """The scores (P, T) at places (P, 2)."""
        return self._windows(places) @ self._bank.weights.T + self._bank.bias

    def rough_best(self, places: Integers) -> Floats:
        """The best pose's score (P,) at each place, from the basis filters alone."""
        bank, best = self._bank, []
        for start in range(0, len(places), CHUNK):
            scores = bank.mixes @ (bank.basis @ self._windows(places[start : start + CHUNK]).T)
            scores += bank.bias[:, None]
            best.append(scores.max(axis=0))
        return np.concatenate(best)


def scan(likelihood: Likelihood, scale: float, sites: int = SITES) -> tuple[Floats, Floats]:
    """Promising placements (B, 7) near this scale, and their objective on the coarsest grid."""
    model, observation = likelihood.model, likelihood.observation
    grid, bank = model.grids[0], filter_bank(model, observation.static)
    features = observation.at(scale * grid.spacing, model.options.multiscale)
    responses = Responses(bank, transformed_maps(model, bank, features.values, observation.static))

    height, width = features.values.shape[:2]
    places = np.dstack(np.meshgrid(range(0, width, OVERSAMPLING), range(0, height, OVERSAMPLING)))
    rough = responses.rough_best(places.reshape(-1, 2)).reshape(places.shape[:2])
    peaks = rough >= cv2.dilate(rough, np.ones((3, 3), np.uint8))
    best = places[peaks][np.argsort(-rough[peaks], kind="stable")[:sites]]

    near = best[:, None] + _AROUND
    scores = responses.exact(near.reshape(-1, 2)).reshape(len(best), len(_AROUND), -1)
    poses = np.argsort(-scores.max(axis=1), axis=1)[:, :POSES_PER_SITE]
    site = np.arange(len(best))[:, None]
    where = near[site, scores[site, :, poses].argmax(axis=2)].reshape(-1, 2)
    placements = lattice_placements(likelihood, scale, where, poses.ravel())
    return placements, likelihood(grid, placements)


def climb(likelihood: Likelihood, placement: Floats) -> tuple[Floats, float]:
    """From one of `scan`'s placements to a maximum of the density itself on the same lattice."""
    grid = likelihood.model.grids[0]
    bank = filter_bank(likelihood.model, likelihood.observation.static)
    angle_step = 2 * np.pi / len(set(bank.angles))
    value = -np.inf
    while True:
        near = np.cos(bank.angles - placement[ANGLE]) >= np.cos(min(1.5 * angle_step, np.pi))
        near &= bank.directions @ placement[DIRECTION] > np.cos(1.8 * VIEW_STEP)
        places = shifted(placement, grid.spacing / OVERSAMPLING, 1)
        trials = np.repeat(places, near.sum(), axis=0)
        trials[:, ANGLE] = np.tile(bank.angles[near], len(places))
        trials[:, DIRECTION] = np.tile(bank.directions[near], (len(places), 1))
        values = likelihood(grid, trials, one_map=True)
        if values.max() <= value + MIN_GAIN:
            return placement, float(value)
        placement, value = trials[values.argmax()], values.max()


def lattice_placements(
    likelihood: Likelihood, scale: float, places: Integers, poses: Integers
) -> Floats:
    """The placements (B, 7) of the bank's `poses` (B,) at samples `places` (B, 2) of the map."""
    model, observation = likelihood.model, likelihood.observation
    spacing, bank = model.grids[0].spacing, filter_bank(model, observation.static)
    features = observation.at(scale * spacing, model.options.multiscale)
    placements = np.c_[places, bank.angles[poses], np.zeros(len(poses)), bank.directions[poses]]
    placements[:, PIXEL] = features.origin + features.pitch * places
    stretch = np.sqrt(np.linalg.det(likelihood.linear_parts(placements)))
    placements[:, LOG_SCALE] = np.log(OVERSAMPLING * features.pitch / spacing / stretch)
    return np.asarray(placements)
