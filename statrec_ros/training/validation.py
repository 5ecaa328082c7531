"""Validation: learn the densities without some of the views, and search those."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import pairwise_angles
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import CONTINUOUS, Part, same_pose
from statrec_ros.geometry.poses import from_xyz_rpy, to_xyz_rpy, transform
from statrec_ros.geometry.virtual_camera import centered_view
from statrec_ros.localization.detection import Detection
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.model.verdict import Confusion, Example, Trial, Verdict
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import Progress, ignore_progress, sub_progress
from statrec_ros.training import view_checks
from statrec_ros.training.conditions import in_other_conditions
from statrec_ros.training.evaluation import frame_of, is_on_part, severity, trial_of
from statrec_ros.training.reconstruction import refitted
from statrec_ros.training.symmetry import Symmetries

HELD_SHARE = 0.2  # of the views; without more, the second model would be plainly the worse one
MIN_HELD, MAX_HELD = 3, 24  # fewer say nothing, and more hardly sharpen a median
EXAMPLES = 6

MAX_DIAMETER = 256  # px of the box's diagonal; a larger part is shrunk
SIDE = 1.4  # box diagonals; the search wants some background
QUALITY = 90  # JPEG's; below it, blocks begin to show as edges

UNTRACKED = LocalizerSettings(tracking=False, depth="off")

MAX_ADVISED_ORDER = 12  # any pose is the same to a gripper as one of a higher order's


def validate(
    views: Sequence[View],
    model: Model,
    others: Sequence[Model] = (),
    progress: Progress = ignore_progress,
) -> Verdict:
    """Return the verdict on a model that has learned from these corrected views.

    `others` are the models that it will be served with.
    """
    part = model.part
    named = [replace(view, name=view.name or str(index)) for index, view in enumerate(views)]
    usable = [view for view in named if view.name not in model.set_aside]
    chosen = held_out(usable, part)
    rest = [view for view in usable if view not in chosen]
    # The table, like the depth, would give away half of the pose.
    held = [replace(view, camera_from_plane=None) for view in chosen]

    def checking(fraction: float, _: str) -> None:
        progress(0.7 * fraction, "Checking the model")

    try:
        rest = view_checks.showing_the_box(rest, part)
        known = Symmetries(part, model.near_symmetries, model.reflections)
        holdout, not_held_out = refitted(model, rest, model.octaves[0].means, checking, known), ""
    except InputError as error:
        holdout, not_held_out = model, error.cause
    verdict = verdict_on(held, holdout, model, others, sub_progress(progress, 0.7, 1))
    return replace(verdict, not_held_out=not_held_out)


def verdict_on(
    held: Sequence[View], holdout: Model, model: Model, others: Sequence[Model], progress: Progress
) -> Verdict:
    """Return the verdict on `model`, by views from which `holdout` has not learned."""
    part, localizer = model.part, Localizer([holdout], UNTRACKED)
    trials = {view: trial_of(view, localizer.localize(frame_of(view)), holdout) for view in held}
    failed = Verdict(tuple(trials.values())).finds_few  # and more misses would only take time
    elsewhere = () if failed else trials_elsewhere(held, holdout, sub_progress(progress, 0.2, 0.7))
    rivals = [other for other in others if other.is_posed and other.name != part.name]
    return Verdict(
        trials=tuple(trials.values()),
        examples=_examples(trials, part),
        compared_with=tuple(other.part.name for other in rivals),
        confusions=_confusions(held, holdout, model, rivals, sub_progress(progress, 0.7, 1.0)),
        asymmetry=model.asymmetry,
        elsewhere=elsewhere,
    )


def trials_elsewhere(views: Sequence[View], model: Model, progress: Progress) -> tuple[Trial, ...]:
    """Search each view in other light, once on a plain table and once on a cluttered one.

    The appearance search can take seconds, so it gets only the misses that would fail the model.
    """
    rng, trials = np.random.default_rng(0), {}
    localizer = Localizer([model], replace(UNTRACKED, method="points"))
    for index, (view, cluttered) in enumerate(product(views, (False, True))):
        progress(index / (2 * len(views)), "Checking in other light")
        changed = in_other_conditions(view, model.part, model.surface, cluttered, rng)
        trials[changed] = trial_of(changed, localizer.localize(frame_of(changed)), model)
    for view in [view for view, trial in trials.items() if trial.outcome is None]:
        if not Verdict((), elsewhere=tuple(trials.values())).finds_few_elsewhere:
            break
        found = Localizer([model], UNTRACKED).localize(frame_of(view))
        trials[view] = trial_of(view, found, model)
    return tuple(trials.values())


def held_out(views: Sequence[View], part: Part) -> list[View]:
    """The middle view of each of some patches of directions, so that its neighbors stay."""
    if len(views) <= MIN_HELD:
        return list(views)
    count = int(np.clip(round(HELD_SHARE * len(views)), MIN_HELD, MAX_HELD))
    directions = np.array([part.direction_to_camera(view.camera_from_object) for view in views])
    separations = pairwise_angles(directions, directions)
    central = int(separations.sum(axis=0).argmin())
    patches = separations[far_apart(separations, count, central)].argmin(axis=0)
    members = (np.flatnonzero(patches == patch) for patch in np.unique(patches))
    return [views[some[separations[np.ix_(some, some)].sum(axis=0).argmin()]] for some in members]


def far_apart(separations: Floats, count: int, first: int) -> list[int]:
    """The `first` item, then each time the one that is farthest from those taken."""
    taken = [first]
    while len(taken) < count:
        taken.append(int(separations[taken].min(axis=0).argmax()))
    return taken


def _examples(trials: dict[View, Trial], part: Part) -> tuple[Example, ...]:
    """Of the worst views, since those explain a verdict."""
    worst = sorted(trials, key=lambda view: severity(trials[view], part), reverse=True)
    return tuple(example_of(view, trials[view], part) for view in worst[:EXAMPLES])


def _confusions(
    held: Sequence[View], holdout: Model, model: Model, others: Sequence[Model],
    progress: Progress,
) -> tuple[Confusion, ...]:  # fmt: skip
    """Each other model on the held-out views, and this one on the examples that the other keeps."""
    found = []
    for index, other in enumerate(others):
        progress(index / len(others), "Comparing with others")
        found.append(confusion_of(held, holdout, other))
        if other.verdict and (examples := views_of(other.verdict.examples)):
            found.append(confusion_of(list(examples.values()), other, model))
    return tuple(filter(None, found))


def example_of(view: View, trial: Trial, part: Part) -> Example:
    """The view's part, in the middle of a small picture."""
    distance = float(np.linalg.norm(transform(view.camera_from_object, np.array(part.center))))
    diameter = min(view.camera.fx * part.diameter / distance, MAX_DIAMETER)
    cut = centered_view(view, part, diameter, round(SIDE * diameter))
    jpeg = cv2.imencode(".jpg", cut.image, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1]
    return Example(trial, jpeg.ravel(), cut.camera, to_xyz_rpy(cut.camera_from_object))


def views_of(examples: tuple[Example, ...]) -> dict[Example, View]:
    """The examples' pictures, except for any that is damaged."""
    views = {}
    for example in examples:
        camera, jpeg = example.camera, example.jpeg.astype(np.uint8).ravel()
        image = cv2.imdecode(jpeg, cv2.IMREAD_ANYCOLOR) if jpeg.size else None
        if image is not None and image.shape[:2] == (camera.height, camera.width):
            pose = from_xyz_rpy(example.camera_from_object)
            views[example] = View(image, camera, pose, example.trial.view)
    return views


def confusion_of(views: Sequence[View], shown: Model, other: Model) -> Confusion | None:
    """What `other` makes of views of the part `shown`. None if it accepts none of them."""
    claims = _best_on_part(views, shown, [other])
    claimed = [view for view, found in zip(views, claims, strict=True) if found]
    if not claimed:
        return None
    decisions = _best_on_part(claimed, shown, [shown, other])
    names = shown.part.name, other.part.name
    doubtful = mistaken = 0
    for found in filter(None, decisions):
        sure = found.score >= UNTRACKED.min_score
        doubtful += not sure and names[1] in [found.label, *(r.label for r in found.rivals)]
        mistaken += sure and found.label == names[1]
    return Confusion(*names, len(views), len(claimed), doubtful, mistaken)


def _best_on_part(
    views: Sequence[View], shown: Model, models: Sequence[Model]
) -> Iterator[Detection | None]:
    localizer = Localizer(models, UNTRACKED)
    parts = {model.part.name: model.part for model in models}
    for view in views:
        found = localizer.localize(frame_of(view))
        yield next((f for f in found if is_on_part(f, parts[f.label], view, shown.part)), None)


def overlooked_symmetry(trials: Sequence[Trial], part: Part) -> int | None:
    """The least order about z with which all the wrong poses would be right, if there is one."""
    misses = [from_xyz_rpy(trial.outcome.miss) for trial in trials if trial.outcome and trial.wrong]
    if part.symmetry != 1 or any(same_pose(miss, np.eye(4), part) for miss in misses):
        return None
    for order in (*range(2, MAX_ADVISED_ORDER + 1), CONTINUOUS) if misses else ():
        if all(same_pose(miss, np.eye(4), replace(part, symmetry=order)) for miss in misses):
            return order
    return None
