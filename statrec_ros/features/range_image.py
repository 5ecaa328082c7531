"""A range image, and its 3-D point features: the edges at which the surface bends away."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.features.points import FeatureCandidates
from statrec_ros.features.range_contours import find_range_contours
from statrec_ros.geometry.camera import Camera, Window
from statrec_ros.tasks import locked_cached_property

VALID_DEPTH = (1e-4, 1e4)  # m; any other number is a driver's mark for a hole
SMOOTHINGS = (1.5, 2.2, 3.0)  # px; the first keeps edges 5 px apart, the others are for noisy depth
MIN_BEND = 0.55  # change of slope across an edge; 30 degrees when seen from the front
SHARP_BEND = 0.8  # likewise; noise that would hide more than this is smoothed further
MIN_STEP = 0.0015  # m; depth in whole millimeters has terraces of one
STEP_BEND = 0.6  # the bend beside a step that is as high as the smoothing is wide
NOISE_FACTOR = 4.5  # times the median bend, which is that of the noise
HOLE = np.ones((9, 9), np.uint8)  # the largest that is closed
NEAR_SIDE = np.ones((5, 5), np.uint8)  # px about an edge, within which its own surface shows
MIN_COVER = 0.6  # of a pixel's neighbors that have a depth, if its own hole is to be filled
NEIGHBORS = 11  # points that give an edge's direction
NEIGHBOR_RADIUS = 13.0  # px within which they have to lie; a lone point is noise or a flying pixel


class RangeFeatures(NamedTuple):
    """Points on convex creases and on the near side of steps, about a pixel apart."""

    points: Floats  # (N, 3)
    tangents: Floats  # (N, 3)
    lengths: Floats  # (N,) m of edge that each stands for

    def subset(self, keep: Flags | Integers) -> "RangeFeatures":
        """Return the chosen points."""
        return RangeFeatures._make(values[keep] for values in self)


@dataclass(frozen=True, eq=False)
class RangeImage:
    """A pinhole camera's depth in meters, with NaN for holes."""

    depth: Floats
    camera: Camera

    @classmethod
    def of(cls, depth: Floats, camera: Camera) -> "RangeImage":
        """Return the range image of depth that is registered to the camera's raw image."""
        if camera.is_distorted:
            depth = depth[_nearest_source(camera)]  # blending would invent surfaces at steps
        valid = (depth > VALID_DEPTH[0]) & (depth < VALID_DEPTH[1])
        return cls(np.where(valid, depth, np.nan).astype(np.float32, copy=False), camera.pinhole)

    def cropped(self, window: Window) -> "RangeImage":
        """Return a window of it."""
        return RangeImage(self.depth[window], self.camera.cropped(window))

    @locked_cached_property
    def halved(self) -> "RangeImage":
        """The next octave."""
        return RangeImage(self.filled[::2, ::2], self.camera.halved)

    @locked_cached_property
    def filled(self) -> Floats:
        """The depth without specks. A small hole takes that of the farther surface beside it."""
        nearness = np.fmax(1 / self.depth, 0)
        closed = cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, HOLE)
        smooth = cv2.medianBlur(np.where(nearness > 0, nearness, closed), 3)
        return np.asarray(1 / np.where(smooth > 0, smooth, np.nan))

    @locked_cached_property
    def edge_depths(self) -> Floats:
        """The depth that an edge at each pixel would have: that of its near side, or else 0."""
        nearness = cv2.dilate(np.fmax(1 / self.filled, 0), NEAR_SIDE)
        return np.asarray(1 / np.where(nearness > 0, nearness, np.inf))

    @locked_cached_property
    def contours(self) -> FeatureCandidates:
        """The steps and creases, as an image's edge points."""
        return find_range_contours(self.filled, self.camera.fx)

    def points_at(self, pixels: Integers) -> Floats:
        """Return the points (..., 3) at whole pixels (..., 2); NaN in holes and off the image."""
        x, y, (height, width) = pixels[..., 0], pixels[..., 1], self.depth.shape
        depth = self.depth[y.clip(0, height - 1), x.clip(0, width - 1)]
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        return self.rays(pixels) * np.where(inside, depth, np.nan)[..., None]

    def rays(self, pixels: Floats | Integers) -> Floats:
        """Return the points (..., 3) that pixels (..., 2) see at a depth of 1."""
        fx, fy, cx, cy = self.camera.intrinsics
        x, y = (pixels[..., 0] - cx) / fx, (pixels[..., 1] - cy) / fy
        return np.stack([x, y, np.ones_like(x)], axis=-1)


def find_range_edges(image: RangeImage) -> RangeFeatures:
    """Return the points on a range image's convex creases and on the near side of its steps.

    Concave creases are left out: most of them are where the part meets something else.
    """
    inverse_depth = _fill_holes(1 / image.depth)
    for smoothing in SMOOTHINGS:
        bend, hessian = _bend(inverse_depth, image.camera.fx, smoothing)
        if (threshold := _bend_threshold(bend)) < SHARP_BEND:
            break
    terrace = inverse_depth * (STEP_BEND * MIN_STEP * image.camera.fx / smoothing)
    pixels, across = _non_maximum_suppression(bend, hessian, np.fmax(terrace, threshold))
    if len(pixels) < NEIGHBORS:
        return RangeFeatures(np.empty((0, 3)), np.empty((0, 3)), np.empty(0))
    depth = 1 / cv2.medianBlur(inverse_depth, 3)[pixels[:, 1], pixels[:, 0]].astype(float)
    points, pitch = image.rays(pixels) * depth[:, None], depth / image.camera.fx
    gaps, near = scipy.spatial.cKDTree(points).query(points, NEIGHBORS)
    offsets = points[near] - points[near].mean(axis=1, keepdims=True)
    tangents = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][:, :, -1]
    lengths = pitch / np.abs(across).max(axis=1)
    return RangeFeatures(points, tangents, lengths).subset(gaps[:, -1] < NEIGHBOR_RADIUS * pitch)


def _fill_holes(inverse_depth: Floats) -> Floats:
    """Fill small holes with a neighbor's value, since a mean would lie between two surfaces."""
    known = np.nan_to_num(inverse_depth)
    holes, square = known == 0, np.ones((3, 3), np.uint8)
    if not holes.any():
        return inverse_depth
    cover = cv2.blur((~holes).astype(np.float32), (5, 5))
    closed = cv2.medianBlur(np.where(holes, cv2.dilate(known, square), known), 3)
    return np.where(holes, np.where((cover > MIN_COVER) & (closed > 0), closed, np.nan), known)


def _bend(inverse_depth: Floats, focal: float, smoothing: float) -> tuple[Floats, list[Floats]]:
    """Return the change of slope at each pixel, and the inverse depth's Hessian (xx, yy, xy).

    Inverse depth is linear on a plane, so a table has no bend at any slope. Near holes it is 0.
    """
    side = 2 * round(2.5 * smoothing) + 1
    smooth = cv2.GaussianBlur(inverse_depth, (side, side), smoothing)
    hessian: list[Floats] = [
        np.asarray(cv2.Sobel(smooth, cv2.CV_32F, dx, dy, scale=0.25), np.float32)
        for dx, dy in ((2, 0), (0, 2), (1, 1))
    ]
    xx, yy, xy = hessian
    concavity = np.sqrt(((xx - yy) / 2) ** 2 + xy**2) - (xx + yy) / 2
    bend, margin = np.zeros_like(inverse_depth), side // 2 + 1
    inner = np.s_[margin:-margin, margin:-margin]
    bend[inner] = np.nan_to_num(concavity / smooth)[inner] * (
        focal * smoothing * (2 * np.pi) ** 0.5
    )
    return bend, hessian


def _bend_threshold(bend: Floats) -> float:
    sample = np.abs(bend[::4, ::4])
    noise = float(np.median(sample[sample > 0])) if sample.any() else 0.0
    return max(MIN_BEND, NOISE_FACTOR * noise)


def _non_maximum_suppression(
    bend: Floats, hessian: list[Floats], threshold: Floats
) -> tuple[Integers, Floats]:
    """Return the pixels (N, 2) at which the bend peaks, and the directions (N, 2) across it."""
    y, x = np.nonzero(bend > threshold)
    xx, yy, xy = (values[y, x] for values in hessian)
    angle = np.arctan2(-2 * xy, yy - xx) / 2
    across = np.column_stack([np.cos(angle), np.sin(angle)])
    sideways = np.abs(across[:, 0]) > np.abs(across[:, 1])
    dx, dy = sideways.astype(int), (~sideways).astype(int)
    peak = (bend[y, x] > bend[y - dy, x - dx]) & (bend[y, x] >= bend[y + dy, x + dx])
    peak &= xx + yy < 0  # behind a corner, the smoothed background is a saddle
    return np.column_stack([x, y])[peak], across[peak]


@lru_cache(maxsize=2)
def _nearest_source(camera: Camera) -> tuple[Integers, Integers]:
    """Return the row and column of the raw pixel that is nearest to each undistorted one."""
    grids = np.indices((camera.height, camera.width), np.float32)
    rows, columns = (
        camera.undistort(grid).round().clip(0, grid.max()).astype(np.int32) for grid in grids
    )
    return rows, columns
