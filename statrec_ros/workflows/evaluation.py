"""A model's trials on frames in which the part's pose is known, or known not to change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part, nearest_equivalent, same_pose
from statrec_ros.geometry.poses import Pose, apply_step, inverse, to_rotvec, transform
from statrec_ros.io.bop import Case
from statrec_ros.localization.detection import Detection, object_pose
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.model.verdict import Trial
from statrec_ros.training.evaluation import is_on_part, trial_of

LEAST_AGREEING = 3  # views; the spread of fewer poses about their own median says nothing
MOST_CANDIDATES = 50  # for the resting pose; each is compared with all others


@dataclass(frozen=True)
class Evaluation:
    """With `spread`, the truth is the pose that the views agree on, so a bias does not show."""

    trials: tuple[Trial, ...]
    elsewhere: tuple[str, ...]  # a frame's name for each pickable pose of the class beside the part
    mistaken: tuple[str, ...]  # and for each of another class on it
    spread: bool


@dataclass(frozen=True, eq=False)
class _Searched:
    """A case without its pixels, as a view for each instance, and what was found in it."""

    name: str
    shown: list[View]
    hidden: list[View]
    found: list[Detection]


def evaluate(
    cases: Iterable[Case], localizer: Localizer, models: Sequence[Model], name: str,
    spread: bool = False,
) -> Evaluation:  # fmt: skip
    """Score the class `name` among the localizer's models.

    With `spread`, the cases' poses are of any frame in which the part stands still.
    """
    parts = {model.part.name: model.part for model in models}
    (model,) = (model for model in models if model.part.name == name)
    searched = [_search(case, localizer) for case in cases]
    if not any(each.shown for each in searched):
        raise InputError(f"No view shows '{name}'", "Give some in which it can be seen.")
    if spread:
        searched = _about_resting_pose(searched, model.part)
    trials, elsewhere, mistaken = [], [], []
    for each in searched:
        owners = [
            _owner(f, parts[f.label], each.shown + each.hidden, model.part) for f in each.found
        ]
        pairs = list(zip(each.found, owners, strict=True))
        trials += [trial_of(v, [f for f, owner in pairs if owner is v], model) for v in each.shown]
        pickable = [(found.label, owner) for found, owner in pairs if found.pickable]
        elsewhere += [each.name for label, owner in pickable if label == name and not owner]
        mistaken += [
            each.name for label, owner in pickable if label != name and owner in each.shown
        ]
    return Evaluation(tuple(trials), tuple(elsewhere), tuple(mistaken), spread)


def _search(case: Case, localizer: Localizer) -> _Searched:
    frame, nothing = case.frame, np.zeros((0, 0), np.uint8)
    shown, hidden = (
        [View(nothing, frame.camera, pose, frame.name) for pose in poses]
        for poses in (case.shown, case.hidden)
    )
    return _Searched(frame.name, shown, hidden, localizer.localize(frame))


def _owner(found: Detection, seen_as: Part, views: Sequence[View], part: Part) -> View | None:
    """The nearest of the instances that a detection covers."""
    center = transform(object_pose(found, seen_as), np.array(seen_as.center))

    def distance(view: View) -> float:
        own = transform(view.camera_from_object, np.array(part.center))
        return float(np.linalg.norm(own - center))

    covered = (view for view in views if is_on_part(found, seen_as, view, part))
    return min(covered, key=distance, default=None)


def _about_resting_pose(searched: Sequence[_Searched], part: Part) -> list[_Searched]:
    """With the pose that the detections agree on as the truth."""
    poses = [
        inverse(view.camera_from_object) @ object_pose(found, part)
        for each in searched
        for view in each.shown
        for found in each.found
        if found.label == part.name
    ]
    resting = resting_pose(poses, part)

    def placed(views: list[View]) -> list[View]:
        return [replace(v, camera_from_object=v.camera_from_object @ resting) for v in views]

    return [
        replace(each, shown=placed(each.shown), hidden=placed(each.hidden)) for each in searched
    ]


def resting_pose(poses: Sequence[Pose], part: Part) -> Pose:
    """The median of the largest group of poses that are the same to a gripper."""
    candidates = poses[:: len(poses) // MOST_CANDIDATES + 1]
    groups = ([pose for pose in poses if same_pose(pose, other, part)] for other in candidates)
    if len(group := max(groups, key=len, default=[])) < LEAST_AGREEING:
        raise InputError(
            f"'{part.name}' was found in the same place in only {len(group)} of the views",
            f"Give {LEAST_AGREEING} or more that show the part while it lies still, or say where "
            "it is.",
        )
    first = group[0]
    equals = (nearest_equivalent(pose, first, part) for pose in group)
    steps = [[*(p - first)[:3, 3], *to_rotvec(p[:3, :3] @ first[:3, :3].T)] for p in equals]
    return apply_step(first, np.median(steps, axis=0))
