"""Sub-pixel edge points, each with a direction."""

from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.compiled import kernel

SOBEL_GAIN = 128  # what the 5x5 Sobel filter gives for a slope of one level a pixel
FAINTEST_SLOPE = 1.5  # levels/px: a step of four levels, the least that 8 bits and JPEG keep
NOISE_FACTOR = 5.0  # times the flat areas' slope; noise alone exceeds it in few pixels
START_FACTOR = 1.8  # a contour needs one point this many times steeper than its faintest
FLAT_QUANTILE = 0.25  # this share of any image is taken to be flat
LONGEST_SHIFT = 0.6  # px; on diagonals Canny marks a second pixel, whose peak is its neighbour's
WIDTH_PROBE = 2  # px from an edge, where a step's slope has fallen to a quarter but a ramp's not


class Edges(NamedTuple):
    """Edge points in raster order."""

    points: Floats  # (N, 2) pixels
    normals: Floats  # (N, 2) unit vectors towards the brighter side
    slopes: Floats  # (N,) in units of the faintest slope that counts as an edge
    sharpness: Floats  # (N,) about 0.75 for a step in focus, and 0 for a ramp
    pixels: Integers  # (N, 2) the pixel that each was found in


def find_edges(image: Image) -> Edges:
    """Canny's edges with a threshold above the image's noise. In colour, the steepest channel's."""
    dx, dy = (cv2.Sobel(image, cv2.CV_16S, *order, ksize=5) for order in ((1, 0), (0, 1)))
    dx, dy = np.atleast_3d(dx), np.atleast_3d(dy)
    sample = np.hypot(dx[::8, ::8], dy[::8, ::8], dtype=np.float32).max(axis=2).ravel()
    flat = np.partition(sample, rank := int(FLAT_QUANTILE * len(sample)))[rank]
    faintest = max(FAINTEST_SLOPE * SOBEL_GAIN, NOISE_FACTOR * float(flat))
    ridge = cv2.Canny(dx, dy, faintest, START_FACTOR * faintest, L2gradient=True)
    found = cv2.findNonZero(ridge[WIDTH_PROBE:-WIDTH_PROBE, WIDTH_PROBE:-WIDTH_PROBE])
    pixels = np.asarray(() if found is None else found, np.int32).reshape(-1, 2) + WIDTH_PROBE
    points, normals, slopes, sharpness = _locate_peaks(dx, dy, pixels)
    offsets = np.abs(points - pixels)
    kept = np.flatnonzero(offsets[:, 0] + offsets[:, 1] < LONGEST_SHIFT)
    return Edges._make(
        column.take(kept, 0) for column in (points, normals, slopes / faintest, sharpness, pixels)
    )


@kernel
def _locate_peaks(dx: Image, dy: Image, pixels: Integers) -> tuple[Floats, Floats, Floats, Floats]:
    """Fit a Gaussian to the slope across each ridge pixel, along the nearer image axis."""
    count = len(pixels)
    points, normals = np.empty((count, 2)), np.empty((count, 2))
    slopes, sharpness = np.empty(count), np.empty(count)
    across = np.empty(2 * WIDTH_PROBE + 1)
    for k in range(count):
        x, y = pixels[k, 0], pixels[k, 1]
        channel, slope = 0, 0.0
        for c in range(dx.shape[2]):
            steepness = np.sqrt(float(dx[y, x, c]) ** 2 + float(dy[y, x, c]) ** 2)
            if steepness > slope:
                channel, slope = c, steepness
        nx, ny = dx[y, x, channel] / slope, dy[y, x, channel] / slope
        step_x, step_y = (1, 0) if abs(nx) > abs(ny) else (0, 1)
        for i in range(len(across)):
            u, v = x + (i - WIDTH_PROBE) * step_x, y + (i - WIDTH_PROBE) * step_y
            across[i] = max((dx[v, u, channel] * nx + dy[v, u, channel] * ny) / slope, 0.05)
        before, after = np.log(across[WIDTH_PROBE - 1]), np.log(across[WIDTH_PROBE + 1])
        shift = min(max(0.5 * (before - after) / min(before + after, -1e-3), -0.9), 0.9)
        points[k, 0], points[k, 1] = x + shift * step_x, y + shift * step_y
        normals[k, 0], normals[k, 1], slopes[k] = nx, ny, slope
        flank = min(0.5 * (across[0] + across[-1]), 1.0)
        sharpness[k] = 1 - flank ** (1 / max(nx * nx, ny * ny))
    return points, normals, slopes, sharpness
