"""Refining and verifying flat parts: the edge scorer before a weak-perspective camera.

Flat parts come in numbers and lie on each other, so every distinct candidate is fitted. With four
parameters, true edges are met exactly and false ones are not, so a part may be half occluded. The
weights are the same for every part; `python -m benchmarks.papers.flat_calibration` fits them.
Where the edges leave doubt about a part with a plain face, its gray values decide.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import mul

import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.part import (
    CONTINUOUS,
    direction_to_camera,
    same_orientation,
    same_position,
)
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, rigid
from statrec_ros.geometry.silhouette import EMPTY_SILHOUETTE, Silhouette, render_silhouette
from statrec_ros.geometry.vectors import transform_point
from statrec_ros.geometry.virtual_camera import (
    OverheadCamera,
    pose_from_similarity,
    project_to_depth,
    similarity_from_pose,
)
from statrec_ros.jit.fast_math import logistic
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.detection import ImagePose
from statrec_ros.localization.edge_fit import EdgeFit, EdgeHypothesis, occupied_by
from statrec_ros.localization.edge_scorer import SIMILAR_SIZE, EdgeScorer
from statrec_ros.localization.face_profiles import Placement
from statrec_ros.localization.flat_face import FaceFit
from statrec_ros.localization.hypothesis import (
    MIN_REPORTED,
    Candidate,
    Hypothesis,
    SoFar,
    non_maximum_suppression,
)
from statrec_ros.localization.spaces import gap_in_image
from statrec_ros.model import MAX_RESTING_TILT
from statrec_ros.point_mixture.coarse_refinement import (
    AXIS_SCHEDULE,
    RETRY_SCHEDULE,
    TRACK_SCHEDULE,
)
from statrec_ros.point_mixture.pose_refinement import select_octaves
from statrec_ros.point_mixture.template_search import ROLLS
from statrec_ros.tasks import locked_cached_property, run_and_flatten

WEIGHTS = {
    "constant": -22.8,
    "lines": 2.3,
    "completeness": 14.0,
    "coverage": -12.6,
    "openness": -1.7,
    "residual": -3.6,
    "interior outliers": -0.3,
    "constraint": 1.2,
}
# Box diagonals of unexplained contours and missing edges. Light and shadow give nineteen of twenty
# true parts less than the first, which is odds of 99 to 1; one hole that differs gives more.
TOLERATED, EVEN_ODDS = 0.135, 0.33
USUALLY_MISSING = 0.35  # of the inner edges are creases that another light hides; a slot adds more
OCCLUDED = (0.7, 0.85)  # coverages of a part that is surely occluded, and of one that is not
OCCLUDER_BLAMED = 0.9  # the chance that an occluded part owes its odd contours to the occluder
SCALE_SLACK = 1.03  # by which a fit may leave the searched scales
MAX_MISSES = (
    4  # fits in a row that find nothing, after which a class's worse candidates are dropped
)
MIN_REFIT_ODDS = -10.0  # log odds; a leaning part fits the overhead view poorly
BY_FACE = "face"  # the proposer whose candidates suit the gray values, if not the edges
# Log odds. The face's gray values do not tell an untaught lookalike, so they make no part pickable.
MAX_FACE_ODDS = math.log(9)
_ROLLS = np.array([from_rpy((0, 0, 0), 0, 0, 2 * np.pi * roll / ROLLS) for roll in range(ROLLS)])


class FlatScorer(EdgeScorer):
    """Scores flat parts in the image plane."""

    def fit(
        self, known: KnownClass, start: Pose, proposer: str, occupied: Silhouette = EMPTY_SILHOUETTE
    ) -> EdgeHypothesis:
        """Fit the edges. A plain face's gray values add support, and may overrule weak edges."""
        found = super().fit(known, start, proposer, occupied)
        if not (known.face and (proposer == BY_FACE or self.may_be_rival(found))):
            return found
        if (odds := found.log_odds - known.log_prior) < MAX_FACE_ODDS:
            pose, seen = self.fit_face(known, start if proposer == BY_FACE else found.pose)
            if seen.log_odds > odds:
                return self._by_face(found, pose, seen)
        found.face_support = self.fit_face(known, found.pose, refine=False)[1].support
        found.support += found.face_support
        return found

    def fit_face(
        self, known: KnownClass, pose: Pose, *, refine: bool = True
    ) -> tuple[Pose, FaceFit]:
        """Return the pose that suits the gray values of a class with a face, and their evidence."""
        face, level = known.face, select_octaves(self.edges.full, known.octaves, pose)[0]
        assert face
        placement = Placement.of(pose, known.model, level.camera)
        if refine:
            placement = face.refined(level.image, placement)
            pose = placement.pose(known.model, level.camera)
        fit = face.measure(level.image, placement)
        return pose, fit._replace(explained=level.downscale * fit.explained)

    def scored(self, known: KnownClass, proposer: str, fit: EdgeFit) -> EdgeHypothesis:
        odds, edges = (
            sum(map(mul, WEIGHTS.values(), self.terms(known, fit))),
            fit.evidence.statistics,
        )
        support = fit.support + min(odds, 0.0)  # or else long lines of clutter take a part's edges
        oddity = edges.unexplained_contours + edges.missing_contours
        oddity += max(edges.missing_share - USUALLY_MISSING, 0)
        genuine = logistic(math.log(99) * (EVEN_ODDS - oddity) / (EVEN_ODDS - TOLERATED))
        genuine += (1 - genuine) * float(np.interp(edges.coverage, OCCLUDED, (OCCLUDER_BLAMED, 0)))
        prior = known.log_prior
        return Hypothesis(known, proposer, fit.pose, fit, odds + prior, support + prior, genuine)

    @staticmethod
    def terms(known: KnownClass, fit: EdgeFit) -> tuple[float, ...]:
        """Return what `WEIGHTS` multiply. For as many lines, a part has less coverage."""
        statistics, part = fit.evidence.statistics, known.part
        sine = math.hypot(*direction_to_camera(fit.pose, part.center)[:2])
        wall = (
            part.size[2] * sine * fit.level.camera.fx / fit.pose[2, 3]
        )  # px; edges lie anywhere on it
        return (
            1.0,
            math.log(statistics.lines + 1),
            statistics.completeness,
            statistics.coverage,
            math.log(1.02 - statistics.closure),
            math.log(statistics.residual / (1 + wall**2) + 0.02),
            math.log(statistics.interior_outliers + 0.03),
            math.log(_weakest_constraint(known, fit) + 1),
        )

    def verify(
        self, groups: Sequence[Sequence[Candidate]], proposer: str, so_far: SoFar
    ) -> list[EdgeHypothesis]:
        return run_and_flatten(
            self.run_all, [partial(self._fit_new, g, proposer, so_far.standing) for g in groups]
        )

    def follow(self, prediction: Candidate) -> list[EdgeHypothesis]:
        starts = self.prune(prediction.known, prediction.pose[None], TRACK_SCHEDULE)
        return self._fit_new(starts[:1], "tracking", ())

    def alternatives(
        self, best: EdgeHypothesis, known: KnownClass, standing: Sequence[EdgeHypothesis]
    ) -> Callable[[], list[EdgeHypothesis]] | None:
        """Return a task that tries a class of the decision's size at every roll in its place."""
        if abs(math.log(best.known.part.diameter / known.part.diameter)) > 2 * SIMILAR_SIZE:
            return None
        to_pivot, from_pivot = (rigid(np.eye(3), each.pivot) for each in (best.known, known))
        poses = best.pose @ to_pivot @ _ROLLS @ inverse(from_pivot)
        return lambda: self._fit_new(
            self.prune(known, poses, AXIS_SCHEDULE), best.proposer, standing
        )

    def lead(self, best: EdgeHypothesis, rival: EdgeHypothesis) -> float:
        return best.support - rival.support  # a flat part's edges are the same in any light

    def edge_support(self, hypothesis: EdgeHypothesis) -> float:
        return hypothesis.support - hypothesis.face_support

    def suppress_duplicates(self, hypotheses: list[EdgeHypothesis]) -> list[EdgeHypothesis]:
        ranked = sorted(hypotheses, key=lambda each: -each.support)
        return non_maximum_suppression(ranked, lambda a, b: _is_alike(a.known, a.pose, b))

    def finish(self, hypotheses: list[EdgeHypothesis]) -> list[EdgeHypothesis]:
        """Score each part again, with the edges excused that the others may occlude."""
        scored, groups = list[EdgeHypothesis](), self.conflict_groups(hypotheses)
        found = [group[0] for group in groups if group[0].log_odds > MIN_REPORTED]
        for best, *rivals in groups:
            if others := [each for each in found if each is not best and _may_overlap(best, each)]:
                best = self.fit(best.known, best.pose, best.proposer, occupied_by(others))
            scored += [best, *rivals]
        return scored

    def image_pose(
        self, hypothesis: EdgeHypothesis, pose: Pose
    ) -> tuple[tuple[float, float], ImagePose]:
        model = hypothesis.known.model
        seen = similarity_from_pose(pose, model.reference, self.frame.camera)
        reach = np.abs(model.hull - model.reference).max(axis=0)
        width, height, _ = (2 * seen.magnification * reach).tolist()
        scale = seen.magnification * model.resolution
        return seen.pixel, ImagePose(seen.angle, scale, None, (width, height))

    def _by_face(self, found: EdgeHypothesis, pose: Pose, seen: FaceFit) -> EdgeHypothesis:
        """The hypothesis at its face's pose and odds. Its covariance stays that of the edges."""
        known, box, camera = found.known, found.fit.mixture.box, self.edges.camera.intrinsics
        evidence = found.fit.evidence._replace(
            silhouette=render_silhouette(known.hull, box.center, 2 * box.radius, pose, camera),
            explained=np.vstack([found.fit.evidence.explained, seen.explained]),
        )
        fit, odds = (
            replace(found.fit, pose=pose, evidence=evidence),
            min(seen.log_odds, MAX_FACE_ODDS),
        )
        support = fit.support + min(odds, 0.0) + seen.support + known.log_prior
        found = replace(found, pose=pose, fit=fit, log_odds=odds + known.log_prior)
        return replace(found, support=support, face_support=seen.support)

    def _fit_new(
        self, group: Sequence[Candidate], proposer: str, standing: Sequence[EdgeHypothesis]
    ) -> list[EdgeHypothesis]:
        """Fit candidates that come best first, except those that are `standing` already."""
        if proposer == BY_FACE:  # a rough fit to the edges must not keep the face's out
            standing = [each for each in standing if each.log_odds >= MAX_FACE_ODDS]
        hypotheses, misses = list[EdgeHypothesis](), 0
        for each in group:
            if any(_is_alike(each.known, each.pose, other) for other in (*standing, *hypotheses)):
                continue
            new, (near, far) = self.fit(each.known, each.pose, proposer), each.known.distances
            if near / SCALE_SLACK < new.pose[2, 3] < far * SCALE_SLACK:
                hypotheses.append(new)
            misses = 0 if new.log_odds > 0 else misses + 1
            if misses == MAX_MISSES:
                break
        return hypotheses


class PlaneScorer(FlatScorer):
    """Scores flat parts in the overhead view of a table, and then refits them in the real image.

    There they have all six parameters, so a part that leans or lies on another is reported as it
    is.
    """

    @locked_cached_property
    def _real(self) -> FlatScorer:
        classes = [known.free_to_tilt for known in self.classes]
        return FlatScorer(self.features.frame, self.features, classes, self.run_all)

    def follow(self, prediction: Candidate) -> list[EdgeHypothesis]:
        return []

    def pixels_of(self, hypothesis: EdgeHypothesis) -> tuple[Image, Camera] | None:
        return None

    def footprint(self, hypothesis: EdgeHypothesis) -> Floats:
        return self._real.footprint(hypothesis)

    def finish(self, hypotheses: list[EdgeHypothesis]) -> list[EdgeHypothesis]:
        frame = self.features.frame
        assert frame.camera_from_plane is not None
        overhead = OverheadCamera.of(frame.camera, frame.camera_from_plane)
        assert overhead
        refit = partial(self._refit, overhead, frame.camera_from_plane[:3, 2])
        level = (each for each in super().finish(hypotheses) if each.log_odds > MIN_REFIT_ODDS)
        return run_and_flatten(self.run_all, [partial(refit, each) for each in level])

    def _refit(
        self, overhead: OverheadCamera, up: Floats, level: EdgeHypothesis
    ) -> list[EdgeHypothesis]:
        """From the level pose. If the part leans, also from variants and from its mirror image."""
        known, face = level.known.free_to_tilt, level.known.model.face_center
        seen = similarity_from_pose(level.pose, face, self.frame.camera)
        fit = partial(self._real.fit, known, proposer=level.proposer)
        fits = [
            fit(
                rigid(overhead.real_from_overhead)
                @ pose_from_similarity(seen, face, overhead.camera)
            )
        ]
        # The overhead view has allowed for occlusion, and has no walls to roughen the fit.
        fits[0].log_odds = max(fits[0].log_odds, level.log_odds)
        if fits[0].pose[:3, 2] @ up < np.cos(MAX_RESTING_TILT):
            fits += [
                fit(each.pose)
                for each in self._real.prune(known, fits[0].pose[None], RETRY_SCHEDULE)
            ]
            fits.append(fit(max(fits, key=lambda each: each.support).fit.evidence.twin))
        return fits


def _weakest_constraint(known: KnownClass, fit: EdgeFit) -> float:
    """The information on the motion that the inliers constrain least, for each px of the rim.

    An arc or a pair of parallel lines lets a pose slide, and is one coincidence however long.
    """
    part, pose = known.part, fit.pose
    (x, y, z), radius, motions = (
        transform_point(pose, part.center),
        part.diameter / 2,
        np.zeros((4, 6)),
    )
    motions[:3, :3] = *pose[:3, :2].T, (x / radius, y / radius, z / radius)
    motions[3, 3:] = pose[:3, 2] / radius
    motions = motions[: 3 if part.symmetry == CONTINUOUS else 4] * z / fit.level.camera.fx
    return max(float(np.linalg.eigvalsh(motions @ fit.information @ motions.T)[0]), 0.0)


def _is_alike(known: KnownClass, pose: Pose, other: EdgeHypothesis) -> bool:
    """Whether two poses are the same to a gripper, whatever their scales."""
    if other.known is not known:
        return False
    part = known.part
    first, second = (
        project_to_depth(transform_point(p, part.center), pose[2, 3]) for p in (pose, other.pose)
    )
    return same_position(first, second, part.diameter) and same_orientation(
        pose, other.pose, part.packed_symmetry
    )


def _may_overlap(first: EdgeHypothesis, second: EdgeHypothesis) -> bool:
    return gap_in_image(first.known.part, first.pose, second.pose, second.known.part) < 1
