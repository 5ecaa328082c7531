"""Views between those of a turntable."""

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.features.wavelets import pixel_grid, resample


def interpolate_views(first: Floats, second: Floats, steps: int) -> list[Floats]:
    """Return `first` and `steps - 1` views on the way to `second`, each (height, width, layers).

    A basis expansion blends views, and shows twice the details that move further than their own
    size. Views that are warped along the optical flow of the first, gray layer close those gaps.
    """
    start, end = (np.clip(view[..., 0], 0, 255).astype(np.uint8) for view in (first, second))
    forward, backward = _optical_flow(start, end), _optical_flow(end, start)
    return [first] + [
        (1 - fraction) * _warp_by_flow(first, fraction * forward)
        + fraction * _warp_by_flow(second, (1 - fraction) * backward)
        for fraction in (step / steps for step in range(1, steps))
    ]


def _optical_flow(start: Image, end: Image) -> Floats:
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matcher.setFinestScale(0)
    return np.asarray(matcher.calc(start, end, None))  # type: ignore[call-overload]


def _warp_by_flow(view: Floats, flow: Floats) -> Floats:
    """Return the view after each pixel has moved by its `flow`."""
    sources = pixels = pixel_grid(flow.shape)
    for _ in range(3):  # the flow is known where a pixel starts, not where it lands
        sources = pixels - resample(flow, sources)
    return resample(view, sources)
