"""Canny edges with sub-pixel positions and normals.

`cv2.Canny` marks the same pixels in an image. A list of them comes four times as fast this way,
since flat areas are skipped sixteen pixels at a time.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.jit.decorators import inline_kernel, kernel, noalloc_kernel
from statrec_ros.jit.fast_math import exp, log, padded_size, quantile
from statrec_ros.jit.simd import (
    WIDTH,
    Lanes,
    as_lanes,
    bitmask,
    gather,
    load,
    to_floats,
    to_ints,
    trailing_zeros,
    where,
)

_TAN = np.tan(np.pi / 8)
_ROUNDING = float(np.finfo(np.float32).eps)
_WEAK, _STRONG = 1, 2

SOBEL_SIDE = 5  # px; it smooths enough that no other blur is needed
SOBEL_GAIN = 128  # what that filter gives for a gradient of one level a pixel
MIN_GRADIENT = 1.5  # levels/px: a step of four levels, the least that 8 bits and JPEG keep
NOISE_FACTOR = 5.0  # times the flat areas' gradient; noise alone exceeds it in few pixels
HYSTERESIS_FACTOR = 1.8  # a contour needs one point this many times above the threshold
CLASSIFIED_HYSTERESIS = 1.25  # likewise, if the edge classifier then tells it from noise
FLAT_QUANTILE = 0.25  # this share of any image is taken to be flat
FLAT_PITCH = 8  # px between the pixels at which that is measured
BANDS = 12  # of rows, from which a whole frame's noise is estimated
MAX_NOISE_GRADIENT = 20.0  # levels/px; five times as much is stronger than any edge
MAX_SHIFT = 0.6  # px; on diagonals Canny marks a second pixel, whose peak is its neighbor's
WIDTH_PROBE = 2  # px from an edge, where a step's gradient has fallen to a quarter but a ramp's not
MIN_LENS_SHARPNESS = 0.2  # sharpness; in a more blurred image, shadows would count as edges
DARK_OFFSET = 16.0  # levels added before the logarithm, so that noise in the dark stays small
_BAND_STARTS = np.arange(BANDS)[:, None]


@kernel
def canny_pixels(dx: Image, dy: Image, low: float, high: float, border: int) -> Integers:
    """Return the sorted flat indices of gradient peaks above `low` that link to one above `high`.

    None is within `border` (at least 2) pixels of the image's border.
    """
    marks, peaks = np.zeros(dx.size, np.uint8), np.empty(dx.size, np.int32)
    count = _non_maximum_suppression(dx, dy, low, high, border, marks, peaks)
    _hysteresis(peaks[:count], dx.shape[1], marks, np.empty(count + 1, np.int32))
    kept = 0
    for k in range(count):
        peaks[kept] = peaks[k]
        kept += marks[peaks[k]] == _STRONG
    return peaks[:kept]


@inline_kernel
def _energy(dx: Image, dy: Image, at: int) -> Lanes:
    x, y = to_floats(load(dx, at)), to_floats(load(dy, at))
    return x * x + y * y


@noalloc_kernel
def _non_maximum_suppression(
    dx: Image, dy: Image, low: float, high: float, border: int, marks: Integers, peaks: Integers
) -> int:
    (height, width), count = dx.shape, 0
    for row in range(border, height - border if width > WIDTH else 0):
        end = (row + 1) * width - border
        for at in range(row * width + border, end, WIDTH):
            here = _energy(dx, dy, at)
            if not bitmask(here > low * low):
                continue
            found = bitmask(_is_peak(dx, dy, at, here) & (here > low * low))
            strong = bitmask(here > high * high)
            found &= (1 << min(end - at, WIDTH)) - 1
            while found:
                lane, found = trailing_zeros(found), found & found - 1
                marks[at + lane], peaks[count] = _WEAK + (strong >> lane & 1), at + lane
                count += 1
    return count


@inline_kernel
def _is_peak(dx: Image, dy: Image, at: int, here: Lanes) -> Lanes:
    """Return whether the gradient exceeds its two neighbors in the nearest of four directions."""
    x, y, width = to_floats(load(dx, at)), to_floats(load(dy, at)), dx.shape[1]
    along_x, along_y, falling = abs(y) < _TAN * abs(x), abs(x) < _TAN * abs(y), x * y > 0
    before = where(falling, _energy(dx, dy, at - width - 1), _energy(dx, dy, at - width + 1))
    after = where(falling, _energy(dx, dy, at + width + 1), _energy(dx, dy, at + width - 1))
    before = where(
        along_x, _energy(dx, dy, at - 1), where(along_y, _energy(dx, dy, at - width), before)
    )
    after = where(
        along_x, _energy(dx, dy, at + 1), where(along_y, _energy(dx, dy, at + width), after)
    )
    tie = where(along_x | along_y, max(here * _ROUNDING, 0.5), 0)  # it goes to the first pixel
    return (here > before) & (here + tie > after)


@noalloc_kernel
def _hysteresis(peaks: Integers, width: int, marks: Integers, stack: Integers) -> None:
    """Make the weak peaks strong that a chain of neighbors joins to a strong one."""
    around = (-width - 1, -width, 1 - width, -1, 1, width - 1, width, width + 1)
    for peak in peaks:
        if marks[peak] == _STRONG:
            continue
        touching = 0
        for step in around:
            touching |= marks[np.uint32(peak + step)]
        size = int(touching >= _STRONG)
        stack[0], marks[peak] = peak, _WEAK + size
        while size:
            size -= 1
            at = stack[size]
            for step in around:
                if marks[np.uint32(at + step)] == _WEAK:
                    marks[at + step], stack[size], size = _STRONG, at + step, size + 1


class Edges(NamedTuple):
    """Edge points in raster order."""

    points: Floats  # (N, 2) pixels
    normals: Floats  # (N, 2) unit vectors toward the brighter side
    magnitudes: Floats  # (N,) gradient magnitudes, in units of the edge threshold
    sharpness: Floats  # (N,) about 0.75 for a step in focus, and 0 for a ramp
    pixels: Integers  # (N, 2) the pixel that each was found in


def find_edges(
    image: Image, max_noise: float = math.inf, hysteresis: float = HYSTERESIS_FACTOR
) -> Edges:
    """Return Canny's edges, with a threshold above the noise, from the strongest color channel.

    A busy window of a frame has no flat area to tell its noise, so the frame's is `max_noise`.
    """
    dx, dy = _gradients(image)
    noise = min(_noise_gradient(dx, dy, 0, FLAT_PITCH), max_noise)
    threshold = max(MIN_GRADIENT * SOBEL_GAIN, NOISE_FACTOR * noise)
    return edges_of_gradients(dx, dy, threshold, hysteresis)


def edges_of_gradients(dx: Image, dy: Image, threshold: float, hysteresis: float) -> Edges:
    """Return the edges of 16-bit gradients (height, width, 1 or 3), from the strongest channel."""
    across, down = _strongest_channel(dx, dy) if dx.shape[2] == 3 else (dx[..., 0], dy[..., 0])
    edgels = canny_pixels(across, down, threshold, hysteresis * threshold, WIDTH_PROBE)
    return _subpixel_edges(dx, dy, edgels, threshold)


def estimate_noise(image: Image) -> float:
    """Return the gradient magnitude that noise and grain give, from a few bands of rows."""
    rows = _BAND_STARTS * (len(image) // BANDS) + np.arange(SOBEL_SIDE)
    return _noise_gradient(
        *_gradients(image.take(rows.ravel(), 0, mode="clip")), SOBEL_SIDE // 2, SOBEL_SIDE
    )


@inline_kernel
def lens_sharpness(edges: Edges) -> float:
    """Return the sharpness of the image's strongest edges, which is that of the lens."""
    mean, strong, sharpness = 0.0, 0, 0.0
    for k in range(len(edges.magnitudes)):
        mean += edges.magnitudes[k] / len(edges.magnitudes)
    for k in range(len(edges.magnitudes)):
        strong += edges.magnitudes[k] >= mean
        sharpness += (edges.magnitudes[k] >= mean) * edges.sharpness[k]
    return max(sharpness / strong, MIN_LENS_SHARPNESS) if strong else 1.0


def _gradients(image: Image) -> tuple[Image, Image]:
    """Return the gradients along x and y, each (height, width, channels)."""
    dx, dy = (cv2.Sobel(image, cv2.CV_16S, *order, ksize=SOBEL_SIDE) for order in ((1, 0), (0, 1)))
    return np.atleast_3d(dx), np.atleast_3d(dy)


@kernel
def _noise_gradient(dx: Image, dy: Image, first_row: int, row_pitch: int) -> float:
    magnitudes = np.zeros((-(-dx.shape[0] // row_pitch), -(-dx.shape[1] // FLAT_PITCH)))
    for row in range(magnitudes.shape[0]):
        for column in range(magnitudes.shape[1]):
            y, x, square = first_row + row_pitch * row, FLAT_PITCH * column, 0.0
            for channel in range(dx.shape[2]):
                square = max(square, dx[y, x, channel] ** 2 + dy[y, x, channel] ** 2)
            magnitudes[row, column] = min(math.sqrt(square), MAX_NOISE_GRADIENT * SOBEL_GAIN)
    return quantile(magnitudes.ravel(), FLAT_QUANTILE)


@kernel
def _strongest_channel(dx: Image, dy: Image) -> tuple[Image, Image]:
    across, down = np.empty(dx.shape[:2], np.int16), np.empty(dx.shape[:2], np.int16)
    xs, ys, best_xs, best_ys = dx.ravel(), dy.ravel(), across.ravel(), down.ravel()
    for i in range(len(best_xs)):
        x, y, top = xs[3 * i], ys[3 * i], np.float32(0)
        for channel in range(3):
            u, v = xs[3 * i + channel], ys[3 * i + channel]
            square = np.float32(u) * np.float32(u) + np.float32(v) * np.float32(v)
            x, y, top = (u, v, square) if square > top else (x, y, top)
        best_xs[i], best_ys[i] = x, y
    return across, down


@kernel
def _subpixel_edges(dx: Image, dy: Image, edgels: Integers, threshold: float) -> Edges:
    """Return the sub-pixel edge points of these flat pixel indices."""
    size, width = padded_size(len(edgels)), dx.shape[1]
    indices = np.full(size, WIDTH_PROBE * (width + 1), np.int32)
    peaks = np.empty((6, size), np.float32)
    indices[: len(edgels)] = edgels
    _fit_peaks(dx, dy, indices, as_lanes(peaks))
    points = np.empty((size, 2))
    normals = np.empty((size, 2))
    pixels = np.empty((size, 2), np.int32)
    magnitudes, sharpness, count = np.empty(size), np.empty(size), 0
    for k in range(len(edgels)):
        y, x = divmod(np.uint32(indices[k]), np.uint32(width))
        pixels[count, 0], pixels[count, 1] = x, y
        points[count, 0], points[count, 1] = x + peaks[0, k], y + peaks[1, k]
        normals[count, 0], normals[count, 1] = peaks[2, k], peaks[3, k]
        magnitudes[count], sharpness[count] = peaks[4, k] / threshold, peaks[5, k]
        count += abs(peaks[0, k] + peaks[1, k]) < MAX_SHIFT
    return Edges(
        points[:count], normals[:count], magnitudes[:count], sharpness[:count], pixels[:count]
    )


@inline_kernel
def _fit_peaks(dx: Image, dy: Image, indices: Integers, peaks: Lanes) -> None:
    """Fit a Gaussian to the gradient across each edge pixel, along the nearer image axis.

    The rows of `peaks` take its shift (2), the normal (2), the magnitude and the sharpness.
    """
    channels = dx.shape[2]
    for block in range(peaks.shape[1]):
        first = load(indices, block * WIDTH) * channels
        at, gx, gy = first, to_floats(gather(dx, first)), to_floats(gather(dy, first))
        for channel in range(1, channels):
            u, v = to_floats(gather(dx, first + channel)), to_floats(gather(dy, first + channel))
            stronger = u * u + v * v > gx * gx + gy * gy
            at = where(stronger, first + channel, at)
            gx = where(stronger, u, gx)
            gy = where(stronger, v, gy)
        magnitude = math.sqrt(gx * gx + gy * gy + 1e-9)
        nx, ny = gx / magnitude, gy / magnitude
        along_x, unit = where(abs(nx) > abs(ny), 1, 0), (nx / magnitude, ny / magnitude)
        step = to_ints(along_x + (1 - along_x) * dx.shape[1]) * channels
        before, after = log(_across(dx, dy, at - step, unit)), log(_across(dx, dy, at + step, unit))
        shift = min(max(0.5 * (before - after) / min(before + after, -1e-3), -0.9), 0.9)
        probe = WIDTH_PROBE * step
        flank = min(
            0.5 * (_across(dx, dy, at - probe, unit) + _across(dx, dy, at + probe, unit)), 1
        )
        sharpness = 1 - exp(log(flank) / max(nx * nx, ny * ny))
        for row, value in enumerate(
            (shift * along_x, shift * (1 - along_x), nx, ny, magnitude, sharpness)
        ):
            peaks[row, block] = value


@inline_kernel
def _across(dx: Image, dy: Image, at: Lanes, unit: tuple[Lanes, Lanes]) -> Lanes:
    """Return the gradient at these flat indices, as a fraction of the edge pixel's."""
    return max(to_floats(gather(dx, at)) * unit[0] + to_floats(gather(dy, at)) * unit[1], 0.05)
