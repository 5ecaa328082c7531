"""Finding a part's box, its table and an upright frame, so that nobody has to measure them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.brief import Brief
from statrec_ros.geometry.focus import aim_of, field_at
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import MAX_SIDE, Part
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, rigid, transform
from statrec_ros.geometry.vectors import unit
from statrec_ros.points.learning.firmness import FIRM, firmness
from statrec_ros.points.learning.isolation import part_states
from statrec_ros.points.learning.rounds import learn_states
from statrec_ros.points.learning.sightings import sight
from statrec_ros.points.learning.symmetry import symmetry_axis
from statrec_ros.points.learning.table import table_along, table_of
from statrec_ros.points.states import States
from statrec_ros.recognition.teaching import admission
from statrec_ros.recognition.teaching.extent import extent
from statrec_ros.recognition.teaching.study import Study, with_robot_corrected
from statrec_ros.tasks import Progress, ignore_progress, part_of

FIELD = 0.8  # of the image's diagonal; its corners are seen from too few sides
WIDEST = 1.2  # of the cameras' distance, so that a wide lens does not put them inside the field
FIELD_PIXELS = 800  # across it; a larger image is surveyed at a coarser octave
MARGIN = 0.04  # of the part's diagonal, on every side: edges fade before a corner or a rounding
THIN_MARGIN = (0.2, 3.0)  # but no more than this share of a thin side, or these pixels
ON_AXIS = 2.0  # px from the symmetry axis, within which a given centre is taken to lie on it
UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Survey:
    """The part, and its object frame in the one that the views' poses referred to."""

    part: Part
    given_from_object: Pose


def survey(
    views: Sequence[View], brief: Brief, placed: bool, progress: Progress = ignore_progress
) -> Survey:
    """Estimate what the brief leaves open.

    If the part is `placed`, the views' object frame stays. Otherwise that is any frame in which
    the part rests, and the new one has z up from the table and x along the box's longer side.
    """
    if placed and brief.part:
        return Survey(brief.part, np.eye(4))
    field = _field(views, brief, placed)
    views = admission.well_apart(admission.showing_the_box(views, field), field)
    rough = _measured(views, field, brief, placed, _renamed(part_of(progress, 0, 0.3)))
    checking = _renamed(part_of(progress, 0.3, 0.7))
    given = Study.of(
        reframed(views, rough.given_from_object), rough.part, part_of(checking, 0, 0.5)
    )
    refined, _ = with_robot_corrected(given, part_of(checking, 0.5, 1))
    if refined is given:  # or else the robot's errors have blurred and swollen the part
        return rough
    views = reframed(refined.views, inverse(rough.given_from_object))
    return _measured(views, field, brief, placed, _renamed(part_of(progress, 0.7, 1)))


def _measured(
    views: Sequence[View], field: Part, brief: Brief, placed: bool, progress: Progress
) -> Survey:
    """The survey of what stands in the `field`, with the views' poses taken as they are."""
    sightings = [sight(view, field, None, FIELD_PIXELS) for view in views]
    states = learn_states(sightings, field, progress)
    admission.check_states(states)
    firm = states.subset(firmness(states) > FIRM)
    table = table_along(UP, firm) if placed else _table(views, firm)
    level = inverse(table)
    aim = transform(level, np.array(field.center))
    points = extent(reframed(views, table), firm.carried(level), aim, field.diameter)
    frame = np.eye(4) if placed else table @ _squared(points, brief)
    points, states = transform(inverse(frame) @ table, points), states.carried(inverse(frame))
    part = _box(points, states, brief, placed)
    if placed:
        return Survey(part, frame)
    shift = rigid(np.eye(3), np.subtract(part.center, brief.center))
    return Survey(brief.boxed(brief.size or part.size, brief.center), frame @ shift)


def reframed(views: Sequence[View], given_from_object: Pose) -> list[View]:
    """The views with the poses of another frame that is rigid with the part."""
    return [replace(v, camera_from_object=v.camera_from_object @ given_from_object) for v in views]


def _field(views: Sequence[View], brief: Brief, placed: bool) -> Part:
    """A box around all that the views have in common."""
    admission.check_count(views)
    cameras, camera = [inverse(view.camera_from_object) for view in views], views[0].camera
    aim = aim_of(cameras, camera, np.array(brief.center) if placed else None)
    if aim is None:
        raise InputError(
            "The views do not converge on any place",
            "Aim the camera at the part from all sides. Check that TF follows the arm, and that "
            "the images' frame is the optical one.",
        )
    diameter = FIELD * float(np.hypot(*field_at(aim, cameras, camera)))
    if diameter > MAX_SIDE:
        raise InputError(
            f"The views span {diameter:.0f} m where they meet, so some length is in millimetres",
            "Give the arm's TF and the hand-eye transform in metres.",
        )
    if placed and (miss := math.dist(aim, brief.center)) > diameter:
        raise InputError(
            f"The views meet {miss:.2f} m from where the part is said to be",
            "Give its place in metres, and check the fixed frame: 'base' is not 'base_link'. If "
            "the object frame is meant to be that far from the part, give the box's center too.",
        )
    distance = np.median([np.linalg.norm(pose[:3, 3] - aim) for pose in cameras])
    return Brief(brief.name).boxed([min(diameter, WIDEST * distance) / np.sqrt(3)] * 3, aim)


def _renamed(progress: Progress) -> Progress:
    return lambda share, _: progress(share, "Finding the part")


def _table(views: Sequence[View], firm: States) -> Pose:
    """Parallel to the views' plane if they know one; the part may stand on a pedestal."""
    ups = [
        (inverse(view.camera_from_object) @ view.camera_from_plane)[:3, 2]
        for view in views
        if view.camera_from_plane is not None
    ]
    return table_along(unit(np.median(ups, axis=0)), firm) if ups else table_of(firm)


def _squared(points: Floats, brief: Brief) -> Pose:
    """The turn about z, by up to a quarter, to the tightest rectangle around the points.

    Those on the table are left out, since a shadow's edge may be among them.
    """
    raised = points[points[:, 2] != 0]
    corners = cv2.boxPoints(cv2.minAreaRect(raised[:, :2].astype(np.float32) * 1000))  # in mm
    sides = sorted(np.diff(corners[:3], axis=0), key=np.linalg.norm)
    x, y = sides[0] if brief.size and brief.size[0] < brief.size[1] else sides[1]
    return from_rpy((0, 0, 0), 0, 0, (np.arctan2(y, x) + np.pi / 2) % np.pi - np.pi / 2)


def _box(points: Floats, states: States, brief: Brief, placed: bool) -> Part:
    """Around the points, and centred on the symmetry axis if there is one."""
    low, high = points.min(axis=0), points.max(axis=0)
    sides, centre = high - low, (low + high) / 2
    most = np.maximum(THIN_MARGIN[0] * sides, THIN_MARGIN[1] * states.resolution)
    margins = 2 * np.minimum(MARGIN * np.linalg.norm(sides), most)
    loose = brief.boxed(sides + margins, centre)
    if (axis := symmetry_axis(states.subset(part_states(states, loose)), loose)) is not None:
        given = placed and math.dist(axis, brief.center[:2]) < ON_AXIS * states.resolution
        centre[:2] = brief.center[:2] if given else axis
    size = 2 * np.abs(points - centre).max(axis=0) + margins
    return brief.boxed(size.round(4), centre.round(5))
