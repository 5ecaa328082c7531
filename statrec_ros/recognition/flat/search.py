"""The search for flat parts: the stages of the 3-D search, with one aspect and a far camera.

Flat parts come in numbers and lie on each other, so every distinct proposal is fitted, and a part
may be half hidden.
"""

import math
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from statrec_ros.arrays import Image
from statrec_ros.geometry.afar import FOCAL, seen_from_afar, similarity_of
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, rigid
from statrec_ros.geometry.silhouette import NOWHERE, Silhouette
from statrec_ros.geometry.symmetry import is_near, is_turned_alike, same_pose
from statrec_ros.geometry.vectors import moved
from statrec_ros.points.search.aspects import Placements
from statrec_ros.points.search.joint import ROLLS
from statrec_ros.points.search.winnowing import ALL_FLAT, FROM_AXES, winnow
from statrec_ros.recognition.decision.hypothesis import Hypothesis, taken_by
from statrec_ros.recognition.decision.identification import (
    REPORTED,
    Instance,
    distinct_ones,
    identify,
    rivalries,
    settled,
)
from statrec_ros.recognition.flat.model import FlatModel
from statrec_ros.recognition.flat.verification import FlatHypothesis
from statrec_ros.recognition.known import KnownClass, known_class
from statrec_ros.recognition.search.axis_stage import AxisStage
from statrec_ros.recognition.search.contenders import LIKE_SIZE
from statrec_ros.recognition.search.finalists import Finalist, finalists
from statrec_ros.recognition.search.joint_stage import JointStage, best_poses
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.recognition.search.rounds import search_in_rounds
from statrec_ros.recognition.warm_up import sketched
from statrec_ros.tasks import RunAll, gathered, run_serially

QUALIFIERS = 1000  # placements over all scales
SCALE_SLACK = 1.03  # by which a fit may leave the searched scales
PATIENCE = 4  # fits in a row that find nothing, after which a class's worse proposals are dropped


def at_scales(
    model: FlatModel, scales: tuple[float, float], log_prior: float = 0.0, taught: float = 0.0
) -> KnownClass:
    """The class, for a search from the least scale to the largest.

    Scale 1 is at the distance `taught`, or else at the size in the first taught image.
    """
    taught = taught or FOCAL * model.resolution
    return known_class(model, (taught / scales[1], taught / scales[0]), taught, log_prior)


def grey_picture(image: Image, camera: Camera, classes: Sequence[KnownClass]) -> Picture:
    """Flat parts are taught in grey, so they are searched for in grey."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image
    return Picture(Frame(grey, camera), classes, None)


def search_flat(
    picture: Picture, run_all: RunAll, tracked: Sequence[Instance] = ()
) -> list[Hypothesis]:
    """Hypotheses for all classes, no two alike. What is `tracked` competes with the outcome."""
    found = search_in_rounds(partial(_search_round, picture, run_all))
    hypotheses = distinct(found + [h for instance in tracked for h in instance.hypotheses])
    tasks = [
        partial(_challengers, instance.best, known, picture, hypotheses)
        for instance in identify(hypotheses)
        for known in picture.levels
    ]
    return behind_each_other(distinct(hypotheses + gathered(run_all, tasks)), picture)


def _search_round(
    picture: Picture, run_all: RunAll, earlier: Sequence[Hypothesis]
) -> list[Hypothesis]:
    """Run both stages on what the `earlier` rounds' parts leave unexplained."""
    groups = AxisStage(picture, run_all).proposals(taken_by(earlier))
    tasks = [partial(fitted, group[:1], picture, "axes", earlier) for group in groups]
    hypotheses = distinct(gathered(run_all, tasks))
    taken = taken_by([*earlier, *settled(identify(hypotheses))])
    placed, standing = JointStage(picture, run_all).placed(taken), [*earlier, *hypotheses]
    tasks = [partial(_fitted_jointly, *each, picture, standing) for each in placed.items()]
    return distinct(hypotheses + gathered(run_all, tasks))


def fitted(
    proposals: Sequence[Finalist], picture: Picture, search: str, known: Sequence[Hypothesis] = ()
) -> list[Hypothesis]:
    """Fit proposals that come best first, but for those that are `known` already."""
    hypotheses, misses = list[Hypothesis](), 0
    for each in proposals:
        if any(_alike(each.known, each.pose, other) for other in (*known, *hypotheses)):
            continue
        new = FlatHypothesis.fitted(each.known, picture, each.pose, search, NOWHERE)
        near, far = each.known.distances
        if near / SCALE_SLACK < new.fit.pose[2, 3] < far * SCALE_SLACK:
            hypotheses.append(new)
        misses = 0 if new.log_odds > 0 else misses + 1
        if misses == PATIENCE:
            break
    return hypotheses


def distinct(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """The best of each set of alike ones."""
    ranked = sorted(hypotheses, key=lambda h: -h.support)
    return distinct_ones(ranked, lambda each, better: _alike(each.known, each.fit.pose, better))


def behind_each_other(hypotheses: Sequence[Hypothesis], picture: Picture) -> list[Hypothesis]:
    """Judge the parts in doubt again, with the edges excused that the others may hide."""
    judged, groups = list[Hypothesis](), rivalries(hypotheses)
    found = [group[0] for group in groups if group[0].log_odds > REPORTED]
    for best, *rivals in groups:
        others = [other for other in found if other is not best and _may_overlap(best, other)]
        judged += [_again(best, picture, taken_by(others)) if others else best, *rivals]
    return judged


def _again(hypothesis: Hypothesis, picture: Picture, taken: Silhouette) -> Hypothesis:
    pose = hypothesis.fit.pose
    return FlatHypothesis.fitted(hypothesis.known, picture, pose, hypothesis.search, taken)


def _fitted_jointly(
    known: KnownClass,
    placed: Sequence[Placements],
    picture: Picture,
    standing: Sequence[Hypothesis],
) -> list[Hypothesis]:
    poses = best_poses(known, placed, QUALIFIERS)
    field = winnow(picture.search_level(known), known.aspects.sketches, poses, ALL_FLAT, known.bar)
    proposals = [Finalist(known, *each) for each in zip(*field, strict=True)]
    return fitted(proposals, picture, "joint", standing)


def _challengers(
    leader: Hypothesis, known: KnownClass, picture: Picture, standing: Sequence[Hypothesis]
) -> list[Hypothesis]:
    """A class of the leader's size at every roll in its place: no near twin may go unproposed."""
    size = leader.known.part.diameter / known.part.diameter
    if abs(math.log(size)) > 2 * LIKE_SIZE:
        return []
    to_pivot, from_pivot = (rigid(np.eye(3), k.flat.pivot) for k in (leader.known, known))
    poses = leader.fit.pose @ to_pivot @ _ROLLS @ inverse(from_pivot)
    return fitted(finalists(known, picture, poses, FROM_AXES), picture, leader.search, standing)


_ROLLS = np.array([from_rpy((0, 0, 0), 0, 0, 2 * np.pi * roll / ROLLS) for roll in range(ROLLS)])


def _alike(known: KnownClass, pose: Pose, other: Hypothesis) -> bool:
    """Whether two poses are the same to a gripper, whatever their scales."""
    if other.known is not known:
        return False
    part = known.part
    first, second = (
        seen_from_afar(moved(each, part.centre), pose[2, 3]) for each in (pose, other.fit.pose)
    )
    return is_near(first, second, part.diameter) and is_turned_alike(
        pose, other.fit.pose, part.symmetry
    )


def gap_in_image(part: Part, first: Pose, second: Pose, other: Part | None = None) -> float:
    """Of the boxes' centres, in the mean of their diagonals. The second may be an `other` part."""
    spots, sizes = [], []
    for each, pose in ((part, first), (other or part, second)):
        x, y, z = moved(pose, each.centre)
        spots.append(complex(x, y) / z)
        sizes.append(each.diameter / z)
    return 2 * abs(spots[0] - spots[1]) / sum(sizes)


def _may_overlap(first: Hypothesis, second: Hypothesis) -> bool:
    return gap_in_image(first.known.part, first.fit.pose, second.fit.pose, second.known.part) < 1


def warm_up(known: KnownClass) -> tuple[Frame, Hypothesis]:
    """Compile or load the search's kernels. Gives a sketch of the part, and the fit to that."""
    frame, pose = sketched(known)
    picture = grey_picture(frame.image, frame.camera, [known])
    found = FlatHypothesis.fitted(known, picture, pose, "axes", NOWHERE)
    AxisStage(picture, run_serially).proposals(NOWHERE, any_size=True)
    for placed in JointStage(picture, run_serially).placed(NOWHERE).values():
        _fitted_jointly(known, placed, picture, [found])
    _challengers(found, known, picture, [found])
    behind_each_other([found, found], picture)
    _alike(known, pose, found)
    taken_by([found])
    similarity_of(pose, known.flat.reference, frame.camera)
    same_pose(pose, pose, known.part)
    return frame, found
