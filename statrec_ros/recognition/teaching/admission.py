"""Which taught views can be learned from, and why a set of them cannot give a model."""

from collections.abc import Sequence

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import angles, thinned
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform
from statrec_ros.points.learning.agreement import Agreement
from statrec_ros.points.learning.box import overhang
from statrec_ros.points.learning.firmness import FIRM, firmness
from statrec_ros.points.learning.rounds import NODE_SPACING
from statrec_ros.points.states import States

LEAST_VIEWS = 12  # a feature's depth needs the votes of its neighbours
MOST_VIEWS = 2000
LEAST_DIAMETER = 30  # px; a smaller box holds too few features
LEAST_STATES = 20  # firm ones; a small washer has more
MOST_OVERHANG = 0.1  # of the part's structure; stray states and close neighbours make less
MOST_STRAYS = 0.3  # of the views
LEAST_AGREEMENT = 0.25
CHECK_POSES = (
    "Check that the box lies on the part, that the part stayed still, and the hand-eye transform, "
    "which has to end in the camera's optical frame. Stamps that are off (time_offset) or a wrong "
    "calibration do this too."
)


def check_count(views: Sequence[View]) -> None:
    """Refuse too few views, or too many."""
    if not LEAST_VIEWS <= len(views) <= MOST_VIEWS:
        raise InputError(
            f"There are {len(views)} views, but training takes {LEAST_VIEWS} to {MOST_VIEWS}",
            "Show the part from about fifty sides.",
        )


def showing_the_box(views: Sequence[View], part: Part) -> list[View]:
    """The views that show the box, if they are enough to learn from."""
    check_count(views)
    usable = [view for view in views if shows_box(view, part)]
    if len(usable) < LEAST_VIEWS:
        raise InputError(
            f"{len(usable) or 'None'} of the {len(views)} views see the box, whole and at least "
            f"{LEAST_DIAMETER} pixels across",
            "Check the box's size and centre (in metres), the object frame, and that the camera's "
            "frame is the optical one.",
        )
    if (sides := len(well_apart(usable, part))) < LEAST_VIEWS:
        raise InputError(
            f"The camera {'never' if sides == 1 else 'hardly'} moved around the part: the views "
            f"have {sides} of the {LEAST_VIEWS} different directions needed",
            "Show the part from about fifty sides, and check that TF follows the arm.",
        )
    return usable


def well_apart(views: Sequence[View], part: Part) -> list[View]:
    """The views that each add a new direction."""
    directions = np.array([part.direction_to_camera(view.camera_from_object) for view in views])
    return [views[index] for index in thinned(angles(directions, directions), NODE_SPACING)]


def shows_box(view: View, part: Part) -> bool:
    """Whether the box's centre is in the image, and the box neither tiny nor around the camera."""
    centre, camera = transform(view.camera_from_object, np.array(part.center)), view.camera
    if not part.diameter / 2 < centre[2] < part.diameter * camera.fx / LEAST_DIAMETER:
        return False
    x, y = camera.pinhole.project(centre[None])[0]
    return bool(0 <= x < camera.width and 0 <= y < camera.height)


def check_box(states: States, part: Part) -> None:
    """Refuse a box that leaves some of the part out."""
    share, beyond = overhang(states, part)
    if share > MOST_OVERHANG:
        needed = np.maximum(2 * np.abs(beyond - part.center).max(axis=0), part.size)
        sides = " ".join(f"{side:.3f}" for side in needed)
        raise InputError(
            f"The box cuts the part: {share:.0%} of its edges lie outside",
            f"Centre the box on the part and make it larger (here at least {sides} m), or clear "
            "away what touches the part.",
        )


def has_states(own: States) -> bool:
    """Whether there are enough for a model."""
    return bool(np.sum(firmness(own) > FIRM) >= LEAST_STATES)


def check_states(own: States) -> None:
    """Refuse a model with next to nothing in it."""
    if not has_states(own):
        raise InputError("The views agree on nothing inside the box", CHECK_POSES)


def check_rest(views: Sequence[View], agreement: Agreement) -> None:
    """Refuse views between which the part has moved."""
    if (first := agreement.rupture()) is not None:
        raise InputError(
            f"The part seems to have moved before view {views[first].name or first}: the views "
            "before it agree with each other, and so do the others",
            "Fix the part to the table and teach it again.",
        )


def consistent(views: Sequence[View], agreement: Agreement) -> list[View]:
    """The views that agree with their neighbours, if they show one part in one place."""
    check_rest(views, agreement)
    strays = agreement.strays()
    if strays.mean() > MOST_STRAYS or np.median(agreement.shares) < LEAST_AGREEMENT:
        raise InputError(
            "Neighbouring views do not show the part where their poses put it", CHECK_POSES
        )
    return [view for view, stray in zip(views, strays, strict=True) if not stray]
