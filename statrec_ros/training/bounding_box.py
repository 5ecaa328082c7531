"""Finding a part's box, its table and an upright frame, so that nobody has to measure them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from statrec_ros.appearance.posed import carve_visual_hull
from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import to_gray
from statrec_ros.geometry.axis import shared_axis
from statrec_ros.geometry.directions import field_of_view_at, look_at_point
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import MAX_SIDE, Part, PartSpec
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, rigid, transform
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.point_mixture.learning import learn_states
from statrec_ros.point_mixture.states import (
    MIN_CLUSTER_SIZE,
    RELIABLE,
    States,
    cluster_labels,
    state_reliability,
)
from statrec_ros.point_mixture.training_views import ViewFeatures, extract_view_features
from statrec_ros.tasks import Progress, ignore_progress
from statrec_ros.training import view_checks
from statrec_ros.training.segmentation import (
    TABLE_TOLERANCE,
    fit_support_plane,
    segment_part,
    support_plane_along,
)
from statrec_ros.training.symmetry import find_symmetries
from statrec_ros.training.view_checks import MIN_STATES

FIELD = 0.8  # of the image's diagonal; its corners are seen from too few sides
MAX_FIELD = 1.2  # of the cameras' distance, so that a wide lens does not put them inside the field
FIELD_PIXELS = 800  # across it; a larger image is searched at a coarser octave
MARGIN = 0.04  # of the part's diagonal, on every side: edges fade before a corner or a rounding
THIN_MARGIN = (0.2, 3.0)  # but no more than this share of a thin side, or these pixels
ON_AXIS = 2.0  # px from the symmetry axis, within which a given center is taken to lie on it
UP = np.array([0.0, 0.0, 1.0])

GIVE_SIZE = "Give a box with --size and its place, or teach the part alone on a plain table."
GAP = 12.0  # px between two structures, seen from above, up to which they are one part
MIN_SIDE = 20.0  # px of the box that a hull starts from
GROWTH = 1.4  # of the box's sides, from one carving to the next
CARVINGS = 10  # enough to grow tenfold
TOUCHING = 0.03  # of the box's diagonal
EXPLAINED = 0.8  # of the hull's outline in the median view; its voxels swell it


class BoxEstimate(NamedTuple):
    """The part, and its object frame in the one that the views' poses referred to."""

    part: Part
    given_from_object: Pose


def estimate_box(
    views: Sequence[View], spec: PartSpec, placed: bool, progress: Progress = ignore_progress
) -> BoxEstimate:
    """Estimate what the spec leaves open, with the views' poses taken as they are.

    If the part is `placed`, the views' object frame stays. Otherwise that is any frame in which
    the part rests, and the new one has z up from the table and x along the box's longer side.
    """
    if placed and spec.part:
        return BoxEstimate(spec.part, np.eye(4))
    field = _field(views, spec, placed)
    views = view_checks.well_apart(view_checks.showing_the_box(views, field), field)
    features = [extract_view_features(view, field, None, FIELD_PIXELS) for view in views]
    states = learn_states(features, field, lambda done, _: progress(done, "Finding the part"))
    view_checks.check_states(states)
    reliable = states.subset(state_reliability(states) > RELIABLE)
    table = support_plane_along(UP, reliable) if placed else _table(views, reliable)
    level = inverse(table)
    aim = transform(level, np.array(field.center))
    points = extent(reframed(views, table), reliable.transformed(level), aim, field.diameter)
    frame = np.eye(4) if placed else table @ _squared(points, spec)
    points, states = transform(inverse(frame) @ table, points), states.transformed(inverse(frame))
    features = [_in_frame(each, frame) for each in features]
    part = _box(points, features, states, spec, placed)
    if placed:
        return BoxEstimate(part, frame)
    shift = rigid(np.eye(3), np.subtract(part.center, spec.center))
    return BoxEstimate(spec.with_box(spec.size or part.size, spec.center), frame @ shift)


def reframed(views: Sequence[View], given_from_object: Pose) -> list[View]:
    """The views with the poses of another frame that is rigid with the part."""
    return [replace(v, camera_from_object=v.camera_from_object @ given_from_object) for v in views]


def _field(views: Sequence[View], spec: PartSpec, placed: bool) -> Part:
    """A box around all that the views have in common."""
    view_checks.check_count(views)
    cameras, camera = [inverse(view.camera_from_object) for view in views], views[0].camera
    aim = look_at_point(cameras, camera, np.array(spec.center) if placed else None)
    if aim is None:
        raise InputError(
            "The views do not converge on any place",
            "Aim the camera at the part from all sides. Check that TF follows the arm, and that "
            "the images' frame is the optical one.",
        )
    diameter = FIELD * float(np.hypot(*field_of_view_at(aim, cameras, camera)))
    if diameter > MAX_SIDE:
        raise InputError(
            f"The views span {diameter:.0f} m where they meet, so some length is in millimeters",
            "Give the arm's TF and the hand-eye transform in meters.",
        )
    if placed and (miss := math.dist(aim, spec.center)) > diameter:
        raise InputError(
            f"The views meet {miss:.2f} m from where the part is said to be",
            "Give its place in meters, and check the fixed frame: 'base' is not 'base_link'. If "
            "the object frame is meant to be that far from the part, give the box's center too.",
        )
    distance = np.median([np.linalg.norm(pose[:3, 3] - aim) for pose in cameras])
    return PartSpec(spec.name).with_box([min(diameter, MAX_FIELD * distance) / np.sqrt(3)] * 3, aim)


def _table(views: Sequence[View], reliable: States) -> Pose:
    """Parallel to the views' plane if they know one; the part may stand on a pedestal."""
    ups = [
        (inverse(view.camera_from_object) @ view.camera_from_plane)[:3, 2]
        for view in views
        if view.camera_from_plane is not None
    ]
    return (
        support_plane_along(unit_vectors(np.median(ups, axis=0)), reliable)
        if ups
        else fit_support_plane(reliable)
    )


def _squared(points: Floats, spec: PartSpec) -> Pose:
    """The rotation about z, by up to a quarter, to the tightest rectangle around the points.

    Those on the table are left out, since a shadow's edge may be among them.
    """
    raised = points[points[:, 2] != 0]
    corners = cv2.boxPoints(cv2.minAreaRect(raised[:, :2].astype(np.float32) * 1000))  # in mm
    sides = sorted(np.diff(corners[:3], axis=0), key=np.linalg.norm)
    x, y = sides[0] if spec.size and spec.size[0] < spec.size[1] else sides[1]
    return from_rpy((0, 0, 0), 0, 0, (np.arctan2(y, x) + np.pi / 2) % np.pi - np.pi / 2)


def _in_frame(view: ViewFeatures, given_from_object: Pose) -> ViewFeatures:
    pose, direction = view.camera_from_object, view.direction @ given_from_object[:3, :3]
    return replace(view, camera_from_object=pose @ given_from_object, direction=direction)


def _box(
    points: Floats, views: Sequence[ViewFeatures], states: States, spec: PartSpec, placed: bool
) -> Part:
    """Around the points, and centered on the axis of the part or of its shape if there is one."""
    low, high = points.min(axis=0), points.max(axis=0)
    sides, center = high - low, (low + high) / 2
    most = np.maximum(THIN_MARGIN[0] * sides, THIN_MARGIN[1] * states.resolution)
    margins = 2 * np.minimum(MARGIN * np.linalg.norm(sides), most)
    loose = spec.with_box(sides + margins, center)
    if view_checks.has_states(own := states.subset(segment_part(states, loose))):
        symmetric, near, *_ = find_symmetries(views, own, loose)
        shared, axis = shared_axis(near, symmetric), np.array(symmetric.axis)
        center = np.array(shared.point if shared else symmetric.center, float)
        across = np.cross(axis, np.cross(spec.center - center, axis))
        if placed and np.linalg.norm(across) < ON_AXIS * states.resolution:
            center += across
    size = 2 * np.abs(points - center).max(axis=0) + margins
    return spec.with_box(size.round(4), center.round(5))


def extent(views: Sequence[View], reliable: States, aim: Floats, reach: float) -> Floats:
    """Points (N, 3) that span the part which stands nearest to `aim`, within `reach` of it."""
    points = reliable.means / reliable.resolution
    groups = _in_groups(points[points[:, 2] > TABLE_TOLERANCE]) or _in_groups(points)
    own = _structure(groups, aim / reliable.resolution) * reliable.resolution
    if len(own):
        edges = _with_feet(own)
        hull = _hull(views, _box_around(edges, reliable.resolution))
        if np.median([_area(edges, view) / _area(hull, view) for view in views]) > EXPLAINED:
            return np.vstack([edges, _base(reliable, edges, hull)])
        if 2 * len(own) > sum(map(len, groups)):  # or else they may well be the neighbors'
            return np.vstack([edges, _grown_hull(views, edges, reliable.resolution, reach)])
    return _grown_hull(views, _with_feet(aim[None]), reliable.resolution, reach)


def _structure(groups: list[Floats], aim: Floats) -> Floats:
    """The points that stand together nearest to `aim`, unless they are a scrap, or far away."""
    if not groups:
        return np.empty((0, 3))
    outlines = [_outline(group[:, :2]) for group in groups]
    gaps = np.array([[_gap(one, other) for one in outlines] for other in outlines])
    _, parts = scipy.sparse.csgraph.connected_components(gaps < GAP, directed=False)
    to_aim = [_gap(outline, aim[None, :2]) for outline in outlines]
    own = np.vstack([groups[index] for index in np.flatnonzero(parts == parts[np.argmin(to_aim)])])
    is_part = len(own) >= MIN_STATES and min(to_aim) < np.linalg.norm(np.ptp(own, axis=0))
    return own if is_part else np.empty((0, 3))


def _base(reliable: States, edges: Floats, hull: Floats) -> Floats:
    """The states on the table that border on the hull, as a base does that juts out a little."""
    low = reliable.means[reliable.means[:, 2] <= TABLE_TOLERANCE * reliable.resolution]
    to_edges, to_hull = (
        scipy.spatial.cKDTree(points).query(low)[0] / reliable.resolution
        for points in (edges, hull)
    )
    return np.asarray(low[(to_edges < 2 * GAP) & (to_hull < TABLE_TOLERANCE)] * [1, 1, 0])


def _with_feet(points: Floats) -> Floats:
    return np.vstack([points, points * [1, 1, 0]])


def _in_groups(points: Floats) -> list[Floats]:
    labels = cluster_labels(points)
    return [
        points[labels == label] for label in np.flatnonzero(np.bincount(labels) >= MIN_CLUSTER_SIZE)
    ]


def _outline(points: Floats) -> Floats:
    return np.asarray(cv2.convexHull(points.astype(np.float32)), np.float32).reshape(-1, 2)


def _gap(outline: Floats, points: Floats) -> float:
    """From a convex outline to the nearest of the points; negative inside it."""
    return min(-cv2.pointPolygonTest(outline, (x, y), True) for x, y in points.tolist())


def _grown_hull(views: Sequence[View], start: Floats, resolution: float, reach: float) -> Floats:
    """Carve a box around the points, and a larger one as long as the hull touches its sides."""
    points = start
    for _ in range(CARVINGS):
        box = _box_around(points, resolution)
        if box.diameter > 2 * reach:
            break
        hull, (low, *_, high) = _hull(views, box), box.corners
        if min((hull - low)[:, :2].min(), (high - hull).min()) > TOUCHING * box.diameter:
            return hull
        points = np.vstack([start, hull])
    raise InputError("What stands where the views converge has no end in sight", GIVE_SIZE)


def _box_around(points: Floats, resolution: float) -> Part:
    """With room at the sides and above, and standing on the table."""
    low, high = points.min(axis=0), points.max(axis=0)
    rim = (GROWTH * np.maximum(high - low, MIN_SIDE * resolution) - (high - low)) / 2
    low, high = low - rim, high + rim
    low[2], high[2] = 0, max(high[2], rim[2])
    return Part("the part", tuple(high - low), tuple((low + high) / 2))


def _hull(views: Sequence[View], box: Part) -> Floats:
    """The hull, less what looks darker than the table, provided that most of it is brighter."""
    carving, contrasts = carve_visual_hull(views, box), []
    for view in carving.views:
        image = to_gray(view.image)
        pixels = view.camera.project(transform(view.camera_from_object, carving.surface))
        x, y = pixels.round().astype(int).clip(0, len(image) - 1).T
        contrasts.append(image[y, x] - np.median(image))
    bright = np.median(contrasts, axis=0) > 0
    return carving.surface[bright] if bright.mean() > 0.5 else carving.surface


def _area(points: Floats, view: View) -> float:
    pixels = view.camera.pinhole.project(transform(view.camera_from_object, points))
    return max(cv2.contourArea(_outline(pixels)), 1.0)
