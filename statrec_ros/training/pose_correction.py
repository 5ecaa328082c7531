"""Refining the taught views' poses, from coarse to fine.

States that are learned from wrong poses are blurred or doubled, and seem to confirm those poses.
So the aims are found without states, and the first states at an octave that hides what is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform
from statrec_ros.geometry.transform_link import Mount, same_mount
from statrec_ros.model.hand_eye import AXES, HandEye
from statrec_ros.point_mixture.learning import learn_states
from statrec_ros.point_mixture.states import States
from statrec_ros.point_mixture.training_views import ViewFeatures, extract_view_features
from statrec_ros.tasks import Progress
from statrec_ros.training.bundle_adjustment import (
    BundleEquations,
    estimate_view_offsets,
    has_view_offsets,
    view_constraints,
)
from statrec_ros.training.robot_errors import FIRST_NOISE, RobotErrors, to_hand_eye

OCTAVES = 3
MAX_ROUNDS = 3  # of learning states, at each octave
SETTLED = 0.5  # px; states that were learned from poses within this of the new ones are sharp
BLURS = (1.5, 1.0, 0.7, 0.5, 0.3, 0.3)  # px, for the steps of a round
# The cost grows with the states, and with the square of the views.
MAX_VIEWS, MAX_STATES = 120, 3000  # other views are fitted singly
QUICK_VIEWS, QUICK_STATES = 48, 800
QUICK_CORRELATION = 4.0  # trusts the edges more, as the states hide some of any error
MAX_MOUNTS = 8  # the views of still older ones share one error


def estimate_quickly(
    views: Sequence[View], features: Sequence[ViewFeatures], states: States, part: Part
) -> tuple[RobotErrors, HandEye]:
    """One quick step on some of the views. It finds errors only if the states are sharp."""
    mounts, errors = _unknown(views, part)
    chosen = _spread(len(views), QUICK_VIEWS)
    some, edges = [features[view] for view in chosen], _edges(states, QUICK_STATES)
    bundle = BundleEquations.of(some, edges, part, BLURS[-1], QUICK_CORRELATION)
    return to_hand_eye(errors.of_views(chosen), bundle, mounts)


def has_pointing_errors(
    views: Sequence[View], features: Sequence[ViewFeatures], part: Part
) -> bool:
    """A quick test on some of the views, which needs no states."""
    chosen = _spread(len(views), QUICK_VIEWS)
    mounts = _unknown(views, part)[1].mounts[chosen]
    return has_view_offsets([features[view] for view in chosen], mounts, part)


def correct(
    views: Sequence[View], part: Part, palette: Floats | None, largest: float, progress: Progress
) -> tuple[RobotErrors, HandEye]:
    """The errors of all views. The last octave shows the box at most `largest` px across."""
    (mounts, errors), diameters = _unknown(views, part), _diameters(views, part, largest)
    errors.doubts[:, AXES.index("distance")] = 0  # until the end: coarse edges lie too far out
    aims = estimate_view_offsets(
        _Octave.of(views, errors, part, palette, diameters[0]).features, errors.mounts, part
    )
    errors = replace(errors, offsets=np.pad(aims, ((0, 0), (0, 4))))
    for index, diameter in enumerate(diameters):
        for attempt in range(MAX_ROUNDS):
            done = (index + attempt / MAX_ROUNDS) / len(diameters)
            octave, before = _Octave.of(views, errors, part, palette, diameter), errors.offsets
            errors, states = octave.adjusted(errors, _standing(progress, done))
            if errors.shift_from(before) < SETTLED * states.resolution:
                break
    bundle = octave.bundle(errors, states, BLURS[-1], final=True)
    final, hand_eye = to_hand_eye(errors.of_views(octave.chosen), bundle, mounts)
    errors = octave.stepped(errors, final, bundle, BLURS[-1])[0]
    return errors, replace(hand_eye, given=octave.given, true_from_given=errors.steps)


@dataclass(frozen=True, eq=False)
class _Octave:
    """All views' features at one size. The `chosen` views are adjusted together."""

    part: Part
    given: Floats  # (V, 4, 4) `camera_from_object`
    features: list[ViewFeatures]
    chosen: Integers

    @classmethod
    def of(
        cls, views: Sequence[View], errors: RobotErrors, part: Part, palette: Floats | None,
        largest: float,
    ) -> "_Octave":  # fmt: skip
        given = np.array([view.camera_from_object for view in views])
        features = [
            extract_view_features(replace(view, camera_from_object=pose), part, palette, largest)
            for view, pose in zip(views, errors.steps @ given, strict=True)
        ]
        return cls(part, given, features, _spread(len(views), MAX_VIEWS))

    def adjusted(self, errors: RobotErrors, progress: Progress) -> tuple[RobotErrors, States]:
        """Learn states, then move them with the views. The noise stays a generous guess."""
        learned = learn_states(self._posed(errors, self.chosen), self.part, progress)
        states = _edges(learned, MAX_STATES)
        for blur in BLURS:
            bundle, some = self.bundle(errors, states, blur), errors.of_views(self.chosen)
            fitted = replace(some.fitted(bundle, some.offsets), noise=FIRST_NOISE)
            errors, states = self.stepped(errors, fitted, bundle, blur)
        return errors, states

    def bundle(
        self, errors: RobotErrors, states: States, blur: float, final: bool = False
    ) -> BundleEquations:
        views = self._posed(errors, self.chosen)
        return BundleEquations.of(views, states, self.part, blur, edge_offsets=final)

    def stepped(
        self, before: RobotErrors, fitted: RobotErrors, bundle: BundleEquations, blur: float
    ) -> tuple[RobotErrors, States]:
        """The states follow the chosen views to the `fitted` errors; other views follow them."""
        states = bundle.updated_states(fitted.offsets - before.offsets[self.chosen])
        errors = replace(fitted, mounts=before.mounts, offsets=before.offsets.copy())
        errors.offsets[self.chosen] = fitted.offsets
        others = np.setdiff1d(np.arange(len(self.given)), self.chosen)
        for view, each_view in zip(others, self._posed(before, others), strict=True):
            found = view_constraints(each_view, states, self.part, blur)
            errors.offsets[view] = errors.offset_fitted(int(view), found)
        return errors, states

    def _posed(self, errors: RobotErrors, views: Integers) -> list[ViewFeatures]:
        poses = errors.steps @ self.given
        return [replace(self.features[view], camera_from_object=poses[view]) for view in views]


def _standing(progress: Progress, done: float) -> Progress:
    """It shows no advance, since the number of rounds is open, but it can still cancel."""
    return lambda *_: progress(done, "Correcting the robot's poses")


def _unknown(views: Sequence[View], part: Part) -> tuple[list[Mount | None], RobotErrors]:
    """The views' mounts, newest first, and errors that are numbered likewise."""
    mounts: list[Mount | None] = []
    numbers = np.zeros(len(views), int)
    for index, view in reversed(list(enumerate(views))):
        known = [same_mount(mount, view.mount) for mount in mounts]
        if not any(known) and len(mounts) < MAX_MOUNTS:
            mounts.append(view.mount)
        numbers[index] = known.index(True) if any(known) else len(mounts) - 1
    return mounts, RobotErrors.unknown(numbers, _distance(views, part))


def _distance(views: Sequence[View], part: Part) -> float:
    centers = [transform(view.camera_from_object, np.array(part.center)) for view in views]
    return float(np.median(centers, axis=0)[2])


def _diameters(views: Sequence[View], part: Part, largest: float) -> list[float]:
    """The most pixels across the box at each octave; none is finer than the images."""
    diameter = part.diameter * views[-1].camera.fx / _distance(views, part)
    bounds = largest / 2.0 ** np.arange(OCTAVES)[::-1]
    return [*bounds[bounds < diameter][: OCTAVES - 1].tolist(), largest]


def _edges(states: States, most: int) -> States:
    """A sample of the edges' states. Corners are few, and less exact."""
    edges = np.flatnonzero(states.is_edge)
    return states.subset(edges[_spread(len(edges), most)])


def _spread(count: int, most: int) -> Integers:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
