"""What a model learns beside its densities: how the part rests, and its range edges."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.features.range_image import RangeImage
from statrec_ros.geometry.frames import View, depth_misfit
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import inverse
from statrec_ros.model import MAX_DEPTH_BIAS, MAX_RESTING_TILT, RangeModel, SupportPlane
from statrec_ros.point_mixture.point_to_plane import depth_measurement, match_planes
from statrec_ros.point_mixture.pose_assignment import PackedMixture
from statrec_ros.point_mixture.range_mixture import learn_range_states
from statrec_ros.point_mixture.states import RELIABLE, States, state_reliability
from statrec_ros.tasks import Progress
from statrec_ros.training.segmentation import TABLE_QUANTILE, TABLE_TOLERANCE

BASE_BAND = 1.5  # px about the lowest states, within which the bottom edges' lie

SOFTNESS = 1.0  # px by which any part's edges may be off its faces
MAX_SHIFT = 3.0  # px across the line of sight; depth that is further off is not registered
MIN_REGISTERED = 0.5  # of the views with depth; a shift along the edges goes unseen in some
MIN_BIAS = 0.002  # a smaller one may as well be the images'


def learn_support_plane(views: Sequence[View], states: States, part: Part) -> SupportPlane:
    """Return the table: from the views' plane if the part stood on it, or its lowest edges."""
    reliable = states.is_edge & (state_reliability(states) > RELIABLE)
    heights = states.means[reliable if reliable.any() else states.is_edge, 2]
    misses = np.abs(heights - np.quantile(heights, TABLE_QUANTILE, method="lower"))
    lowest = float(np.median(heights[misses < BASE_BAND * states.resolution]))
    planes = [
        (inverse(view.camera_from_plane) @ view.camera_from_object)[2]
        for view in views
        if view.camera_from_plane is not None
    ]
    x, y, z, offset = np.median(planes, axis=0).tolist() if planes else [0.0] * 4
    if z > np.cos(MAX_RESTING_TILT):
        height = -(x * part.center[0] + y * part.center[1] + offset) / z
        if abs(height - lowest) < TABLE_TOLERANCE * states.resolution:  # and not on a pedestal
            return SupportPlane(height, (x, y, z), measured=True)
    return SupportPlane(lowest)


def learn_ranges(
    views: Sequence[View], edges: States, part: Part, progress: Progress
) -> RangeModel | None:
    """None if too few views have depth that touches the `edges` of the images."""
    mixture = PackedMixture.of(edges, part)
    scales = {view: scale for view in views if (scale := _scale_of(view, mixture))}
    if len(scales) <= MIN_REGISTERED * sum(view.depth is not None for view in views):
        return None
    scale = float(np.median(list(scales.values())))
    scale = scale if abs(scale - 1) > MIN_BIAS else 1.0
    true = [replace(view, depth=view.depth / scale) for view in scales if view.depth is not None]
    states = learn_range_states(true, part, progress)
    return RangeModel(states, scale) if states else None


def _scale_of(view: View, mixture: PackedMixture) -> float | None:
    """That of the view's depth, or None if it has none that shows the part where it is."""
    if view.depth is None or depth_misfit(view):
        return None
    contacts = match_planes(
        RangeImage.of(view.depth, view.camera), mixture, view.camera_from_object
    )
    if contacts is None:
        return None
    center, rough, focal = contacts.points.mean(axis=0), contacts.scale, view.camera.fx
    measurement = depth_measurement(contacts.rescaled(rough), center, focal, SOFTNESS, 0.0)
    if measurement is None:
        return None
    shift = measurement.residual[:3]
    along = float(shift @ center / (center @ center))
    registered = np.linalg.norm(shift - along * center) < MAX_SHIFT * center[2] / focal
    scale = rough * (1 + along)
    return scale if registered and abs(scale - 1) <= MAX_DEPTH_BIAS else None
