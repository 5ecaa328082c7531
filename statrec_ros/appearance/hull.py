"""The space that a part fills, from posed views without masks.

EM alternates between the colours of part and surroundings in each view, and the voxels that look
like the part from nearly every side. The table and the shadow are rigid with the part, but from
some side each voxel above them is seen against bare table, and is carved away.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import scipy

from statrec_ros.appearance.support import continued_over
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

VOXELS_PER_DIAMETER = 96  # a little over a pixel of the centred views each
EM_STEPS = 4  # between the colours and the voxels
SMOOTHING = 0.7  # px or voxels; a single one is noisy
DEPTH_BLUR = 1.5  # px; hides the voxels' steps
GREY_BINS, COLOUR_BINS = 64, 12  # per channel
EDGE_FACTOR = 4.0  # times the median slope, which is that of the table's grain
MIN_EDGE = 1.0  # grey levels per pixel
FIRST_GUESS = 0.7  # of the box's half sides; the ellipsoid that EM starts from
MISTAKE = 0.1  # how often a pixel of the part has the surroundings' colour
MAX_DISSENT = 0.08  # share of the views that may see surroundings at a voxel of the part
MIN_DISSENT = 0.02  # of all pixels; with less, colours do not tell the part from anything
SURE = 0.5  # dissent above which a pixel is taken for surroundings
MIN_FILL = 0.01  # of the box; the voxels with the least dissent set the standard for the others


def carve(views: Sequence[View], part: Part) -> Floats:
    """Points (N, 3) on the surface of the part's probable visual hull, in the object frame."""
    step = part.diameter / VOXELS_PER_DIAMETER
    axes = [np.linspace(-0.5, 0.5, max(2, round(side / step) + 1)) for side in part.size]
    unit = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    voxels = (unit * part.size + part.center).astype(np.float32)
    pixels = [_pixel_indices(view.camera, view.camera_from_object, voxels) for view in views]
    colours = [_colour_bins(view.image) for view in views]
    filled = np.linalg.norm(unit, axis=-1) < 0.5 * FIRST_GUESS
    for _ in range(EM_STEPS):
        pairs = zip(pixels, colours, strict=True)
        maps = [_dissent(bins, _silhouette(at[filled], bins.shape)) for at, bins in pairs]
        votes = sum(each.take(at) for each, at in zip(maps, pixels, strict=True))
        dissent = scipy.ndimage.gaussian_filter(votes / len(views), SMOOTHING)
        least = np.quantile(dissent, MIN_FILL)
        filled = _largest_piece(dissent <= least + MAX_DISSENT)
    if np.mean(maps) < MIN_DISSENT:
        raise InputError(
            f"Nothing in the box of {part.name} stands out from its surroundings",
            "Check the box's size and place, or teach on a table of another brightness.",
        )
    return np.asarray(voxels[filled & ~scipy.ndimage.binary_erosion(filled)])


def part_pixels(surface: Floats, view: View) -> Floats:
    """The part's mask in a view.

    A hull is too large wherever the part is hollow. There the view's own colours correct it.
    """
    bins = _colour_bins(view.image)
    hull = _silhouette(_pixel_indices(view.camera, view.camera_from_object, surface), bins.shape)
    surroundings = _dissent(bins, scipy.ndimage.binary_erosion(hull, iterations=2)) > SURE
    return np.asarray(scipy.ndimage.binary_fill_holes(hull & ~surroundings), np.float32)


def render(surface: Floats, camera: Camera, camera_from_object: Pose) -> tuple[Floats, Floats]:
    """The hull's mask and its depth, both (height, width). The depth continues beyond the mask."""
    shape = camera.height, camera.width
    at = _pixel_indices(camera, camera_from_object, surface)
    depth: Image = np.full(shape, np.inf, np.float32)
    np.minimum.at(
        depth.ravel(), at, transform(camera_from_object, surface)[:, 2].astype(np.float32)
    )
    depth = cv2.erode(depth, np.ones((3, 3), np.uint8))  # the back shows between the front's points
    mask = _silhouette(at, shape).astype(np.float32)
    depth = cv2.GaussianBlur(continued_over(depth, depth > 1e9), (0, 0), DEPTH_BLUR)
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


def _colour_bins(image: Image) -> Integers:
    """Each pixel's colour, and whether an edge parts it from the border.

    A shaded face may have the table's colour, but it is not continuous with the table.
    """
    if image.ndim == 2:
        colours = image.astype(int) * GREY_BINS // 256
    else:
        colours = image.astype(int) * COLOUR_BINS // 256 @ COLOUR_BINS ** np.arange(3)
    slope = scipy.ndimage.gaussian_gradient_magnitude(grey(image), SMOOTHING)
    edges = slope > max(EDGE_FACTOR * np.median(slope), MIN_EDGE)
    enclosed = scipy.ndimage.binary_erosion(scipy.ndimage.binary_fill_holes(edges))
    return np.asarray(2 * colours + enclosed)


def _dissent(bins: Integers, silhouette: Flags) -> Floats:
    """How firmly each pixel's colour is that of the surroundings, from 0 to 1."""
    inside, outside = (
        (np.bincount(bins[mask], minlength=bins.max() + 1) + 1e-3) / (mask.sum() + 1)
        for mask in (silhouette, ~silhouette)
    )
    against = np.log(np.clip(inside / outside, MISTAKE, 1)) / np.log(MISTAKE)
    return np.asarray(against, np.float32)[bins]


def _largest_piece(filled: Flags) -> Flags:
    pieces, _ = scipy.ndimage.label(filled)
    return np.asarray(pieces == 1 + np.bincount(pieces.ravel())[1:].argmax())
