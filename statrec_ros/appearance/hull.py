"""The visual hull of a part, from posed views without masks."""

from collections.abc import Sequence

import cv2
import numpy as np
import scipy

from statrec_ros.appearance.support import fill_from_nearest
from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.compiled import kernel
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import grey
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, transform
from statrec_ros.geometry.vectors import project
from statrec_ros.quick import clamped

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


def render(surface: Floats, camera: Camera, camera_from_object: Pose) -> tuple[Floats, Floats]:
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
        indices[k] = clamped(y + 0.5, height) * np.uint64(width) + clamped(x + 0.5, width)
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
    gradient = scipy.ndimage.gaussian_gradient_magnitude(grey(image), SMOOTHING)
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
