"""Models from posed views: both out-of-plane angles, and metric poses under perspective.

The support is the part's visual hull. The density lives in a virtual camera that faces the part,
at a fixed apparent size and with one agreed roll for each viewing direction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import scipy

from statrec_ros.appearance.density import Likelihood
from statrec_ros.appearance.fit import Examples, fill_from_nearest, fit, replace_background
from statrec_ros.appearance.model import (
    ANGLE,
    DEFAULTS,
    DIRECTION,
    LOG_SCALE,
    PIXEL,
    AppearanceModel,
)
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.search import ScoredPlacement, Target, global_search
from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import pixel_grid, resample, to_gray
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.directions import (
    MAX_EXTRAPOLATION,
    blend_weights,
    fibonacci_sphere,
    pairwise_angles,
    thin_out,
)
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, rigid, transform
from statrec_ros.geometry.vectors import project, rotation_to_z, transform_point
from statrec_ros.geometry.virtual_camera import VirtualCamera, centered_view
from statrec_ros.jit.decorators import kernel
from statrec_ros.jit.fast_math import clamped_index
from statrec_ros.tasks import Progress, RunAll, ignore_progress, run_serially, sub_progress

VOXELS_PER_DIAMETER = 96  # a little over a pixel of the centered views each
EM_STEPS = 4  # between the colors and the voxels
SMOOTHING = 0.7  # px or voxels; a single one is noisy
DEPTH_BLUR = 1.5  # px; hides the voxels' steps
GRAY_BINS, COLOR_BINS = 64, 12  # per channel
EDGE_FACTOR = 4.0  # times the median gradient, which is that of the table's grain
MIN_EDGE = 1.0  # gray levels per pixel
INITIAL_ELLIPSOID = 0.7  # of the box's half sides; the ellipsoid that EM starts from
COLOR_OUTLIER_RATE = 0.1  # how often a pixel of the part has the background's color
MAX_BACKGROUND_VOTE = 0.08  # of the views; those that may see background at a voxel of the part
MIN_BACKGROUND_VOTE = 0.02  # of all pixels; with less, colors do not tell the part apart
SURE_VOTE = 0.5  # the vote above which a pixel is taken for background
MIN_FILL = 0.01  # of the box; the voxels with the lowest vote set the standard for the others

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

Scan = Callable[[Sequence[Target], int, RunAll], list[ScoredPlacement]]


def carve_voxels(views: Sequence[View], part: Part) -> Floats:
    """Return points (N, 3) on the part's probable visual hull, in the object frame.

    EM alternates between the colors of part and background in each view, and the voxels that look
    like the part from nearly every side. The table and the shadow are rigid with the part, but
    from some side each voxel above them is seen against bare table, and is carved away.
    """
    step = part.diameter / VOXELS_PER_DIAMETER
    axes = [np.linspace(-0.5, 0.5, max(2, round(side / step) + 1)) for side in part.size]
    lattice = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    voxels = (lattice * part.size + part.center).astype(np.float32)
    pixels = [_pixel_indices(view.camera, view.camera_from_object, voxels) for view in views]
    colors = [_pixel_bins(view.image) for view in views]
    filled = np.linalg.norm(lattice, axis=-1) < 0.5 * INITIAL_ELLIPSOID
    for _ in range(EM_STEPS):
        pairs = zip(pixels, colors, strict=True)
        maps = [_background_vote(bins, _silhouette(at[filled], bins.shape)) for at, bins in pairs]
        votes = sum(each.take(at) for each, at in zip(maps, pixels, strict=True))
        mean_vote = scipy.ndimage.gaussian_filter(votes / len(views), SMOOTHING)
        lowest = np.quantile(mean_vote, MIN_FILL)
        filled = _largest_component(mean_vote <= lowest + MAX_BACKGROUND_VOTE)
    if np.mean(maps) < MIN_BACKGROUND_VOTE:
        raise InputError(
            f"Nothing in the box of {part.name} stands out from its surroundings",
            "Check the box's size and place, or teach on a table of another brightness.",
        )
    return np.asarray(voxels[filled & ~scipy.ndimage.binary_erosion(filled)])


def part_mask(surface: Floats, view: View) -> Floats:
    """Return the part's mask in a view.

    A hull is too large wherever the part is hollow. There the view's own colors correct it.
    """
    bins = _pixel_bins(view.image)
    hull = _silhouette(_pixel_indices(view.camera, view.camera_from_object, surface), bins.shape)
    background = (
        _background_vote(bins, scipy.ndimage.binary_erosion(hull, iterations=2)) > SURE_VOTE
    )
    return np.asarray(scipy.ndimage.binary_fill_holes(hull & ~background), np.float32)


def render_hull(surface: Floats, camera: Camera, camera_from_object: Pose) -> tuple[Floats, Floats]:
    """Return the hull's mask and depth, both (height, width). The depth extends beyond the mask."""
    shape = camera.height, camera.width
    at = _pixel_indices(camera, camera_from_object, surface)
    depth: Image = np.full(shape, np.inf, np.float32)
    np.minimum.at(
        depth.ravel(), at, transform(camera_from_object, surface)[:, 2].astype(np.float32)
    )
    depth = cv2.erode(depth, np.ones((3, 3), np.uint8))  # the back shows between the front's points
    mask = _silhouette(at, shape).astype(np.float32)
    depth = cv2.GaussianBlur(fill_from_nearest(depth, depth > 1e9), (0, 0), DEPTH_BLUR)
    return mask, np.asarray(depth, np.float32)


def _pixel_indices(camera: Camera, camera_from_object: Pose, points: Floats) -> Integers:
    projection, flat = camera.matrix @ camera_from_object[:3], points.reshape(-1, 3)
    return _nearest_pixels(projection, flat, camera.height, camera.width).reshape(points.shape[:-1])


@kernel
def _nearest_pixels(projection: Floats, points: Floats, height: int, width: int) -> Integers:
    indices = np.empty(len(points), np.int32)
    for k in range(len(points)):
        x, y = project(projection, (points[k, 0], points[k, 1], points[k, 2]))
        indices[k] = clamped_index(y + 0.5, height) * np.uint64(width) + clamped_index(
            x + 0.5, width
        )
    return indices


def _silhouette(at: Integers, shape: tuple[int, ...]) -> Flags:
    mask = np.zeros(shape, np.uint8)
    mask.ravel()[at] = 1
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) > 0)


def _pixel_bins(image: Image) -> Integers:
    """Return a bin for each pixel's color and for whether an edge separates it from the border.

    A shaded face may have the table's color, but it is not continuous with the table.
    """
    if image.ndim == 2:
        colors = image.astype(int) * GRAY_BINS // 256
    else:
        colors = image.astype(int) * COLOR_BINS // 256 @ COLOR_BINS ** np.arange(3)
    gradient = scipy.ndimage.gaussian_gradient_magnitude(to_gray(image), SMOOTHING)
    edges = gradient > max(EDGE_FACTOR * np.median(gradient), MIN_EDGE)
    enclosed = scipy.ndimage.binary_erosion(scipy.ndimage.binary_fill_holes(edges))
    return np.asarray(2 * colors + enclosed)


def _background_vote(bins: Integers, silhouette: Flags) -> Floats:
    """Return how surely each pixel's color is that of the background, from 0 to 1."""
    inside, outside = (
        (np.bincount(bins[mask], minlength=bins.max() + 1) + 1e-3) / (mask.sum() + 1)
        for mask in (silhouette, ~silhouette)
    )
    against = np.log(np.clip(inside / outside, COLOR_OUTLIER_RATE, 1)) / np.log(COLOR_OUTLIER_RATE)
    return np.asarray(against, np.float32)[bins]


def _largest_component(filled: Flags) -> Flags:
    labels, _ = scipy.ndimage.label(filled)
    return np.asarray(labels == 1 + np.bincount(labels.ravel())[1:].argmax())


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


def carve_visual_hull(views: Sequence[View], part: Part) -> VisualHull:
    """Carve a part's visual hull from those of the views that are well apart."""
    taught = _directions(views, part)
    spread = thin_out(pairwise_angles(taught, taught), CARVING_STEP)
    if len(spread) < MIN_VIEWS:
        raise InputError(
            f"The views show {part.name} from only {len(spread)} directions",
            f"Show it from at least {MIN_VIEWS}, better from some fifty.",
        )
    centered = [centered_view(views[index], part, DIAMETER_PX, SIDE) for index in spread]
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
    centered = [centered_view(view, part, DIAMETER_PX, SIDE) for view in views]
    layered = [_cut_out(view, surface) for view in centered]

    lattice = fibonacci_sphere(LATTICE)
    lattice = lattice[pairwise_angles(lattice, taught).min(axis=1) < MAX_EXTRAPOLATION]
    focal = float(np.median([view.camera.fx for view in centered]))
    camera = VirtualCamera.of(np.eye(3), focal, SIDE).camera
    middle = np.array([camera.cx, camera.cy])
    images: list[Floats] = []
    masks = []
    for direction, weights in zip(
        lattice, blend_weights(lattice, taught, BLEND_WIDTH), strict=True
    ):
        progress(0.2 + 0.4 * len(images) / len(lattice), "Filling the gaps between views")
        pose = pose_from_placement(np.r_[middle, 0, 0, direction], part, camera)
        mask, depth = render_hull(surface, camera, pose)
        image, shown = np.moveaxis(_reproject_views(layered, weights, camera, pose, depth), 2, 0)
        masks.append(mask * shown)
        images.append(image)
    examples = Examples(np.array(images), np.array(masks), lattice, middle, middle)
    model = fit(examples, 2, DEFAULTS, sub_progress(progress, 0.6, 1), FINE_NODES)
    return PosedAppearance(model, part)


def propose(
    appearances: Sequence[PosedAppearance],
    observation: Observation,
    camera: Camera,
    distance_ranges: Sequence[tuple[float, float]],
    count: int = 5,
    run_all: RunAll = run_serially,
    search: Scan = global_search,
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
        for found in search(targets, count, run_all)
    ]


def log_ratio(
    appearance: PosedAppearance, observation: Observation, camera: Camera, camera_from_object: Pose
) -> float:
    """Return log p(image | the part at this pose) - log p(image | background); 0 if out of view."""
    part = appearance.part
    if (center := transform_point(camera_from_object, part.center))[2] <= 0:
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
    rotation = rotation_to_z(ray).T @ roll @ _zero_roll(placement[DIRECTION])
    distance = _unit_distance(part, camera) / np.exp(placement[LOG_SCALE])
    return rigid(rotation, distance * ray / np.linalg.norm(ray) - rotation @ part.center)


def placement_from_pose(camera_from_object: Pose, part: Part, camera: Camera) -> Floats:
    """Return the placement of a pose: the inverse of `pose_from_placement`."""
    ray = transform(camera_from_object, np.array(part.center))
    direction = part.direction_to_camera(camera_from_object)
    roll = rotation_to_z(ray) @ camera_from_object[:3, :3] @ _zero_roll(direction).T
    log_scale = np.log(_unit_distance(part, camera) / np.linalg.norm(ray))
    pixel = (camera.matrix @ ray)[:2] / ray[2]
    return np.array([*pixel, np.arctan2(roll[1, 0], roll[0, 0]), log_scale, *direction])


def _zero_roll(direction: Floats) -> Floats:
    """Return a view's zero-roll rotation, which is smooth everywhere but straight from below."""
    return np.asarray(rotation_to_z(direction + np.array([0, 0, 1e-9])) * [[1], [-1], [-1]])


def _unit_distance(part: Part, camera: Camera) -> float:
    """Return the distance at which the part has the scale 1."""
    return camera.fx * part.diameter / DIAMETER_PX


def _cut_out(view: View, surface: Floats) -> View:
    """Return the view with two layers: the part without its surroundings, and its mask."""
    mask = part_mask(surface, view)
    return replace(
        view, image=np.dstack([replace_background(to_gray(view.image), mask, HULL_ERROR), mask])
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
