"""How many of an image's 16 bits its sensor uses, which neither messages nor files say."""

import numpy as np

from statrec_ros.arrays import Image

BIT_DEPTHS = (8, 10, 12, 14, 16)
# Brighter values are outliers unless they fill this share of a row, in this share of the rows.
# Hot pixels, dead columns and rows of embedded metadata do not. A part of 13 x 10 px in VGA does.
MIN_EXTENT = 0.02
INVALID = 0xFFFF  # how time-of-flight cameras mark saturated pixels, whatever their bit depth
WINDOW = 30  # images: a second of a usual camera's
BLINDING = 4  # unused bits, which leave an image 16 grey levels


def bits_used(values: Image) -> int:
    """Return the least usual bit depth that holds an image's values, outliers excepted."""
    rows, brightest = values.reshape(len(values), -1), values.max()
    for bits in BIT_DEPTHS[:-1]:
        if brightest < 2**bits:
            return bits
        beyond = np.count_nonzero((rows >= 2**bits) & (rows != INVALID), axis=1)
        if np.mean(beyond > MIN_EXTENT * rows.shape[1]) <= MIN_EXTENT:
            return bits
    return BIT_DEPTHS[-1]


class BitDepth:
    """Scales one camera's images to 8 bits, so that equal light gives equal values in all of them.

    The first image sets the depth, and two in a window that need more raise it. It falls only
    after a whole window of images that it has left black, as when the camera is reconfigured.
    """

    def __init__(self) -> None:
        self._bits = 0
        self._recent: list[int] = []

    def to_eight_bits(self, values: Image) -> Image:
        """Return the next image in 8 bits. Outliers become white."""
        if values.itemsize == 1:
            return values
        needed = bits_used(values)
        recent = self._recent = [*self._recent, needed][-WINDOW:]
        if len(recent) == WINDOW and max(recent) <= self._bits - BLINDING:
            self._bits = 0
        self._bits = max(self._bits, min(sorted(recent)[-2:]))
        return np.minimum(values >> (max(self._bits, needed) - 8), 255).astype(np.uint8)
