"""A model's trials on frames in which the part's pose is known, or known not to change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import fibonacci_sphere
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import Part, nearest_equivalent, same_pose
from statrec_ros.geometry.poses import (
    Pose,
    XyzRpy,
    angle_between,
    apply_step,
    distance_between,
    from_xyz_rpy,
    inverse,
    to_rotvec,
    to_xyz_rpy,
    transform,
)
from statrec_ros.localization.detection import Detection, object_pose
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.model.verdict import Outcome, Trial, Verdict

# A pose is safe if a gripper would still get the part. These are the field's usual bounds.
MAX_SHIFT = 0.1  # of the part's diameter, by which its surface is displaced, on average
MAX_ROTATION = np.radians(10.0)
# Within these, a pose is the true one, though inexact: px, a share of its distance, and rad.
ROUGH_PIXELS, ROUGH_DISTANCE, ROUGH_ROTATION = 20.0, 0.15, np.radians(20.0)
SAME_SPOT = 0.5  # box diagonals across the line of sight; a detection beyond is of something else
CHI2_95 = 7.815  # of three numbers
SIGMAS_95 = 1.96  # of one number, since a position's error is mostly along the line of sight
_SPANS = fibonacci_sphere(64)  # along which a part's diameter is measured

MIN_AGREEING = 3  # views; the spread of fewer poses about their own median says nothing
MAX_CANDIDATES = 50  # for the resting pose; each is compared with all others


def frame_of(view: View) -> Frame:
    """The view as a localizer gets it: without the part's pose."""
    plane, depth = view.camera_from_plane, view.depth
    return Frame(view.image, view.camera, view.name, camera_from_plane=plane, depth=depth)


def is_on_part(found: Detection, seen_as: Part, view: View, part: Part) -> bool:
    """Whether a detection of the class `seen_as` covers the view's part, at whatever distance."""
    ray = transform(object_pose(found, seen_as), np.array(seen_as.center))
    center = transform(view.camera_from_object, np.array(part.center))
    across = np.linalg.norm(np.cross(ray, center)) / np.linalg.norm(ray)
    return bool(across < SAME_SPOT * part.diameter)


def trial_of(view: View, detections: Sequence[Detection], model: Model) -> Trial:
    """How the best detection of the view's part compares with the view's pose."""
    part = model.part
    x, y, z = part.direction_to_camera(view.camera_from_object).tolist()
    own = (found for found in detections if found.label == part.name)
    found = next((found for found in own if is_on_part(found, part, view, part)), None)
    return Trial(view.name, (x, y, z), _outcome(found, view, model) if found else None)


def _outcome(found: Detection, view: View, model: Model) -> Outcome:
    pose = object_pose(found, model.part)
    truth = nearest_equivalent(view.camera_from_object, pose, model.part)
    got, wanted = transform(pose, model.hull), transform(truth, model.hull)
    shift, angle = _mean_distance(got, wanted), angle_between(pose, truth)
    in_place = shift < MAX_SHIFT * np.ptp(model.hull @ _SPANS.T, axis=0).max()
    roughly = (
        _mean_distance(view.camera.project(got), view.camera.project(wanted)) < ROUGH_PIXELS
        and shift < ROUGH_DISTANCE * np.linalg.norm(wanted.mean(axis=0))
        and angle < ROUGH_ROTATION
    )
    reported = truth @ model.part.object_from_reported
    return Outcome(
        near=bool(in_place or roughly),
        safe=bool(in_place and angle < MAX_ROTATION),
        pickable=found.pickable,
        miss=to_xyz_rpy(inverse(truth) @ pose),
        chi2=(
            _chi2(found.pose[:3, 3] - reported[:3, 3], found.covariance[:3, :3]),
            _chi2(to_rotvec(found.pose[:3, :3] @ reported[:3, :3].T), found.covariance[3:, 3:]),
        ),
        sigma=float(np.sqrt(np.trace(found.covariance[:3, :3]))),
    )


def _mean_distance(first: Floats, second: Floats) -> float:
    return float(np.linalg.norm(first - second, axis=1).mean())


def _chi2(error: Floats, covariance: Floats) -> float:
    return float(error @ np.linalg.solve(covariance, error))


def errors_at(origin: Pose, miss: XyzRpy) -> tuple[float, float]:
    """The meters and radians by which a frame on the part is off, given its object frame's miss."""
    found = from_xyz_rpy(miss) @ origin
    return distance_between(found, origin), angle_between(found, origin)


def severity(trial: Trial, part: Part) -> tuple[bool, bool, float]:
    """A key that ranks wrong poses above misses, and those above the largest errors."""
    miss = trial.outcome.miss if trial.outcome else None
    length, angle = errors_at(part.object_from_reported, miss) if miss else (0.0, 0.0)
    return trial.wrong, not trial.found, length + angle * part.diameter / 2


@dataclass(frozen=True)
class Errors:
    """The errors of the poses that were found. Each pair is the median and the 95th percentile."""

    position: tuple[float, float]  # m
    angle: tuple[float, float]  # rad
    covered: tuple[float, float]  # shares of positions and of angles within their 95% regions
    chi2: tuple[float, float]  # their median squared Mahalanobis distances; 2.4 is honest


def errors_of(trials: Sequence[Trial], origin: Pose) -> Errors | None:
    """At a frame with this pose in the object frame. None if the part was never found."""
    outcomes = [trial.outcome for trial in trials if trial.outcome and trial.found]
    if not outcomes:
        return None
    errors = [errors_at(origin, outcome.miss) for outcome in outcomes]
    chi2 = np.array([outcome.chi2 for outcome in outcomes])
    most = np.quantile(errors, 0.95, axis=0, method="higher")  # of few views, the worst
    position, angle = np.transpose([np.median(errors, axis=0), most])
    pairs = position, angle, np.mean(chi2 < CHI2_95, axis=0), np.median(chi2, axis=0)
    return Errors(*((float(first), float(second)) for first, second in pairs))


def expected_errors(verdict: Verdict, origin: Pose) -> Errors | None:
    """Those to expect in a cell: of the trials in other conditions, but no less than predicted.

    No trial moves the highlights and the shading that place a smooth part. The covariance allows
    for that.
    """
    trials = verdict.elsewhere or verdict.trials
    if (errors := errors_of(trials, origin)) is None:
        return None
    sigma = float(np.median([t.outcome.sigma for t in trials if t.outcome and t.found]))
    usual, most = errors.position
    return replace(errors, position=(max(usual, sigma), max(most, SIGMAS_95 * sigma)))


@dataclass(frozen=True, eq=False)
class Case:
    """A frame, and `camera_from_object` of each instance of one part in it."""

    frame: Frame
    shown: tuple[Pose, ...]
    hidden: tuple[Pose, ...] = ()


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
    candidates = poses[:: len(poses) // MAX_CANDIDATES + 1]
    groups = ([pose for pose in poses if same_pose(pose, other, part)] for other in candidates)
    if len(group := max(groups, key=len, default=[])) < MIN_AGREEING:
        raise InputError(
            f"'{part.name}' was found in the same place in only {len(group)} of the views",
            f"Give {MIN_AGREEING} or more that show the part while it lies still, or say where "
            "it is.",
        )
    first = group[0]
    equals = (nearest_equivalent(pose, first, part) for pose in group)
    steps = [[*(p - first)[:3, 3], *to_rotvec(p[:3, :3] @ first[:3, :3].T)] for p in equals]
    return apply_step(first, np.median(steps, axis=0))
