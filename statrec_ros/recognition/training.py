"""From taught views to a model, or to the reason why they cannot give one."""

from collections.abc import Sequence

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import angles, thinned
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform
from statrec_ros.points.isolation import FIRM, firmness, overhang, part_states
from statrec_ros.points.learning import NODE_SPACING, learn_states
from statrec_ros.points.model import PointModel
from statrec_ros.points.sightings import sight
from statrec_ros.points.states import States
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.tasks import Progress, ignore_progress, part_of

LEAST_VIEWS = 12  # a feature's depth needs the votes of ten neighbours
MOST_VIEWS = 2000
LEAST_DIAMETER = 30  # px; a smaller box holds too few features
LEAST_STATES = 20  # firm ones; a small washer has more
MOST_OVERHANG = 0.1  # of the part's structure; stray states and close neighbours make less


def train(views: Sequence[View], part: Part, progress: Progress = ignore_progress) -> ObjectModel:
    """Learn a part from views with known poses. Views that do not show its box are left out."""
    usable = _usable(views, part)
    sightings = []
    for index, view in enumerate(usable):
        progress(0.1 * index / len(usable), "finding features")
        sightings.append(sight(view, part))
    resolution = float(np.median([sighting.resolution for sighting in sightings]))
    states = learn_states(sightings, part, part_of(progress, 0.1, 1.0))
    _check_box(states, part, resolution)
    own = states.subset(part_states(states, part, resolution))
    if np.sum(firmness(own) > FIRM) < LEAST_STATES:
        raise InputError(
            "The views agree on nothing inside the box",
            "Check that the box lies on the part, that the part stayed still, and the hand-eye "
            "transform, which has to end in the camera's optical frame.",
        )
    distances = [float(np.linalg.norm(sighting.origin - part.center)) for sighting in sightings]
    progress(1.0, "done")
    return ObjectModel(
        part, PointModel(own, resolution), len(usable), (min(distances), max(distances))
    )


def _usable(views: Sequence[View], part: Part) -> list[View]:
    """The views that show the box, if they are enough to learn from."""
    if not LEAST_VIEWS <= len(views) <= MOST_VIEWS:
        raise InputError(
            f"There are {len(views)} views, but training takes {LEAST_VIEWS} to {MOST_VIEWS}",
            "Show the part from about fifty sides.",
        )
    usable = [view for view in views if _shows_box(view, part)]
    if len(usable) < LEAST_VIEWS:
        raise InputError(
            f"{len(usable) or 'None'} of the {len(views)} views see the box, whole and at least "
            f"{LEAST_DIAMETER} pixels across",
            "Check the box's size and centre (in metres), the object frame, and that the camera's "
            "frame is the optical one.",
        )
    directions = np.array([part.direction_to_camera(view.camera_from_object) for view in usable])
    sides = len(thinned(angles(directions, directions), NODE_SPACING))
    if sides < LEAST_VIEWS:
        raise InputError(
            f"The camera {'never' if sides == 1 else 'hardly'} moved around the part: the views "
            f"have {sides} of the {LEAST_VIEWS} different directions needed",
            "Show the part from about fifty sides, and check that TF follows the arm.",
        )
    return usable


def _shows_box(view: View, part: Part) -> bool:
    """Whether the box's centre is in the image, and the box neither tiny nor around the camera."""
    centre, camera = transform(view.camera_from_object, np.array(part.center)), view.camera
    if not part.diameter / 2 < centre[2] < part.diameter * camera.fx / LEAST_DIAMETER:
        return False
    x, y = camera.pinhole.project(centre[None])[0]
    return bool(0 <= x < camera.width and 0 <= y < camera.height)


def _check_box(states: States, part: Part, resolution: float) -> None:
    share, beyond = overhang(states, part, resolution)
    if share > MOST_OVERHANG:
        needed = np.maximum(2 * np.abs(beyond - part.center).max(axis=0), part.size)
        raise InputError(
            f"The box cuts the part: {share:.0%} of its edges lie outside",
            f"Centre the box on the part and make it larger (here at least "
            f"{' '.join(f'{side:.3f}' for side in needed)} m), or clear away what touches the part.",
        )
