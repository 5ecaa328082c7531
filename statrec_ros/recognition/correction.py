"""Refining the taught views' poses, from coarse to fine.

States that are learned from wrong poses are blurred or doubled, and seem to confirm those poses.
So the aims are found without states, and the first states at an octave that hides what is left.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.mount import Mount, same_mount
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform
from statrec_ros.points.aiming import find_aims
from statrec_ros.points.bundle import Bundle, constraints
from statrec_ros.points.learning import learn_states
from statrec_ros.points.sightings import Sighting, sight
from statrec_ros.points.states import States
from statrec_ros.recognition.findings import concluded
from statrec_ros.recognition.hand_eye import AXES, HandEye
from statrec_ros.recognition.robot_errors import FIRST_NOISE, RobotErrors
from statrec_ros.tasks import Progress, ignore_progress, part_of

OCTAVES = 3
MOST_ROUNDS = 3  # of learning states, at each octave
SETTLED = 0.5  # px; states that were learned from poses within this of the new ones are sharp
BLURS = (1.5, 1.0, 0.7, 0.5, 0.3, 0.3)  # px, for the steps of a round
# The cost grows with the states, and with the square of the views.
MOST_VIEWS, MOST_STATES = 120, 3000  # other views are fitted singly
GLANCE_VIEWS, GLANCE_STATES = 48, 800
MOST_MOUNTS = 8  # the views of still older ones share one error
STEP = "Correcting the robot's poses"


def glance(
    views: Sequence[View], sightings: Sequence[Sighting], states: States, part: Part
) -> tuple[RobotErrors, HandEye]:
    """One quick step on some of the views. It finds errors only if the states are sharp."""
    mounts, errors = _unknown(views, part)
    chosen = _spread(len(views), GLANCE_VIEWS)
    some, edges = [sightings[view] for view in chosen], _edges(states, GLANCE_STATES)
    return concluded(errors.of_views(chosen), Bundle.of(some, edges, part, BLURS[-1]), mounts)


def correct(
    views: Sequence[View], part: Part, palette: Floats | None, largest: float, progress: Progress
) -> tuple[RobotErrors, HandEye]:
    """The errors of all views. The last octave shows the box at most `largest` px across."""
    (mounts, errors), chosen = _unknown(views, part), _spread(len(views), MOST_VIEWS)
    errors.doubts[:, AXES.index("distance")] = 0  # coarse edges are biased outwards
    octaves = _octaves(views, part, largest)
    for index, diameter in enumerate(octaves):
        report = part_of(progress, index / len(octaves), (index + 1) / len(octaves))
        for attempt in range(MOST_ROUNDS):
            report(attempt / MOST_ROUNDS, STEP)
            if index == attempt == 0:
                errors = _aimed(errors, [sight(v, part, palette, diameter) for v in views], part)
            sightings = [
                sight(
                    replace(view, camera_from_object=step @ view.camera_from_object),
                    part,
                    palette,
                    diameter,
                )
                for view, step in zip(views, errors.steps, strict=True)
            ]
            before = errors.offsets
            errors, states = _round(views, sightings, chosen, errors, part)
            if errors.shift_from(before) < SETTLED * states.resolution:
                break
    posed = _posed(sightings, views, errors)
    bundle = Bundle.of([posed[view] for view in chosen], states, part, BLURS[-1])
    final, hand_eye = concluded(errors.of_views(chosen), bundle, mounts)
    states = bundle.followed(final.offsets - errors.offsets[chosen])
    errors = _with_others(final, errors, chosen, posed, states, part, BLURS[-1])
    given = np.array([view.camera_from_object for view in views])
    return errors, replace(hand_eye, given=given, true_from_given=errors.steps)


def _round(
    views: Sequence[View], sightings: Sequence[Sighting], chosen: Integers, errors: RobotErrors,
    part: Part,
) -> tuple[RobotErrors, States]:  # fmt: skip
    """Learn states, then move them and the views together. The noise stays a generous guess."""
    states = _edges(
        learn_states([sightings[v] for v in chosen], part, ignore_progress), MOST_STATES
    )
    for blur in BLURS:
        posed, some = _posed(sightings, views, errors), errors.of_views(chosen)
        bundle = Bundle.of([posed[view] for view in chosen], states, part, blur)
        fitted = replace(some.fitted(bundle, some.offsets), noise=FIRST_NOISE)
        states = bundle.followed(fitted.offsets - some.offsets)
        errors = _with_others(fitted, errors, chosen, posed, states, part, blur)
    return errors, states


def _with_others(
    fitted: RobotErrors, before: RobotErrors, chosen: Integers, posed: Sequence[Sighting],
    states: States, part: Part, blur: float,
) -> RobotErrors:  # fmt: skip
    """The errors of all views, from those that were `fitted` for the chosen ones."""
    errors = replace(fitted, mounts=before.mounts, offsets=before.offsets.copy())
    errors.offsets[chosen] = fitted.offsets
    for view in np.setdiff1d(np.arange(len(posed)), chosen):
        errors.offsets[view] = errors.offset_fitted(
            view, constraints(posed[view], states, part, blur)
        )
    return errors


def _aimed(errors: RobotErrors, sightings: Sequence[Sighting], part: Part) -> RobotErrors:
    aims = find_aims(sightings, errors.mounts, part)
    return replace(errors, offsets=np.pad(aims, ((0, 0), (0, 4))))


def _posed(
    sightings: Sequence[Sighting], views: Sequence[View], errors: RobotErrors
) -> list[Sighting]:
    return [
        replace(sighting, camera_from_object=step @ view.camera_from_object)
        for sighting, view, step in zip(sightings, views, errors.steps, strict=True)
    ]


def _unknown(views: Sequence[View], part: Part) -> tuple[list[Mount | None], RobotErrors]:
    """The views' mounts, newest first, and errors that are numbered likewise."""
    mounts: list[Mount | None] = []
    numbers = np.zeros(len(views), int)
    for index, view in reversed(list(enumerate(views))):
        known = [same_mount(mount, view.mount) for mount in mounts]
        if not any(known) and len(mounts) < MOST_MOUNTS:
            mounts.append(view.mount)
        numbers[index] = known.index(True) if any(known) else len(mounts) - 1
    return mounts, RobotErrors.unknown(numbers, _distance(views, part))


def _distance(views: Sequence[View], part: Part) -> float:
    centres = [transform(view.camera_from_object, np.array(part.center)) for view in views]
    return float(np.median(centres, axis=0)[2])


def _octaves(views: Sequence[View], part: Part, largest: float) -> list[float]:
    """The most pixels across the box at each, without octaves that are finer than the images."""
    diameter = part.diameter * views[-1].camera.fx / _distance(views, part)
    bounds = largest / 2.0 ** np.arange(OCTAVES)[::-1]
    return [*bounds[bounds < diameter][: OCTAVES - 1].tolist(), largest]


def _edges(states: States, most: int) -> States:
    """A sample of the edges' states. Corners are few, and less exact."""
    edges = np.flatnonzero(states.is_edge)
    return states.subset(edges[_spread(len(edges), most)])


def _spread(count: int, most: int) -> Integers:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
