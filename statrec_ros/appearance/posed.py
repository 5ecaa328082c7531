"""Models from posed views: both out-of-plane angles, and metric poses under perspective.

The density lives in a virtual camera that faces the part, at a fixed apparent size and with one
agreed roll for each viewing direction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from statrec_ros.appearance.fit import Examples, fit
from statrec_ros.appearance.hull import carve_voxels, part_mask, render
from statrec_ros.appearance.model import DEFAULTS, AppearanceModel
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.placement import ANGLE, DIRECTION, LOG_SCALE, PIXEL, Likelihood
from statrec_ros.appearance.search import Target, global_search
from statrec_ros.appearance.support import replace_background
from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import grey, pixel_grid, resample
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.directions import BEYOND_TAUGHT, angles, blend, sphere, thinned
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, rigid, transform
from statrec_ros.geometry.vectors import moved
from statrec_ros.geometry.virtual_camera import VirtualCamera, centred_view, facing
from statrec_ros.tasks import Progress, RunAll, ignore_progress, part_of, run_serially

DIAMETER_PX = 128.0  # the box's diagonal in the virtual camera
SIDE = 144  # px; of the virtual camera's image
MIN_VIEWS = 6  # fewer do not bound a hull
CARVING_STEP = np.radians(10.0)  # rad; closer views carve nothing new
LATTICE = 400  # viewing directions on the whole sphere, 10 degrees apart
BLEND_WIDTH = np.radians(8.0)  # rad; how far a taught view contributes to its neighbors
MIN_BLEND = 0.03  # views with a smaller share are left out
HULL_ERROR = 1  # px; how far the hull's outline may lie outside the part's
WINDOW = 0.62  # box diagonals from its center, within which features bear on its density
FINE_NODES = 600  # on the part; a finer grid would mostly see the hull's errors


@dataclass(frozen=True, eq=False)
class PosedAppearance:
    """The appearance `model` of a `part`."""

    model: AppearanceModel
    part: Part


@dataclass(frozen=True, eq=False)
class AppearanceProposal:
    """A coarse pose of the model with that `index`, and its log likelihood ratio."""

    index: int
    camera_from_object: Pose
    log_ratio: float


@dataclass(frozen=True, eq=False)
class VisualHull:
    """Points (N, 3) on a part's visual hull, and the centered views that it was carved from."""

    surface: Floats
    views: list[View]


def carved(views: Sequence[View], part: Part) -> VisualHull:
    """Carve a part's visual hull from those of the views that are well apart."""
    taught = _directions(views, part)
    spread = thinned(angles(taught, taught), CARVING_STEP)
    if len(spread) < MIN_VIEWS:
        raise InputError(
            f"The views show {part.name} from only {len(spread)} directions",
            f"Show it from at least {MIN_VIEWS}, better from some fifty.",
        )
    centered = [centred_view(views[index], part, DIAMETER_PX, SIDE) for index in spread]
    return VisualHull(carve_voxels(centered, part), centered)


def _directions(views: Sequence[View], part: Part) -> Floats:
    return np.reshape([part.direction_to_camera(v.camera_from_object) for v in views], (-1, 3))


def train_posed(
    views: Sequence[View], part: Part, surface: Floats, progress: Progress = ignore_progress
) -> PosedAppearance:
    """Train a part's appearance from views with its pose.

    The views are warped over the hull's `surface` to evenly spread directions.
    """
    progress(0.0, "Finding the part's support")
    taught = _directions(views, part)
    centered = [centred_view(view, part, DIAMETER_PX, SIDE) for view in views]
    layered = [_cut_out(view, surface) for view in centered]

    lattice = sphere(LATTICE)
    lattice = lattice[angles(lattice, taught).min(axis=1) < BEYOND_TAUGHT]
    focal = float(np.median([view.camera.fx for view in centered]))
    camera = VirtualCamera.of(np.eye(3), focal, SIDE).camera
    middle = np.array([camera.cx, camera.cy])
    images: list[Floats] = []
    masks = []
    for direction, weights in zip(lattice, blend(lattice, taught, BLEND_WIDTH), strict=True):
        progress(0.2 + 0.4 * len(images) / len(lattice), "Filling the gaps between views")
        pose = pose_from_placement(np.r_[middle, 0, 0, direction], part, camera)
        mask, depth = render(surface, camera, pose)
        image, shown = np.moveaxis(_reproject_views(layered, weights, camera, pose, depth), 2, 0)
        masks.append(mask * shown)
        images.append(image)
    examples = Examples(np.array(images), np.array(masks), lattice, middle, middle)
    model = fit(examples, 2, DEFAULTS, part_of(progress, 0.6, 1), FINE_NODES)
    return PosedAppearance(model, part)


def propose(
    appearances: Sequence[PosedAppearance],
    observation: Observation,
    camera: Camera,
    distance_ranges: Sequence[tuple[float, float]],
    count: int = 5,
    run_all: RunAll = run_serially,
) -> list[AppearanceProposal]:
    """Return the `count` best distinct poses of the parts in an undistorted image, best first.

    Each part is searched between its nearest and farthest distance, in meters.
    """
    if not appearances or not all(0 < near <= far < np.inf for near, far in distance_ranges):
        raise InputError(
            f"The distances to search are {list(distance_ranges)}",
            "Give a part, with its nearest distance first and both above zero, in meters.",
        )
    targets = [
        Target(
            Likelihood(each.model, observation, camera),
            (_unit_distance(each.part, camera) / far, _unit_distance(each.part, camera) / near),
        )
        for each, (near, far) in zip(appearances, distance_ranges, strict=True)
    ]
    return [
        AppearanceProposal(
            found.index,
            pose_from_placement(found.placement, appearances[found.index].part, camera),
            found.value,
        )
        for found in global_search(targets, count, run_all)
    ]


def log_ratio(
    appearance: PosedAppearance, observation: Observation, camera: Camera, camera_from_object: Pose
) -> float:
    """Return log p(image | the part at this pose) - log p(image | background); 0 if out of view."""
    part = appearance.part
    if (center := moved(camera_from_object, part.center))[2] <= 0:
        return 0.0
    window = camera.window_around([(center, WINDOW * part.diameter)])
    camera = camera.cropped(window)
    likelihood = Likelihood(appearance.model, observation.cropped(window), camera)
    return float(
        likelihood.log_ratios(placement_from_pose(camera_from_object, part, camera)[None])[0]
    )


def pose_from_placement(placement: Floats, part: Part, camera: Camera) -> Pose:
    """Return `camera_from_object` of a placement."""
    ray = np.linalg.solve(camera.matrix, np.append(placement[PIXEL], 1))
    roll = from_rpy((0, 0, 0), 0, 0, placement[ANGLE])[:3, :3]
    rotation = facing(ray).T @ roll @ _zero_roll(placement[DIRECTION])
    distance = _unit_distance(part, camera) / np.exp(placement[LOG_SCALE])
    return rigid(rotation, distance * ray / np.linalg.norm(ray) - rotation @ part.center)


def placement_from_pose(camera_from_object: Pose, part: Part, camera: Camera) -> Floats:
    """Return the placement of a pose: the inverse of `pose_from_placement`."""
    ray = transform(camera_from_object, np.array(part.center))
    direction = part.direction_to_camera(camera_from_object)
    roll = facing(ray) @ camera_from_object[:3, :3] @ _zero_roll(direction).T
    log_scale = np.log(_unit_distance(part, camera) / np.linalg.norm(ray))
    pixel = (camera.matrix @ ray)[:2] / ray[2]
    return np.array([*pixel, np.arctan2(roll[1, 0], roll[0, 0]), log_scale, *direction])


def _zero_roll(direction: Floats) -> Floats:
    """Return a view's zero-roll rotation, which is smooth everywhere but straight from below."""
    return np.asarray(facing(direction + np.array([0, 0, 1e-9])) * [[1], [-1], [-1]])


def _unit_distance(part: Part, camera: Camera) -> float:
    """Return the distance at which the part has the scale 1."""
    return camera.fx * part.diameter / DIAMETER_PX


def _cut_out(view: View, surface: Floats) -> View:
    """Return the view with two layers: the part without its surroundings, and its mask."""
    mask = part_mask(surface, view)
    return replace(
        view, image=np.dstack([replace_background(grey(view.image), mask, HULL_ERROR), mask])
    )


def _reproject_views(
    views: Sequence[View], weights: Floats, camera: Camera, pose: Pose, depth: Floats
) -> Floats:
    """Return what a camera at `pose` would see of a surface at `depth`, as a blend of the views."""
    points = np.dstack([pixel_grid(depth.shape) * depth[..., None], depth])
    object_from_pixels = inverse(pose) @ rigid(np.linalg.inv(camera.matrix))
    used = np.flatnonzero(weights >= MIN_BLEND * weights.max())
    blended = np.zeros((*depth.shape, 2), np.float32)
    for index in used.tolist():
        view = views[index]
        projection = view.camera.matrix @ view.camera_from_object[:3] @ object_from_pixels
        seen = resample(view.image, cv2.perspectiveTransform(points, projection))
        blended += float(weights[index] / weights[used].sum()) * seen
    return blended
