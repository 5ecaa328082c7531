"""Where a known part lies in new views, by the agreement of its poses in them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.geometry.directions import BEYOND_TAUGHT, angles, thinned
from statrec_ros.geometry.estimates import step_between, stepped
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import UNMOVED, Pose, inverse
from statrec_ros.geometry.symmetry import direction_angles, nearest_equivalent, same_pose
from statrec_ros.points.learning.rounds import NODE_SPACING
from statrec_ros.recognition.detection import Detection
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import Progress, ignore_progress

LEAST_WITNESSES = 3  # views from different directions; two may share a mirror-like mistake
LEAST_SHARE = 0.6  # of the views from taught directions; a look-alike side fits only from some
CLEAR_MAJORITY = 2.0  # times the witnesses of any other pose in the same place
SEARCHED = LocalizerSettings(tracking=False, depth="off")


def register(
    model: ObjectModel, views: Sequence[View], progress: Progress = ignore_progress
) -> Pose | None:
    """`given_from_object`: the model's pose in the frame that the views' poses refer to.

    None if too few of them show a side that it knows, or if they disagree.
    """
    if len(views) < LEAST_WITNESSES:
        return None
    part = replace(model.part, origin=UNMOVED)
    localizer, views = Localizer([replace(model, part=part)], SEARCHED), _spread(views)
    found: list[Detection] = []
    for index, view in enumerate(views):
        progress(index / len(views), "Finding the known sides")
        frame = Frame(view.image, view.camera, target_from_camera=inverse(view.camera_from_object))
        found += [each for each in localizer.localize(frame) if each.score > SEARCHED.min_score]
    groups = [[each for each in found if same_pose(each.pose, one.pose, part)] for one in found]
    witnesses = max(groups, key=len, default=[])
    rivals = [len(group) for one, group in zip(found, groups, strict=True) if one not in witnesses]
    if len(witnesses) < max(LEAST_WITNESSES, CLEAR_MAJORITY * max(rivals, default=0)):
        return None
    pose = _mean(witnesses, part)
    return pose if len(witnesses) >= LEAST_SHARE * _familiar(model, views, pose) else None


def _spread(views: Sequence[View]) -> list[View]:
    axes = np.array([view.camera_from_object[2, :3] for view in views])
    return [views[index] for index in thinned(angles(axes, axes), NODE_SPACING)]


def _mean(witnesses: Sequence[Detection], part: Part) -> Pose:
    """By least squares, each weighted by its precision."""
    first = min(witnesses, key=lambda each: np.linalg.slogdet(each.covariance)[1]).pose
    steps = [step_between(first, nearest_equivalent(w.pose, first, part)) for w in witnesses]
    precisions = np.linalg.inv([each.covariance for each in witnesses])
    pull = np.einsum("nij,nj->i", precisions, steps)
    return stepped(first, np.linalg.solve(precisions.sum(axis=0), pull))


def _familiar(model: ObjectModel, views: Sequence[View], given_from_object: Pose) -> int:
    """How many of the views would look at the part from well within its taught directions."""
    part, taught = model.part, model.points.octaves[0].directions
    seen = [part.direction_to_camera(view.camera_from_object @ given_from_object) for view in views]
    gaps = direction_angles(np.array(seen), taught, part.symmetry).min(axis=1)
    return int(np.sum(gaps < BEYOND_TAUGHT / 2))
