"""The pixels where the gradient magnitude peaks, by Canny's rule.

`cv2.Canny` marks the same pixels in an image. A list of them comes four times as fast this way,
since flat areas are passed over sixteen pixels at a time.
"""

import numpy as np

from statrec_ros.arrays import Image, Integers
from statrec_ros.compiled import formula, kernel, routine
from statrec_ros.lanes import WIDTH, Lanes, bits, floats, load, lowest_bit, where

_TAN = np.tan(np.pi / 8)
_WEAK, _STRONG = 1, 2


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


@formula
def _energy(dx: Image, dy: Image, at: int) -> Lanes:
    x, y = floats(load(dx, at)), floats(load(dy, at))
    return x * x + y * y


@routine
def _non_maximum_suppression(
    dx: Image, dy: Image, low: float, high: float, border: int, marks: Integers, peaks: Integers
) -> int:
    (height, width), count = dx.shape, 0
    for row in range(border, height - border if width > WIDTH else 0):
        end = (row + 1) * width - border
        for at in range(row * width + border, end, WIDTH):
            here = _energy(dx, dy, at)
            if not bits(here > low * low):
                continue
            found = bits(_is_peak(dx, dy, at, here) & (here > low * low))
            strong = bits(here > high * high)
            found &= (1 << min(end - at, WIDTH)) - 1
            while found:
                lane, found = lowest_bit(found), found & found - 1
                marks[at + lane], peaks[count] = _WEAK + (strong >> lane & 1), at + lane
                count += 1
    return count


@formula
def _is_peak(dx: Image, dy: Image, at: int, here: Lanes) -> Lanes:
    """Return whether the gradient exceeds its two neighbors in the nearest of four directions."""
    x, y, width = floats(load(dx, at)), floats(load(dy, at)), dx.shape[1]
    along_x, along_y, falling = abs(y) < _TAN * abs(x), abs(x) < _TAN * abs(y), x * y > 0
    before = where(falling, _energy(dx, dy, at - width - 1), _energy(dx, dy, at - width + 1))
    after = where(falling, _energy(dx, dy, at + width + 1), _energy(dx, dy, at + width - 1))
    before = where(
        along_x, _energy(dx, dy, at - 1), where(along_y, _energy(dx, dy, at - width), before)
    )
    after = where(
        along_x, _energy(dx, dy, at + 1), where(along_y, _energy(dx, dy, at + width), after)
    )
    return (here > before) & (here + where(along_x | along_y, 0.5, 0) > after)


@routine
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
