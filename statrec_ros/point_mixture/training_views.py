"""The features of training views, as rays in the object frame and as EM's observations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.features.points import PointFeatures, cell_index
from statrec_ros.features.pyramid import LENIENT_COLOR, PyramidLevel, filter_by_color
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.geometry.vectors import dot, project, unit_vectors
from statrec_ros.jit.decorators import kernel
from statrec_ros.point_mixture.density import DIRECTION_SIGMA, direction_sine2, log_direction_ratio
from statrec_ros.point_mixture.em import Observations
from statrec_ros.point_mixture.states import STATE_SPACING, States

FEATURE_RADIUS = 0.6  # box diagonals from its center, within which features are taken
WINDOW_RADIUS = 0.75  # likewise, of the window that they and their clutter are found in

EDGE_SIGMA = 0.25  # px; an edge point's own error
GATE_RADIUS = 1.3 * STATE_SPACING  # px from a state; beyond it, the state's density is negligible
GATE_ACROSS = 3.0  # px, likewise
MIN_CANDIDATE_WEIGHT = 0.01  # features a view


@dataclass(frozen=True, eq=False)
class ViewFeatures:
    """The features near the part in one undistorted view."""

    image: Image
    camera: Camera
    camera_from_object: Pose
    features: PointFeatures
    direction: Floats  # (3,) from the part to the camera
    resolution: float  # m/px at the part
    area: float  # px^2 in which the features were taken

    def subset(self, keep: Flags) -> "ViewFeatures":
        """Return the same view with only these features."""
        return replace(self, features=self.features.subset(keep))

    def halved(self) -> "ViewFeatures":
        """Return the same view with every second feature, at twice its weight."""
        features = self.features.subset(np.arange(len(self.features.weights)) % 2 == 0)
        return replace(self, features=features._replace(weights=2 * features.weights))

    @cached_property
    def projection(self) -> Floats:
        """The 3x4 matrix from the object frame to pixels."""
        return self.camera.matrix @ self.camera_from_object[:3]

    @cached_property
    def origin(self) -> Floats:
        """The camera's center in the object frame."""
        return inverse(self.camera_from_object)[:3, 3]

    @cached_property
    def rays(self) -> Floats:
        """Unit vectors (N, 3) from the camera's center through the features."""
        pixels = np.column_stack([self.features.points, np.ones(len(self.features.points))])
        return unit_vectors(pixels @ np.linalg.inv(self.projection[:, :3]).T)

    @cached_property
    def planes(self) -> Floats:
        """The normals (N, 3) of the planes through each ray and its tangent; 0 for corners."""
        points, normals = self.features.points, self.features.normals
        lines = np.column_stack([normals, -np.sum(normals * points, axis=1)])
        return unit_vectors(lines @ self.projection[:, :3])


def extract_view_features(
    view: View, part: Part, palette: Floats | None, max_size: float, classify: bool = True
) -> ViewFeatures:
    """Return a view's features near the box, at an octave where it spans at most `max_size` px."""
    center = transform(view.camera_from_object, np.array(part.center))
    distance = float(np.linalg.norm(center))
    window = view.camera.window_around([(center.tolist(), WINDOW_RADIUS * part.diameter)])
    full = PyramidLevel.of(view.image, view.camera, window, classify)
    level = filter_by_color(full, palette, LENIENT_COLOR).at_most(
        max_size * distance / part.diameter
    )
    resolution = distance / level.camera.fx
    radius = FEATURE_RADIUS * part.diameter / resolution
    offsets = level.features.points - level.camera.project(center[None])
    features = level.features.subset(np.linalg.norm(offsets, axis=1) < radius)
    direction = part.direction_to_camera(view.camera_from_object)
    pose = view.camera_from_object
    return ViewFeatures(
        level.image, level.camera, pose, features, direction, resolution, np.pi * radius**2
    )


def ray_observations(views: Sequence[ViewFeatures], states: States, basis: Floats) -> Observations:
    """Return the views' features as EM's observations, each with its candidate states.

    Each is projected orthographically along its own ray, which is exact under perspective.
    """
    pairs, first = [], 0
    for view, rates in zip(views, basis @ states.weights.T, strict=True):
        features, chosen, factors = _candidate_pairs(
            view.features, view.rays, view.planes, view.projection,
            states.means, states.tangents, np.flatnonzero(rates > MIN_CANDIDATE_WEIGHT),
        )  # fmt: skip
        order = np.argsort(features, kind="stable")
        pairs.append((features[order] + first, chosen[order], factors[order]))
        first += len(view.rays)
    features, chosen, factors = (np.concatenate(column) for column in zip(*pairs, strict=True))
    matrices = [_ray_bases(view) for view in views]
    resolutions = np.array([view.resolution for view in views])
    return Observations(
        values=np.concatenate([m @ s.origin for m, s in zip(matrices, views, strict=True)]),
        matrices=np.concatenate(matrices),
        weights=np.concatenate([view.features.weights for view in views]),
        views=np.repeat(np.arange(len(views)), [len(m) for m in matrices]),
        starts=np.searchsorted(features, np.arange(first + 1)),
        states=chosen,
        factors=factors,
        noise=(EDGE_SIGMA * resolutions) ** 2,
        areas=np.array([view.area for view in views]) * resolutions**2,
        basis=basis,
    )


def _ray_bases(view: ViewFeatures) -> Floats:
    """Return two unit vectors (N, 2, 3) perpendicular to each feature's ray."""
    first = unit_vectors(np.cross(view.camera_from_object[1, :3], view.rays))
    return np.stack([first, np.cross(view.rays, first)], axis=1)


@kernel
def _candidate_pairs(
    features: PointFeatures, rays: Floats, planes: Floats, projection: Floats,
    means: Floats, tangents: Floats, shown: Integers,
) -> tuple[Integers, Integers, Floats]:  # fmt: skip
    """Return the feature, state and direction factor of every pair within the gate in one view."""
    rows, columns = features.starts.shape[0], features.starts.shape[1] - 1
    capacity = len(shown) * int(2 * GATE_RADIUS + 1) ** 2
    found, states = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    factors, count = np.empty(capacity), 0
    for state in shown:
        x, y = project(projection, means[state])
        left, right = cell_index(x - GATE_RADIUS, columns), cell_index(x + GATE_RADIUS, columns) + 1
        for row in range(cell_index(y - GATE_RADIUS, rows), cell_index(y + GATE_RADIUS, rows) + 1):
            for k in range(features.starts[row, left], features.starts[row, right]):
                dx, dy = features.points[k, 0] - x, features.points[k, 1] - y
                across = dx * features.normals[k, 0] + dy * features.normals[k, 1]
                sine2 = direction_sine2(tangents[state], rays[k], planes[k])
                close = dx * dx + dy * dy < GATE_RADIUS**2 and abs(across) < GATE_ACROSS
                if close and sine2 < (3 * DIRECTION_SIGMA) ** 2 and count < capacity:
                    directed = dot(planes[k], planes[k])
                    factors[count] = np.exp(directed * log_direction_ratio(sine2, DIRECTION_SIGMA))
                    found[count], states[count], count = k, state, count + 1
    return found[:count], states[:count], factors[:count]
