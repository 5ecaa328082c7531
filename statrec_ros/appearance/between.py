"""Views between those of a turntable.

A basis expansion blends views. Where details move further than their own size from one view to
the next, the blend shows them twice. Views made by moving the details along their optical flow
close those gaps.
"""

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.features.wavelets import pixel_grid, resample


def views_between(first: Floats, second: Floats, steps: int) -> list[Floats]:
    """`first`, and `steps - 1` views on the way to `second`; all are (height, width, layers).

    The flow is that of the first layer, which holds grey levels.
    """
    start, end = (np.clip(view[..., 0], 0, 255).astype(np.uint8) for view in (first, second))
    forwards, backwards = _flow(start, end), _flow(end, start)
    return [first] + [
        (1 - share) * _carried(first, share * forwards)
        + share * _carried(second, (1 - share) * backwards)
        for share in (step / steps for step in range(1, steps))
    ]


def _flow(start: Image, end: Image) -> Floats:
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matcher.setFinestScale(0)
    return np.asarray(matcher.calc(start, end, None))  # type: ignore[call-overload]


def _carried(view: Floats, flow: Floats) -> Floats:
    """The view after each pixel has moved by its `flow`."""
    sources = pixels = pixel_grid(flow.shape)
    for _ in range(3):  # the flow is known where a pixel starts, not where it lands
        sources = pixels - resample(flow, sources)
    return resample(view, sources)
