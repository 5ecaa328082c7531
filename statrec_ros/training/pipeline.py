"""From a training set to a model, in one list of named steps."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, to_xyz_rpy
from statrec_ros.model import FoundPlacement, Model
from statrec_ros.model.hand_eye import HandEye
from statrec_ros.tasks import (
    Notify,
    Progress,
    ignore_message,
    ignore_progress,
    split_progress,
    sub_progress,
)
from statrec_ros.training import view_checks
from statrec_ros.training.bounding_box import estimate_box, reframed
from statrec_ros.training.cad import learn_from_drawing
from statrec_ros.training.drawing import Drawing
from statrec_ros.training.images import learn_from_images
from statrec_ros.training.reconstruction import Reconstruction, with_robot_corrected
from statrec_ros.training.reported_frame import with_flat_frame_of, with_frame_of
from statrec_ros.training.sides import join_sides
from statrec_ros.training.support import learn_ranges, learn_support_plane
from statrec_ros.training.training_set import ImageSet, TrainingSet
from statrec_ros.training.validation import validate
from statrec_ros.training.view_checks import CLEARLY_BETTER, other_calibrations


def train(
    data: TrainingSet | ImageSet | Drawing,
    name: str | None = None,
    *,
    earlier: Model | None = None,
    others: Sequence[Model] = (),
    verdict: bool = True,
    progress: Progress = ignore_progress,
    notify: Notify = ignore_message,
) -> Model:
    """Learn a part's model by EM, from posed views, a drawing or plain images.

    Views that miss the box or contradict the others are set aside. If the others show that the
    robot's poses or its hand-eye transform are off, those are corrected.

    Args:
        data: The views, as `read_views` returns them, a drawing, or images without poses.
        name: The class's name. By default, that in `data`.
        earlier: The model that this one replaces. Its reported frame is kept.
        others: The models that this one will be served with. The verdict compares it with them.
        verdict: Whether to test a posed model on held-out views. See `Model.faults`.
        progress: Takes the finished fraction and the step's name.
        notify: Takes each message for the user.

    Raises:
        InputError: If the data cannot give a model. It names the cause and a remedy.
    """
    data = data if name is None else data.renamed(name)
    if isinstance(data, ImageSet):
        return with_flat_frame_of(earlier, learn_from_images(data, progress), data.frames)
    if isinstance(data, Drawing):
        return learn_from_drawing(data, earlier, others, verdict, progress)
    job = Job(replace(data, views=_uniquely_named(data.views)), earlier, others, verdict, notify)
    _run(STEPS, job, progress)
    progress(1.0, "Done")
    return job.model


@dataclass(eq=False)
class Job:
    """What `train` was given, and what its steps have made so far."""

    data: TrainingSet
    earlier: Model | None
    others: Sequence[Model]
    wants_verdict: bool
    notify: Notify
    part: Part = field(init=False)
    given_from_object: Pose = field(init=False)
    views: Sequence[View] = field(init=False)  # those that count so far, in the object frame
    shape: Reconstruction = field(init=False)
    displaced: tuple[str, ...] = ()  # the views that show the part elsewhere than most do
    hand_eye: HandEye | None = None
    model: Model = field(init=False)


class Step(NamedTuple):
    """A step's function, and its cost against the others'."""

    run: Callable[[Job, Progress], None]
    cost: Callable[[Job], float] = lambda _: 1


def _run(steps: Sequence[Step], job: Job, progress: Progress) -> None:
    for step, share in zip(
        steps, split_progress(progress, [s.cost(job) for s in steps]), strict=True
    ):
        step.run(job, share)


def find_box(job: Job, progress: Progress) -> None:
    """Estimate the box and the object frame, as far as they were not given."""
    _measure(job, [view for view in job.data.views if view.name not in job.displaced], progress)


def reconstruct(job: Job, progress: Progress) -> None:
    """Learn the states from the views that show the box, with their poses as they are."""
    progress(0.0, "Finding the part's shape")
    job.views = view_checks.showing_the_box(job.views, job.part)
    job.shape = Reconstruction.of(job.views, job.part, progress)


def correct_robot(job: Job, progress: Progress) -> None:
    """Refine the views' poses by bundle adjustment, if that makes them agree better."""
    job.shape, job.hand_eye = with_robot_corrected(job.shape, progress)


def refine_box(job: Job, progress: Progress) -> None:
    """Shrink an estimated box that the robot's errors had blurred and swollen."""
    if job.data.spec.box or job.shape.views == job.views:
        return
    names, before = {view.name for view in job.views}, job.given_from_object
    _measure(job, reframed(job.shape.views, inverse(before)), sub_progress(progress, 0, 0.5))
    job.shape = Reconstruction.of(job.views, job.part, sub_progress(progress, 0.5, 1))
    job.views = reframed([v for v in job.data.views if v.name in names], job.given_from_object)
    if job.hand_eye:
        job.hand_eye = replace(
            job.hand_eye, given=np.array([v.camera_from_object for v in job.views])
        )


def reject_outliers(job: Job, progress: Progress) -> None:
    """Set aside the views that contradict their neighbors, or refuse if too many do."""
    shape = job.shape
    view_checks.check_states(shape.own)
    inliers = {v.name for v in view_checks.consistent(shape.views, shape.agreement, shape.shifts)}
    view_checks.check_box(shape.states, job.part)
    job.views = [view for view in job.views if view.name in inliers]


FIRST_SIDE = (
    Step(find_box, lambda job: 0 if job.data.spec.box else 1),
    Step(reconstruct),
    Step(correct_robot),
    Step(refine_box, lambda job: 0 if job.data.spec.box else 0.5),
    Step(reject_outliers, lambda _: 0.1),
)


def _run_without_displaced(job: Job, progress: Progress) -> None:
    """Begin again without a few displaced views: the box and the poses were fitted to them too."""
    try:
        _run(FIRST_SIDE, job, progress)
    except view_checks.PartMoved as moved:
        job.displaced += tuple(moved.names)
        if len(job.displaced) > view_checks.MAX_OUTLIERS * len(job.data.views):
            raise
        _run_without_displaced(job, lambda *_: progress(1.0, "Leaving out displaced views"))


def learn_first_side(job: Job, progress: Progress) -> None:
    """Run `FIRST_SIDE` with the calibration that fits the views.

    A wrong lens passes for an error of the hand-eye transform, but the views then agree less well
    than they do with the right one. So others are tried before a correction is believed.
    """
    given, failure, winner = replace(job), None, None
    try:
        _run_without_displaced(job, progress)
        if job.hand_eye and not (job.hand_eye.significant or job.hand_eye.unexplained):
            return
    except InputError as error:
        failure = error
    disagree = bool(failure and failure.remedy == view_checks.CHECK_POSES)
    for other in other_calibrations(given.data.views, disagree):
        trial = replace(given, data=given.data.mapped(other.change))
        with suppress(InputError):
            _run_without_displaced(trial, lambda *_: progress(1.0, "Checking the lens"))
            if failure or trial.shape.repeatability > CLEARLY_BETTER * job.shape.repeatability:
                vars(job).update(vars(trial))
                failure, winner = None, other
    if failure or (winner and not winner.mends):
        raise failure or winner.finding.without_traceback()  # type: ignore[union-attr]
    if winner:
        job.notify(f"{winner.finding.cause}, and were learned so. {winner.finding.remedy}")


def learn_densities(job: Job, progress: Progress) -> None:
    """Learn the point mixture, the appearance density and the range edges from the inliers."""
    if job.data.spec.pose and job.data.views[0].name in job.displaced:
        job.notify(
            "The first views show the part elsewhere than the others, and are left out. If it "
            "moved after its frame was measured, the model's frame is off by as much: teach again."
        )
    names, spec, checked = {view.name for view in job.views}, job.data.spec, job.shape
    shape = checked.settled(
        [v for v in checked.views if v.name in names], sub_progress(progress, 0, 0.2)
    )
    placement = FoundPlacement(
        spec.frame,
        spec.pose or to_xyz_rpy(job.given_from_object),
        not spec.part.size,
        not spec.pose,
    )
    job.model = replace(
        shape.model(sub_progress(progress, 0.2, 0.9)),
        repeatability=checked.repeatability,
        support_plane=learn_support_plane(job.views, shape.own, job.part),
        ranges=learn_ranges(shape.views, shape.own, job.part, sub_progress(progress, 0.9, 1)),
        set_aside=tuple(view.name for view in job.data.views if view.name not in names),
        found_placement=None if spec.box else placement,
        hand_eye=job.hand_eye,
    )
    job.views = list(map(job.model.corrected, job.views))


def add_sides(job: Job, progress: Progress) -> None:
    """Register the later sides' views to the first side's, and learn from all together."""
    if job.data.later_sides:
        job.model, job.views = join_sides(job.model, job.views, job.data.later_sides, progress)


def keep_reported_frame(job: Job, progress: Progress) -> None:
    """Report the frame that the earlier model did, so that the robot's grasps stay right."""
    job.model = with_frame_of(job.earlier, job.model, job.views)


def give_verdict(job: Job, progress: Progress) -> None:
    """Test the model on held-out views, and against the other classes."""
    if job.wants_verdict:
        job.model = replace(job.model, verdict=validate(job.views, job.model, job.others, progress))


STEPS = (
    Step(learn_first_side, lambda job: 1 if job.data.spec.box else 2),
    Step(learn_densities),
    Step(add_sides, lambda job: 1.5 * len(job.data.later_sides)),
    Step(keep_reported_frame, lambda _: 0),
    Step(give_verdict, lambda job: 1.5 * job.wants_verdict),
)


def _uniquely_named(views: Sequence[View]) -> list[View]:
    """The steps change the views' poses, and so know them by their names."""
    named: dict[str, View] = {}
    for index, view in enumerate(views):
        name = view.name or str(index)
        name = f"{name} (view {index})" if name in named else name
        named[name] = replace(view, name=name)
    return list(named.values())


def _measure(job: Job, views: Sequence[View], progress: Progress) -> None:
    spec = job.data.spec
    job.part, job.given_from_object = estimate_box(views, spec.part, bool(spec.pose), progress)
    job.views = views if spec.pose else reframed(views, job.given_from_object)
