"""A model's examination: train once more without some views, and search those."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import angles
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.recognition.examination.asymmetry import asymmetry
from statrec_ros.recognition.examination.confusion import UNTRACKED, confusion_of
from statrec_ros.recognition.examination.examples import example_of, views_of
from statrec_ros.recognition.examination.scoring import badness, frame_of, trial_of
from statrec_ros.recognition.examination.verdict import Confusion, Example, Trial, Verdict
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.training import train
from statrec_ros.tasks import Progress, ignore_progress, part_of

Fit = Callable[[Sequence[View], Progress], ObjectModel]

HELD_SHARE = 0.2  # of the views; without more, the second model would be plainly the worse one
LEAST_HELD, MOST_HELD = 3, 24  # fewer say nothing, and more hardly sharpen a median
EXAMPLES = 6


def examine(
    views: Sequence[View],
    model: ObjectModel,
    others: Sequence[ObjectModel] = (),
    progress: Progress = ignore_progress,
    fit: Fit | None = None,
) -> Verdict:
    """The verdict on a model that has learned from these views, and perhaps from earlier ones.

    `fit` makes such a model from some of the views; the default is `train`. `others` are the
    models that it will be served with.
    """
    part = model.part
    named = [replace(view, name=view.name or str(index)) for index, view in enumerate(views)]
    usable = [view for view in named if view.name not in model.set_aside]
    chosen = held_out(usable, part)
    rest = [view for view in usable if view not in chosen]
    held = [_as_truth(view, model) for view in chosen]

    def checking(fraction: float, _: str) -> None:
        progress(0.85 * fraction, "Checking the model")

    try:
        pupil, not_held_out = fit(rest, checking) if fit else train(rest, part, checking), ""
    except InputError as error:
        pupil, not_held_out = model, error.cause
    pupil = replace(pupil, part=part)  # with the symmetry and the frame that will be served
    localizer = Localizer([pupil], UNTRACKED)
    trials = {view: trial_of(view, localizer.localize(frame_of(view)), pupil) for view in held}
    rivals = [other for other in others if other.part.name != part.name]
    return Verdict(
        trials=tuple(trials.values()),
        examples=_examples(trials, part),
        compared_with=tuple(other.part.name for other in rivals),
        confusions=_confusions(held, pupil, model, rivals, part_of(progress, 0.9, 1.0)),
        not_held_out=not_held_out,
        asymmetry=asymmetry(model),
    )


def held_out(views: Sequence[View], part: Part) -> list[View]:
    """The middle view of each of some patches of directions, so that its neighbours stay."""
    if len(views) <= LEAST_HELD:
        return list(views)
    count = int(np.clip(round(HELD_SHARE * len(views)), LEAST_HELD, MOST_HELD))
    directions = np.array([part.direction_to_camera(view.camera_from_object) for view in views])
    separations = angles(directions, directions)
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


def _as_truth(view: View, model: ObjectModel) -> View:
    """With the robot's error corrected. The table would give away half of the pose, so it goes."""
    return replace(model.corrected(view), camera_from_plane=None, depth=None)


def _examples(trials: dict[View, Trial], part: Part) -> tuple[Example, ...]:
    """Of the worst views, since those explain a verdict."""
    worst = sorted(trials, key=lambda view: badness(trials[view], part), reverse=True)
    return tuple(example_of(view, trials[view], part) for view in worst[:EXAMPLES])


def _confusions(
    held: Sequence[View], pupil: ObjectModel, model: ObjectModel, others: Sequence[ObjectModel],
    progress: Progress,
) -> tuple[Confusion, ...]:  # fmt: skip
    """Each other model on the held-out views, and this one on the examples that the other keeps."""
    found = []
    for index, other in enumerate(others):
        progress(index / len(others), "Comparing with others")
        found.append(confusion_of(held, pupil, other))
        if other.verdict and (examples := views_of(other.verdict.examples)):
            found.append(confusion_of(list(examples.values()), other, model))
    return tuple(filter(None, found))
