"""Point-to-plane alignment of a pose with a range image: each edge state touches a surface.

A sensor is at its worst on an edge. So a plane is fitted to the depth on either side of the
state, and the state is drawn to each plane that it nearly lies in. That needs no model of the
faces.
"""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.range_image import RangeImage
from statrec_ros.geometry.part import direction_to_camera
from statrec_ros.geometry.poses import (
    MEDIAN_TO_SIGMA,
    LinearMeasurement,
    Pose,
    point_jacobians,
    transform,
)
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.point_mixture.pose_assignment import PackedMixture
from statrec_ros.point_mixture.states import STATE_SPACING, interpolate_weights

# px across and along the edge; nearer pixels fly between the surfaces
PATCH = np.array([(across, along) for across in (2.5, 3.5, 4.5, 5.5) for along in range(-3, 4)])
MIN_VISIBLE_WEIGHT = 0.4 * STATE_SPACING  # features a view; a fainter state may be behind a face
MIN_VALID_PIXELS = 0.5  # of a patch
MIN_MATCHED_STATES = 12  # with depth beside them, for it to say anything
MIN_INLIER_SHARE = 0.6  # of those; the others may be hidden
MAX_PLANE_RESIDUAL = 2.0  # times the median patch's; a rougher patch lies on two faces
STATE_SIGMA = 0.2  # px by which a state is off its edge
INLIER_SIGMAS = 3.0  # standard deviations
MAX_SPREAD = 3.0  # times the expected one; gaps that scatter more belong to another shape
ITERATIONS = 6  # of reweighting the matches
CORRELATED_PATCHES = 6.0  # neighboring patches share pixels, and their states err alike
REGISTRATION_SIGMA = 0.5  # px by which depth may be shifted against the image
FLYING_PIXEL_BIAS = 1.0  # of a gap's noise, by which flying pixels shift and tilt all planes alike
ROTATION_SIGMA = 0.002  # rad by which a sensor tilts or twists what it sees


class PlaneMatches(NamedTuple):
    """Planes in the range image, each on one side of a state, in the camera's frame."""

    states: Integers  # (N,) its index
    points: Floats  # (N, 3) its position
    normals: Floats  # (N, 3)
    gaps: Floats  # (N,) m from the state to the plane, along the normal
    variances: Floats  # (N,) m^2 of the gap, from the depth's noise

    @property
    def scale(self) -> float:
        """The rough ratio of measured depth to the states'. Of two sides, the nearer counts."""
        ratios = 1 + self.gaps / np.sum(self.normals * self.points, axis=1)
        return float(np.median(_min_per_state(self, ratios)))

    def rescaled(self, scale: float) -> "PlaneMatches":
        """Return the same matches with the measured depth divided by `scale`."""
        offsets = np.sum(self.normals * self.points, axis=1)
        return self._replace(gaps=(self.gaps + offsets) / scale - offsets)


def match_planes(image: RangeImage, mixture: PackedMixture, pose: Pose) -> PlaneMatches | None:
    """Fit a plane on each side of the states visible at `pose`. None if too few have depth."""
    direction = np.array(direction_to_camera(pose, mixture.box.center))
    shown = interpolate_weights(mixture.weights, mixture.directions, direction) > MIN_VISIBLE_WEIGHT
    points = transform(pose, mixture.means[shown])
    tangents = mixture.tangents[shown]
    camera = image.camera
    if len(points) < MIN_MATCHED_STATES or points[:, 2].min() <= 0:
        return None
    directions, slopes = tangents @ pose[:3, :3].T, points[:, :2] / points[:, 2:]
    along = unit_vectors(directions[:, :2] - directions[:, 2:] * slopes)
    along, states = np.concatenate([along, -along]), np.tile(np.arange(len(points)), 2)
    centers = slopes[states] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    axes = np.stack([along[:, ::-1] * (1, -1), along], axis=1)
    pixels = np.rint(centers[:, None] + PATCH @ axes).astype(int)
    depths = image.points_at(pixels)[..., 2]
    filled = (np.isfinite(depths).mean(axis=1) > MIN_VALID_PIXELS) & along.any(axis=1)
    if len(np.unique(states[filled])) < MIN_MATCHED_STATES:
        return None
    states, rays = states[filled], image.rays(pixels[filled])
    planes, residuals, leverage = _fit_planes(rays, depths[filled], points[states])
    sizes, usual = np.linalg.norm(planes, axis=1), np.median(residuals)
    matches = PlaneMatches(
        states,
        points[states],
        planes / sizes[:, None],
        (1 - np.sum(planes * points[states], axis=1)) / sizes,
        np.maximum(residuals, usual) * leverage / sizes**2,
    )
    flat = residuals <= MAX_PLANE_RESIDUAL**2 * usual + (STATE_SIGMA / camera.fx * sizes) ** 2
    return PlaneMatches._make(values[flat] for values in matches)


def _fit_planes(rays: Floats, depths: Floats, points: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each patch's p with p . x = 1, the variance of 1 / z about it, and its leverage."""
    valid = np.isfinite(depths)
    rays, inverse_depths = rays * valid[..., None], np.nan_to_num(1 / depths)[..., None]
    inverses = np.linalg.inv(rays.transpose(0, 2, 1) @ rays + 1e-12 * np.eye(3))
    planes = inverses @ rays.transpose(0, 2, 1) @ inverse_depths
    residuals = np.sum((rays @ planes - inverse_depths) ** 2, axis=(1, 2)) / (valid.sum(axis=1) - 3)
    return planes[..., 0], residuals, np.einsum("ni,nij,nj->n", points, inverses, points)


def depth_measurement(
    matches: PlaneMatches, origin: Floats, focal: float, softness: float, scale_sigma: float
) -> LinearMeasurement | None:
    """Return the step about `origin` that closes the gaps. None if depth shows another shape.

    The states of a part with rounded edges lie `softness` px off its faces.
    """
    center = matches.points.mean(axis=0)
    pitch, radius = center[2] / focal, np.linalg.norm(matches.points - center, axis=1).max()
    rows = (matches.normals[:, None] @ point_jacobians(matches.points - origin))[:, 0]
    sigmas = np.sqrt(matches.variances + (np.hypot(STATE_SIGMA, softness) * pitch) ** 2)
    prior = np.diag([radius**-2] * 3 + [1.0] * 3)  # for what the planes leave open
    step = np.zeros(6)
    for _ in range(ITERATIONS):
        errors = np.abs(matches.gaps - rows @ step) / sigmas
        spread = max(MEDIAN_TO_SIGMA * float(np.median(_min_per_state(matches, errors))), 1.0)
        weights = np.maximum(1 - (errors / (1.5 * INLIER_SIGMAS * spread)) ** 2, 0) ** 2  # Tukey's
        weighted = rows.T * weights / (CORRELATED_PATCHES * (spread * sigmas) ** 2)
        covariance = np.linalg.inv(weighted @ rows + prior)
        step = covariance @ weighted @ matches.gaps
    errors = np.abs(matches.gaps - rows @ step) / sigmas
    limit = INLIER_SIGMAS * min(spread, MAX_SPREAD)
    if np.mean(_min_per_state(matches, errors) < limit) < MIN_INLIER_SHARE:
        return None
    covariance[:3, :3] += sensor_covariance(center, pitch, scale_sigma, softness)
    smear = FLYING_PIXEL_BIAS**2 * np.median(matches.variances)
    covariance[:3, :3] += smear * (np.eye(3) - np.outer(unit_vectors(center), unit_vectors(center)))
    covariance[3:, 3:] += (ROTATION_SIGMA**2 + smear / radius**2) * np.eye(3)
    return LinearMeasurement(np.eye(6), step, covariance)


def sensor_covariance(center: Floats, pitch: float, scale_sigma: float, softness: float) -> Floats:
    """Return a position's covariance (3, 3) from errors that all planes share and no gap shows."""
    ray = np.outer(unit_vectors(center), unit_vectors(center))
    along = (scale_sigma * np.linalg.norm(center)) ** 2 + (softness * pitch) ** 2
    return np.asarray(along * ray + (REGISTRATION_SIGMA * pitch) ** 2 * (np.eye(3) - ray))


def _min_per_state(matches: PlaneMatches, values: Floats) -> Floats:
    """Return the lesser of each state's two values. An outline's other side is the background."""
    smallest = np.full(int(matches.states.max()) + 1, np.inf)
    np.minimum.at(smallest, matches.states, values)
    return smallest[np.isfinite(smallest)]
