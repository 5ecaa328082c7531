"""How far a part reaches, in a frame whose plane z = 0 is the table.

Its edges measure it best. Where they leave some of it out, as on a smooth part or a thin base, the
visual hull has to do, though it has a roof wherever no camera looked along the top.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import scipy

from statrec_ros.appearance.posed import carved
from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import grey
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform
from statrec_ros.points.learning.grouping import LEAST_GROUP, groups_of
from statrec_ros.points.learning.table import TABLE_SLACK
from statrec_ros.points.states import States
from statrec_ros.recognition.teaching.admission import LEAST_STATES

GIVE_SIZE = "Give a box with --size and its place, or teach the part alone on a plain table."
GAP = 12.0  # px between two structures, seen from above, up to which they are one part
LEAST_SIDE = 20.0  # px of the box that a hull starts from
GROWTH = 1.4  # of the box's sides, from one carving to the next
CARVINGS = 10  # enough to grow tenfold
TOUCHING = 0.03  # of the box's diagonal
EXPLAINED = 0.8  # of the hull's outline in the median view; its voxels swell it


def extent(views: Sequence[View], firm: States, aim: Floats, reach: float) -> Floats:
    """Points (N, 3) that span the part which stands nearest to `aim`, within `reach` of it."""
    points = firm.means / firm.resolution
    groups = _in_groups(points[points[:, 2] > TABLE_SLACK]) or _in_groups(points)
    own = _structure(groups, aim / firm.resolution) * firm.resolution
    if len(own):
        edges = _with_feet(own)
        hull = _hull(views, _box_around(edges, firm.resolution))
        if np.median([_area(edges, view) / _area(hull, view) for view in views]) > EXPLAINED:
            return np.vstack([edges, _base(firm, edges, hull)])
        if 2 * len(own) > sum(map(len, groups)):  # or else they may well be the neighbours'
            return np.vstack([edges, _grown_hull(views, edges, firm.resolution, reach)])
    return _grown_hull(views, _with_feet(aim[None]), firm.resolution, reach)


def _structure(groups: list[Floats], aim: Floats) -> Floats:
    """The points that stand together nearest to `aim`, unless they are a scrap, or far away."""
    if not groups:
        return np.empty((0, 3))
    outlines = [_outline(group[:, :2]) for group in groups]
    gaps = np.array([[_gap(one, other) for one in outlines] for other in outlines])
    _, parts = scipy.sparse.csgraph.connected_components(gaps < GAP, directed=False)
    to_aim = [_gap(outline, aim[None, :2]) for outline in outlines]
    own = np.vstack([groups[index] for index in np.flatnonzero(parts == parts[np.argmin(to_aim)])])
    is_part = len(own) >= LEAST_STATES and min(to_aim) < np.linalg.norm(np.ptp(own, axis=0))
    return own if is_part else np.empty((0, 3))


def _base(firm: States, edges: Floats, hull: Floats) -> Floats:
    """The states on the table that border on the hull, as a base does that juts out a little."""
    low = firm.means[firm.means[:, 2] <= TABLE_SLACK * firm.resolution]
    to_edges, to_hull = (
        scipy.spatial.cKDTree(points).query(low)[0] / firm.resolution for points in (edges, hull)
    )
    return np.asarray(low[(to_edges < 2 * GAP) & (to_hull < TABLE_SLACK)] * [1, 1, 0])


def _with_feet(points: Floats) -> Floats:
    return np.vstack([points, points * [1, 1, 0]])


def _in_groups(points: Floats) -> list[Floats]:
    labels = groups_of(points)
    return [points[labels == label] for label in np.flatnonzero(np.bincount(labels) >= LEAST_GROUP)]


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
    rim = (GROWTH * np.maximum(high - low, LEAST_SIDE * resolution) - (high - low)) / 2
    low, high = low - rim, high + rim
    low[2], high[2] = 0, max(high[2], rim[2])
    return Part("the part", tuple(high - low), tuple((low + high) / 2))


def _hull(views: Sequence[View], box: Part) -> Floats:
    """The hull, less what looks darker than the table, provided that most of it is brighter."""
    carving, contrasts = carved(views, box), []
    for view in carving.views:
        image = grey(view.image)
        pixels = view.camera.project(transform(view.camera_from_object, carving.surface))
        x, y = pixels.round().astype(int).clip(0, len(image) - 1).T
        contrasts.append(image[y, x] - np.median(image))
    bright = np.median(contrasts, axis=0) > 0
    return carving.surface[bright] if bright.mean() > 0.5 else carving.surface


def _area(points: Floats, view: View) -> float:
    pixels = view.camera.pinhole.project(transform(view.camera_from_object, points))
    return max(cv2.contourArea(_outline(pixels)), 1.0)
