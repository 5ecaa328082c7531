"""The view sphere, the directions that a training set lacks, and the camera poses for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.directions import (
    fibonacci_sphere,
    field_of_view_at,
    look_at_point,
    look_at_rotations,
    pairwise_angles,
    thin_out,
)
from statrec_ros.geometry.part import MAX_SIDE, Part, PartSpec
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, rigid
from statrec_ros.point_mixture.learning import NODE_SPACING
from statrec_ros.settings import GuidanceSettings
from statrec_ros.training.training_set import CaptureSpec
from statrec_ros.training.view_checks import MIN_DIAMETER, MIN_VIEWS

# Views that all have one distance and one roll leave the hand-eye transform undetermined.
DISTANCE_VARIATION = 0.15  # of the distance, either way
ROLL = math.radians(30.0)  # either way
_STRIDES = np.sqrt([2.0, 3.0])  # irrational, so that neither follows the spiral or the other
COVERAGE_RADIUS = 0.6  # of the spacing; directions are 0.87 apart at least, so each needs a view

MAX_PASSES = 4  # of 2-opt, which bounds the time for thousands of points
_MIN_GAIN = 1e-9  # a smaller one is rounding

USUAL_SHARE = 0.45  # of the image's shorter side that a part's diagonal spans

USUAL_DISTANCE = 0.4  # m to a part whose place is not known yet

AIM_FIRST = "Aim the middle of the image at the part from two or three sides."
USUAL_CAMERA = Camera(640, 480, 620.0, 620.0, 319.5, 239.5)  # assumed while there is no other
AMPLE_DIAMETER = 100  # px; a smaller box gives a coarse model
FOCUS = 0.2  # m; few hand cameras are sharp any nearer
LOOKING_DOWN = from_rpy((0, 0, 0), math.pi, 0, -math.pi / 2)  # with the image's top along x


@dataclass(frozen=True, eq=False)
class ViewSphere:
    """Evenly spread directions (N, 3), with a factor on the distance and a roll for each (N,).

    A view covers the directions within the angle `reach`.
    """

    directions: Floats
    distance_factors: Floats
    rolls: Floats
    reach: float

    def nearest(self, directions: Floats) -> Integers:
        """Return the index of the planned direction that is nearest to each of these (M, 3)."""
        return np.asarray(np.argmax(directions @ self.directions.T, axis=1))

    def covered_by(self, directions: Floats, min_reach: float = 0.0) -> Flags:
        """Return whether each planned direction has one of these (M, 3) within reach."""
        gaps = pairwise_angles(self.directions, directions)
        return np.asarray((gaps <= max(self.reach, min_reach)).any(axis=1))

    def camera(self, index: int, distance: float, roll: float) -> Pose:
        """Return `center_from_camera` of a view, given the mean distance and the mean roll."""
        direction = self.directions[index]
        unrolled = rigid(_zero_roll(direction), direction * distance * self.distance_factors[index])
        return unrolled @ from_rpy((0, 0, 0), 0, 0, roll + self.rolls[index])


@lru_cache(maxsize=4)
def make_view_sphere(count: int, min_elevation: float) -> ViewSphere:
    """Return a view sphere of `count` directions, from straight above down to this elevation."""
    fraction = (1 - math.sin(min_elevation)) / 2  # of the sphere
    distance_factors, rolls = 2 * ((np.outer(_STRIDES, np.arange(count)) + 0.5) % 1) - 1
    directions = fibonacci_sphere(math.ceil(count / fraction))[:count].copy()
    spacing = math.sqrt(4 * math.pi * fraction / count)
    return ViewSphere(
        directions,
        1 + DISTANCE_VARIATION * distance_factors,
        ROLL * rolls,
        COVERAGE_RADIUS * spacing,
    )


def camera_roll(center_from_camera: Pose) -> float:
    """Return the camera's roll about its line of sight to the center."""
    position = center_from_camera[:3, 3]
    relative = _zero_roll(position / np.linalg.norm(position)).T @ center_from_camera[:3, :3]
    return math.atan2(relative[1, 0] - relative[0, 1], relative[0, 0] + relative[1, 1])


def _zero_roll(direction: Floats) -> Floats:
    """Return the zero-roll orientation: looking down, x along y, then tilted straight to there.

    It depends on no path. An upright camera would turn the wrist once in each round of the part.
    """
    unwinding = from_rpy((0, 0, 0), 0, 0, math.atan2(direction[1], direction[0]))
    return np.asarray(look_at_rotations(direction[None])[0].T @ unwinding[:3, :3])


def short_tour(distances: Floats) -> Integers:
    """Return a short path through all points from the first, given their distances (N, N)."""
    order = _nearest_neighbor_tour(distances)
    for _ in range(MAX_PASSES):
        if not _two_opt_pass(order, distances):
            break
    return order


def _nearest_neighbor_tour(distances: Floats) -> Integers:
    order, visited = np.zeros(len(distances), int), np.zeros(len(distances))
    for step in range(1, len(distances)):
        visited[order[step - 1]] = np.inf
        order[step] = np.argmin(distances[order[step - 1]] + visited)
    return order


def _two_opt_pass(order: Integers, distances: Floats) -> bool:
    """Reverse each segment that is shorter backward (one pass of 2-opt). Return True if any was."""
    changed = False
    for start in range(1, len(order) - 1):
        before, first, lasts = order[start - 1], order[start], order[start:]
        gains = distances[before, first] - distances[before, lasts]
        gains[:-1] += distances[lasts[:-1], lasts[1:]] - distances[first, lasts[1:]]
        if gains.max() > _MIN_GAIN:
            segment = slice(start, start + int(gains.argmax()) + 1)
            order[segment], changed = order[segment][::-1], True
    return changed


def provisional(
    spec: CaptureSpec, object_from_cameras: Sequence[Pose], camera: Camera
) -> Part | None:
    """The spec's box, or else one of a usual size where these cameras look, if they agree."""
    if spec.box:
        return spec.box
    hint = np.array(spec.part.center) if spec.pose else None
    if (aim := look_at_point(object_from_cameras, camera, hint)) is None:
        return None
    return usual_box(spec.part, aim, field_of_view_at(aim, object_from_cameras, camera))


def usual_box(part: PartSpec, center: Floats, field: Floats) -> Part:
    """A box for a part that cameras with this field of view, in meters, are aimed at."""
    side = min(USUAL_SHARE * field.min() / np.sqrt(3), MAX_SIDE)
    return part.with_box(part.size or [side] * 3, center)


@dataclass(frozen=True, eq=False)
class Plan:
    """The wanted directions (N, 3) in the object frame, and those of the views so far (M, 3).

    `tour` numbers the wanted ones that are missing, in the order in which to take them, and
    `poses` has `frame_from_camera` for each of those.
    """

    part: Part
    frame_from_object: Pose
    wanted: Floats
    taken: Floats
    tour: Integers
    poses: Sequence[Pose]
    distance: float  # m from the box's centre, on average

    @property
    def covered(self) -> int:
        """How many of the wanted directions have a view."""
        return len(self.wanted) - len(self.tour)

    def __str__(self) -> str:
        if not self.poses:
            return f"All {self.covered} directions are covered: train now."
        return f"{self.covered} of {len(self.wanted)} directions are covered."


def plan_views(
    spec: CaptureSpec,
    settings: GuidanceSettings,
    taken: Sequence[Pose] = (),
    here: Pose | None = None,
    camera: Camera | None = None,
    min_view_angle: float = 0.0,
) -> Plan | None:
    """The plan after the views `taken`, for a camera that is `here`: each a `frame_from_camera`.

    Nothing is planned within `min_view_angle` of a view, where the collector would refuse it.
    There is no plan while neither the spec nor the views say where the part is.
    """
    if not (part := _box_of(spec, taken, camera or USUAL_CAMERA)):
        return None
    frame_from_object = spec.frame_from_object
    dome = _trainable_dome(settings.view_count, settings.min_elevation)
    frame_from_centre = frame_from_object @ rigid(np.eye(3), part.center)
    if here is None:
        above = frame_from_centre[:3, 3] + frame_from_object[:3, 2]
        here = taken[-1] if taken else rigid(LOOKING_DOWN[:3, :3], above)
    *views, start = (inverse(frame_from_centre) @ pose for pose in (*taken, here))
    directions = _directions_of(views)
    asked, so_far = settings.view_distance, _mean_distance(dome, views)
    distance = asked or so_far or USUAL_DISTANCE  # a guessed size is no ground for another
    if spec.part.size:
        distance = _fitting_distance(asked, so_far, part, camera)
    missing = np.flatnonzero(~dome.covered_by(directions, min_view_angle))
    stops = np.vstack([_directions_of([start]), dome.directions[missing]])
    tour = missing[short_tour(pairwise_angles(stops, stops))[1:] - 1]
    twist = _mean_twist(dome, views or [start])
    poses = [frame_from_centre @ dome.camera(number, distance, twist) for number in tour]
    return Plan(part, frame_from_object, dome.directions, directions, tour, poses, distance)


def _box_of(spec: CaptureSpec, taken: Sequence[Pose], camera: Camera) -> Part | None:
    if taken or not spec.pose:
        return provisional(spec, [inverse(spec.frame_from_object) @ p for p in taken], camera)
    field = field_of_view_at(np.array([0, 0, USUAL_DISTANCE]), [np.eye(4)], camera)
    return usual_box(spec.part, np.array(spec.part.center), field)


@lru_cache(maxsize=4)
def _trainable_dome(count: int, min_elevation: float) -> ViewSphere:
    dome = make_view_sphere(count, min_elevation)
    if len(thin_out(pairwise_angles(dome.directions, dome.directions), NODE_SPACING)) < MIN_VIEWS:
        raise InputError(
            f"Above a min_elevation of {min_elevation:g} rad, the views are too alike to train on",
            "Lower it. It is in radians: 0.35 is 20 degrees.",
        )
    return dome


def _directions_of(views: Sequence[Pose]) -> Floats:
    positions = np.reshape([view[:3, 3] for view in views], (-1, 3))
    return np.asarray(positions / np.linalg.norm(positions, axis=1, keepdims=True).clip(1e-9))


def _mean_distance(dome: ViewSphere, views: Sequence[Pose]) -> float:
    """That of the dome on which the views lie, so that following a plan does not change it."""
    distances = [np.linalg.norm(view[:3, 3]) for view in views]
    distance_factors = dome.distance_factors[dome.nearest(_directions_of(views))]
    return float(np.median(distances / distance_factors)) if views else 0.0


def _mean_twist(dome: ViewSphere, views: Sequence[Pose]) -> float:
    """Likewise, how the wrist holds the camera."""
    twists = [camera_roll(view) for view in views] - dome.rolls[dome.nearest(_directions_of(views))]
    return float(np.angle(np.exp(1j * twists).sum()))


def _fitting_distance(asked: float, so_far: float, part: Part, camera: Camera | None) -> float:
    """The dome's mean distance, at which every view shows the whole box, and large enough."""
    lens = camera or USUAL_CAMERA
    focal, side = min(lens.fx, lens.fy), min(lens.width, lens.height)
    nearest = part.diameter / 2 / math.sin(_half_angle(lens)) / (1 - DISTANCE_VARIATION)
    ample, farthest = (
        part.diameter * focal / pixels / (1 + DISTANCE_VARIATION)
        for pixels in (AMPLE_DIAMETER, MIN_DIAMETER)
    )
    if nearest > MAX_SIDE:
        raise InputError(
            f"The box fits into the image only from {nearest:.0f} m",
            "Give its size in meters, not in millimeters or centimeters.",
        )
    if not asked:
        suiting = max(part.diameter * focal / (USUAL_SHARE * side), FOCUS)
        return max(min(so_far or suiting, ample), nearest)
    if camera is None:
        nearest, farthest = part.diameter / 2 / (1 - DISTANCE_VARIATION), math.inf
    if not nearest <= asked <= farthest:
        fault = "does not fit into the image" if asked < nearest else "is too small to learn"
        bound = f"at least {nearest + 5e-4:.3f}" if asked < nearest else f"up to {ample:.3f}"
        raise InputError(
            f"From a view_distance of {asked:g} m, the box {fault}",
            f"Give {bound} m, or 0, and check that the box's size is in meters.",
        )
    return asked


def _half_angle(camera: Camera) -> float:
    """That of the widest cone about the optical axis that lies in the image."""
    across = min(camera.cx, camera.width - 1 - camera.cx) / camera.fx
    down = min(camera.cy, camera.height - 1 - camera.cy) / camera.fy
    if min(across, down) <= 0:
        raise InputError(
            "The camera's optical axis lies outside its image, so no view can be aimed",
            "Teach with an image that is not cropped, or choose the views by hand.",
        )
    return math.atan(min(across, down))
