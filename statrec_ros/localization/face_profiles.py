"""Reading a flat part's gray values: the profiles across its contour, and the shading of its face.

Pixels and the points of the face are complex numbers here, so that a similarity is a product.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.virtual_camera import (
    Similarity,
    pose_from_similarity,
    similarity_from_pose,
)
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import quantile
from statrec_ros.model import Model
from statrec_ros.point_mixture.states import STATE_SPACING

PROFILE_WEIGHTS = {
    "constant": 4.4,
    "faintness": -17.6,
    "misfit": -2.1,
    "inner misfit": -3.3,
}

REACH = 2  # px to either side of a state, within which its edge is looked for
DEPTH = 4  # px of the face that are read beside an edge; its blur has faded in the last three
BLUR_TAIL = 0.13  # of a step's height shows 1 px before it
SHAPE_ERROR = 0.1  # of its height, by which another lens or a slight shift changes it
COLUMNS = 3  # of a profile, side by side along the contour
MAX_RATIO = 10.0  # of a state, since clutter has sharp borders of smooth regions too
QUIET = 0.3  # of the states, at the least, have only noise on the face's side
MIN_VARIANCE = 0.5  # levels^2; a saturated face has no noise at all
FAINT = 3.0  # times the noise's variance: the squared rise of a step that is half lost in it
SHADING_SCALES = (20.0, 14.0, 10.0, 7.0, 5.0, 4.0, 4.0)  # levels, in each step of `face_plane`
TINY = 1e-9


class Placement(NamedTuple):
    """The similarity that takes a point of the face to the pixel `origin + factor * point`."""

    origin: complex
    factor: complex

    @classmethod
    def of(cls, pose: Pose, model: Model, camera: Camera) -> "Placement":
        """Return the placement of a pose before a weak-perspective camera."""
        pixel, angle, magnification = similarity_from_pose(pose, model.face_center, camera)
        return cls(complex(*pixel), cmath.rect(magnification * model.part.diameter / 2, -angle))

    def pose(self, model: Model, camera: Camera) -> Pose:
        """Return `camera_from_object`: the inverse of `of`."""
        pixel, (radius, phase) = (self.origin.real, self.origin.imag), cmath.polar(self.factor)
        seen = Similarity(pixel, -phase, 2 * radius / model.part.diameter)
        return pose_from_similarity(seen, model.face_center, camera)


@inline_kernel
def _gray_at(image: Image, pixel: complex) -> float:
    """Interpolate bilinearly. Beyond the image, its border repeats."""
    x = min(max(pixel.real, 0.0), image.shape[1] - 1.001)
    y = min(max(pixel.imag, 0.0), image.shape[0] - 1.001)
    column, row = int(x), int(y)
    right, down = x - column, y - row
    upper = (1 - right) * image[row, column] + right * image[row, column + 1]
    lower = (1 - right) * image[row + 1, column] + right * image[row + 1, column + 1]
    return float((1 - down) * upper + down * lower)


@inline_kernel
def _moments(patch: Floats) -> tuple[float, float]:
    """Return the mean and the variance of the first three rows."""
    total = squares = 0.0
    for row in range(3):
        for column in range(COLUMNS):
            total += patch[row, column]
            squares += patch[row, column] ** 2
    mean = total / (3 * COLUMNS)
    return mean, max(squares / (3 * COLUMNS) - mean**2, 0.0)


@kernel
def profile_terms(
    image: Image, points: Floats, normals: Floats, placement: Placement, reach: int
) -> tuple[Floats, Floats]:
    """Return what `PROFILE_WEIGHTS` multiply (L, 2 * reach + 1, 4), and the face's grays (L,).

    There is a row for each offset of each state's edge, from `-reach` px on.
    """
    profiles = np.empty((len(points), 2 * reach + DEPTH + 3, COLUMNS))
    grays, variances = np.empty(len(points)), np.empty(len(points))
    heading = placement.factor / abs(placement.factor)
    for state in range(len(points)):
        pixel = placement.origin + placement.factor * points[state]
        normal = heading * normals[state]
        for row in range(profiles.shape[1]):
            for column in range(COLUMNS):
                along = (column - COLUMNS // 2) * STATE_SPACING / COLUMNS
                step = complex(row - reach - DEPTH, along)
                profiles[state, row, column] = _gray_at(image, pixel + normal * step)
        grays[state], variances[state] = _moments(profiles[state])
    noise = max(quantile(variances, QUIET), MIN_VARIANCE)
    terms = np.ones((len(points), 2 * reach + 1, 4))
    for state in range(len(points)):
        for offset in range(2 * reach + 1):
            _compare_with_step(profiles[state, offset:], noise, terms[state, offset])
    return terms, grays


@inline_kernel
def _compare_with_step(profile: Floats, noise: float, terms: Floats) -> None:
    """Fill in the terms of a blurred step at row `DEPTH`, from the face to each column's gray.

    A texture that varies along the contour does so across it too, and so may fit less well.
    """
    face = _moments(profile)[0]
    mean = contrast = rise = misfit = inner = 0.0
    for column in range(COLUMNS):
        height = profile[DEPTH + 2, column] - face
        before = profile[DEPTH - 1, column] - face - BLUR_TAIL * height
        on = profile[DEPTH, column] - face - 0.5 * height
        after = profile[DEPTH + 1, column] - face - (1 - BLUR_TAIL) * height
        mean += height / COLUMNS
        contrast += height**2 / COLUMNS
        rise += (profile[DEPTH + 1, column] - face) ** 2 / COLUMNS
        misfit += (before**2 + on**2 + after**2) / (3 * COLUMNS)
        inner += before**2 / COLUMNS
    terms[1] = 1 / (1 + rise / (FAINT * noise))
    texture, error = max(contrast - mean**2, 0.0), noise + SHAPE_ERROR**2 * contrast
    terms[2] = math.log(1 + misfit / (error + 0.5**2 * texture))
    terms[3] = math.log(1 + inner / (error + BLUR_TAIL**2 * texture))


@kernel
def expected_offsets(log_ratios: Floats, sigma: float) -> tuple[Floats, Floats]:
    """Return each state's expected offset times the chance that it shows, and that chance."""
    pulls, shares = np.zeros(len(log_ratios)), np.zeros(len(log_ratios))
    for state in range(len(log_ratios)):
        total = moment = 0.0
        for offset in range(-REACH, REACH + 1):
            ratio = (
                math.exp(log_ratios[state, offset + REACH] - 0.5 * (offset / sigma) ** 2) / sigma
            )
            total, moment = total + ratio, moment + ratio * offset
        pulls[state], shares[state] = moment / (MAX_RATIO + total), total / (MAX_RATIO + total)
    return pulls, shares


@kernel
def face_plane(image: Image, probes: Floats, placement: Placement) -> tuple[Floats, Floats]:
    """Return the face's gray value at its origin with its two slopes, and the probes' residuals.

    The fit is iteratively reweighted least squares, one coefficient at a time.
    """
    gaps, basis = np.empty(len(probes)), np.ones((len(probes), 3))
    for k, probe in enumerate(probes):
        gaps[k] = _gray_at(image, placement.origin + placement.factor * probe)
        basis[k, 1], basis[k, 2] = probe.real, probe.imag
    plane = np.array([quantile(gaps, 0.5), 0.0, 0.0])
    gaps -= plane[0]
    for scale in SHADING_SCALES:
        for axis in (1, 2, 0):
            moment, total = 0.0, TINY
            for k in range(len(probes)):
                weighted = basis[k, axis] / (1 + (gaps[k] / scale) ** 2) ** 2
                moment, total = moment + weighted * gaps[k], total + weighted * basis[k, axis]
            plane[axis] += moment / total
            for k in range(len(probes)):
                gaps[k] -= moment / total * basis[k, axis]
    return plane, gaps
