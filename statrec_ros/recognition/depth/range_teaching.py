"""Teaching with depth, as far as it agrees with what the images have taught."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.features.ranges import RangeImage
from statrec_ros.geometry.frames import View, depth_misfit
from statrec_ros.geometry.part import Part
from statrec_ros.points.depth.contact import contacts_of, depth_measurement
from statrec_ros.points.depth.range_learning import learn_range_states
from statrec_ros.points.pose.body import Stock
from statrec_ros.points.states import States
from statrec_ros.recognition.depth.scale import MOST_BIAS
from statrec_ros.tasks import Progress

SOFTNESS = 1.0  # px by which any part's edges may be off its faces
MOST_SHIFT = 3.0  # px across the line of sight; depth that is further off is not registered
LEAST_BIAS = 0.002  # a smaller one may as well be the images'


@dataclass(frozen=True, eq=False)
class RangeModel:
    """The states of the range edges, and the scale of the sensor that they were taught with."""

    states: States
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not abs(self.scale - 1) <= MOST_BIAS:
            raise ValueError(f"the depth's scale is {self.scale}")


def learn_ranges(
    views: Sequence[View], edges: States, part: Part, progress: Progress
) -> RangeModel | None:
    """None if too few views have depth that touches the `edges` of the images."""
    stock = Stock.of(edges, part)
    scales = {view: scale for view in views if (scale := _scale_of(view, stock))}
    if not scales:
        return None
    scale = float(np.median(list(scales.values())))
    scale = scale if abs(scale - 1) > LEAST_BIAS else 1.0
    true = [replace(view, depth=view.depth / scale) for view in scales if view.depth is not None]
    states = learn_range_states(true, part, progress)
    return RangeModel(states, scale) if states else None


def _scale_of(view: View, stock: Stock) -> float | None:
    """That of the view's depth, or None if it has none that shows the part where it is."""
    if view.depth is None or depth_misfit(view):
        return None
    contacts = contacts_of(RangeImage.of(view.depth, view.camera), stock, view.camera_from_object)
    if contacts is None:
        return None
    centre, rough, focal = contacts.points.mean(axis=0), contacts.scale, view.camera.fx
    measurement = depth_measurement(contacts.rescaled(rough), centre, focal, SOFTNESS, 0.0)
    if measurement is None:
        return None
    shift = measurement.residual[:3]
    along = float(shift @ centre / (centre @ centre))
    registered = np.linalg.norm(shift - along * centre) < MOST_SHIFT * centre[2] / focal
    scale = rough * (1 + along)
    return scale if registered and abs(scale - 1) <= MOST_BIAS else None
