"""One pose of a 3-D part under its point mixture: coarse refinement, the exact fit, its odds."""

import math

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.pyramid import NO_COLORS, PyramidLevel
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.silhouette import EMPTY_SILHOUETTE, Silhouette, render_silhouette
from statrec_ros.jit.fast_math import logistic
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import (
    EdgeFit,
    EdgeHypothesis,
    Evidence,
    RefinedPose,
    color_penalty,
    gather_evidence,
    pieces_per_feature,
    scene_without,
)
from statrec_ros.localization.frame_features import EdgeFeatures
from statrec_ros.localization.hypothesis import (
    Candidate,
    Hypothesis,
    Scorer,
)
from statrec_ros.localization.mismatches import Surroundings
from statrec_ros.localization.unknown_finish import with_unknown_finish
from statrec_ros.localization.verifier import Judgment, judge
from statrec_ros.point_mixture.coarse_refinement import (
    RankedPoses,
    Schedule,
    refine_and_prune,
)
from statrec_ros.point_mixture.pose_refinement import NOTHING_TO_BEAT, fit_pose, select_octaves
from statrec_ros.tasks import locked_cached_property

MAX_SCORE_GAP = 0.35  # of the best candidate's score, within which another may still win


class EdgeFitter(Scorer[EdgeFit]):
    """The steps that each pose takes. `EdgeScorer` chooses the poses, and decides among them."""

    @locked_cached_property
    def edges(self) -> EdgeFeatures:
        """The features of the rectified frame."""
        return EdgeFeatures.of(self.frame, self.classes, self.features, self.window)

    def refine_coarsely(
        self,
        known: KnownClass,
        poses: Floats,
        schedule: Schedule,
        level: PyramidLevel | None = None,
    ) -> RankedPoses:
        """Return the poses (N, 4, 4) that survive the schedule's stages, best first.

        They are refined on a proposer's `level`, or else on all edges, with any depth.
        """
        if not len(poses):
            return RankedPoses(poses, np.empty(0))
        octave = known.search_octave(level or self.edges.with_depth or self.edges.weighted(known))
        colors, templates = (
            octave.color_likelihood if level else NO_COLORS,
            known.aspects.view_templates,
        )
        return refine_and_prune(
            octave.nearest,
            colors,
            octave.edge_depths,
            octave.camera.intrinsics,
            templates,
            poses,
            schedule,
            known.thresholds,
        )

    def prune(
        self,
        known: KnownClass,
        poses: Floats,
        schedule: Schedule,
        level: PyramidLevel | None = None,
    ) -> list[Candidate]:
        """Refine poses (N, 4, 4) coarsely, and return those that are worth a fit, best first."""
        poses, scores = self.refine_coarsely(known, poses, schedule, level)
        return [
            Candidate(known, poses[index], score)
            for index, score in enumerate(scores.tolist())
            if score >= (1 - MAX_SCORE_GAP) * scores[0]
        ]

    def fit(
        self, known: KnownClass, start: Pose, proposer: str, occupied: Silhouette = EMPTY_SILHOUETTE
    ) -> EdgeHypothesis:
        """Refine a pose, and score it beside what other parts have `occupied`."""
        fit = self.measured(known, self.refined(known, start), occupied)
        return self.scored(known, proposer, fit)

    def refined(
        self,
        known: KnownClass,
        start: Pose,
        hidden: Silhouette = EMPTY_SILHOUETTE,
        to_beat: tuple[float, float] = NOTHING_TO_BEAT,
    ) -> RefinedPose:
        """Refine a pose without the edges where it is `hidden`.

        It is given up unless it may beat a support, and a log ratio for each expected feature.
        """
        level, mixture = select_octaves(self.edges.weighted(known), known.octaves, start)
        pose, scene = start.copy(), scene_without(level, hidden)
        fit = fit_pose(scene, mixture, pose, (to_beat[0] / pieces_per_feature(level), to_beat[1]))
        return RefinedPose(pose, fit, level, scene, mixture)

    def measured(self, known: KnownClass, refined: RefinedPose, occupied: Silhouette) -> EdgeFit:
        """Return a refined pose's evidence, beside what other parts have `occupied`."""
        pose, _, level, scene, mixture = refined
        evidence, colors = self.evidence(known, refined, occupied), self.colors(known, pose)
        return EdgeFit(pose, evidence, level, scene, mixture, colors=colors)

    def evidence(self, known: KnownClass, refined: RefinedPose, occupied: Silhouette) -> Evidence:
        """Return what the features of its level say about a refined pose."""
        (pose, fit, level, scene, _), camera = refined, self.edges.camera.intrinsics
        image, scale = np.atleast_3d(level.image), float(level.downscale)
        shape = image.shape[:2]
        around = Surroundings(EMPTY_SILHOUETTE, occupied, level.color_likelihood, scale, shape)
        return gather_evidence(image, scene, fit, known.hull, pose, camera, around)

    def colors(self, known: KnownClass, pose: Pose) -> float:
        """Return the log ratio of the class's surface colors at a pose."""
        if not (layout := known.model.surface_colors):
            return 0.0
        level = select_octaves(self.edges.full, known.octaves, pose)[0]
        return layout.log_ratio(level.image, level.camera, pose)

    def rough_color_penalty(self, known: KnownClass, pose: Pose) -> float:
        """Return the nats that the colors hold against a pose before it is fitted."""
        if known.model.palette is None:
            return 0.0
        part, level = known.part, select_octaves(self.edges.full, known.octaves, pose)[0]
        camera = self.edges.camera.intrinsics
        outline = render_silhouette(known.hull, part.center, part.diameter, pose, camera)
        return color_penalty(known, level, outline)

    def judged(self, known: KnownClass, fit: EdgeFit) -> Judgment:
        """Return what the verifier makes of a fit."""
        judgment = judge(fit.inputs(known))
        return with_unknown_finish(judgment, known, fit) if known.model.mesh else judgment

    def scored(self, known: KnownClass, proposer: str, fit: EdgeFit) -> EdgeHypothesis:
        """Return the hypothesis of a fit."""
        present, genuine, log_variance = self.judged(known, fit)
        prior = known.log_prior - color_penalty(known, fit.level, fit.evidence.silhouette)
        factor = math.exp(max(log_variance, 0))
        odds, support = present + prior, fit.support + prior
        return Hypothesis(known, proposer, fit.pose, fit, odds, support, logistic(genuine), factor)

    def conflicts(self, better: EdgeHypothesis, worse: EdgeHypothesis) -> bool:
        return worse.fit.shares_edges_of(better.fit)

    def extent(self, hypothesis: EdgeHypothesis) -> tuple[float, float, float, float]:
        return hypothesis.fit.extent
