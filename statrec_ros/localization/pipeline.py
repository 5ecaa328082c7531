"""One recipe at work on one camera: follow the tracks or search, decide, track and report."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.camera import WHOLE_IMAGE
from statrec_ros.geometry.frames import Frame
from statrec_ros.jit.fast_math import logistic
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.depth_scale import DepthScale
from statrec_ros.localization.detection import Detection, Reason, Rival
from statrec_ros.localization.edge_fit import share_edges
from statrec_ros.localization.frame_features import FrameFeatures
from statrec_ros.localization.hypothesis import Hypothesis, Instance, Scorer
from statrec_ros.localization.recipes import Recipe
from statrec_ros.localization.reporting import MIN_RIVAL_SCORE, image_detection, metric_detection
from statrec_ros.localization.search import Search
from statrec_ros.localization.tracking import Ids, Tracker
from statrec_ros.localization.warm_up import WarmUpOptions
from statrec_ros.model import Model
from statrec_ros.picking.occlusion import Body
from statrec_ros.tasks import RunAll, run_and_flatten

SAME_AREA = 0.5  # intersection over union, from which two areas show one thing


class Decision(NamedTuple):
    """A detection, with the hypothesis behind it and that one's scorer."""

    detection: Detection
    hypothesis: Hypothesis[Any]
    scorer: Scorer[Any]


@dataclass
class PipelineResult:
    """What one pipeline has made of a frame."""

    found: list[Decision]
    best_rejected: tuple[str, float] | None
    axis_seconds: float = 0.0
    suspects: list[Body] = field(default_factory=list)
    cut_short: bool = False


class Pipeline:
    """Finds the classes that share a recipe, and remembers their tracks."""

    def __init__(
        self,
        recipe: Recipe,
        models: Sequence[Model],
        setting: WarmUpOptions,
        run_all: RunAll,
        ids: Ids,
    ) -> None:
        self._recipe, self._settings, self._run_all = recipe, setting.settings, run_all
        weights = [self._settings.priors.get(model.name, 1.0) for model in models]
        self.classes = [
            recipe.space.prepare(model, self._settings, float(np.log(weight / np.mean(weights))))
            for model, weight in zip(models, weights, strict=True)
        ]
        self._new_tracker = partial(Tracker, self._settings, ids, recipe.space.gap)
        self._tracker = self._new_tracker()
        recipe.warm_up(self.classes, setting)

    def run(self, features: FrameFeatures) -> PipelineResult | None:
        """Return what the frame shows, or None if it does not allow the pose space."""
        recipe = self._recipe
        if not (rectified := recipe.space.rectify(features.frame)):
            return None
        classes = [recipe.space.before(k, rectified.camera, self._settings) for k in self.classes]
        if classes != self.classes:
            self.classes, self._tracker = classes, self._new_tracker()
        tracker = self._tracker
        frame = features.frame if recipe.space.is_metric else rectified  # that poses refer to
        if not tracker.search_is_due(frame):
            scorer = self._scorer_around_tracks(rectified, features)
            hypotheses, instances = self._follow(frame, scorer)
            if len(instances) == len(tracker.tracks):
                return self._report(frame, Search(scorer), hypotheses, instances)
        window = recipe.space.search_window(self.classes, rectified)
        search = Search(recipe.scorer(rectified, features, self.classes, self._run_all, window))
        _, tracked = self._follow(frame, search.scorer)
        hypotheses = search.run(recipe.proposers, recipe.crowd, tracked, tracker.expected(frame))
        tracker.searched_ns = frame.stamp_ns
        return self._report(frame, search, hypotheses, search.scorer.decide(hypotheses))

    def probe(self, frame: Frame, classes: Sequence[KnownClass]) -> list[Hypothesis[Any]]:
        """Return what a brief search of a rectified frame finds of them. No track changes."""
        recipe = self._recipe
        features = FrameFeatures(frame, depth_scale=DepthScale(self._settings.depth_uncertainty))
        scorer = recipe.scorer(frame, features, classes, self._run_all)
        proposers = [kind for kind in recipe.proposers if not kind.is_fallback]
        hypotheses = Search(scorer).run(proposers, recipe.crowd)
        return [instance.best for instance in scorer.decide(hypotheses)]

    def _scorer_around_tracks(self, frame: Frame, features: FrameFeatures) -> Scorer[Any]:
        space, predictions, classes = (
            self._recipe.space,
            self._tracker.predictions(frame),
            self.classes,
        )
        window = WHOLE_IMAGE if features.background else space.window(predictions, frame)
        if space.is_metric:  # where each class has a view of the frame's colors to be computed
            classes = list({each.known: None for each in predictions})
        return self._recipe.scorer(frame, features, classes, self._run_all, window)

    def _follow(
        self, frame: Frame, scorer: Scorer[Any]
    ) -> tuple[list[Hypothesis[Any]], list[Instance]]:
        """The tracks' hypotheses, and the instances for which the last full search still speaks."""
        if not (predictions := self._tracker.predictions(frame)):
            return [], []
        followed = run_and_flatten(
            self._run_all, [partial(scorer.follow, each) for each in predictions]
        )
        hypotheses = scorer.finish(scorer.suppress_duplicates(followed))
        return hypotheses, self._tracker.confirmed(frame, scorer.decide(hypotheses), scorer)

    def _report(
        self,
        frame: Frame,
        search: Search[Any],
        hypotheses: Sequence[Hypothesis[Any]],
        instances: Sequence[Instance],
    ) -> PipelineResult:
        scorer, found = search.scorer, []
        report = metric_detection if self._recipe.space.is_metric else image_detection
        tracks = self._tracker.update(frame, instances, scorer)
        for instance, track in zip(instances, tracks, strict=True):
            detection = report(instance, track, scorer, frame, self._settings)
            found.append(Decision(detection, instance.best, scorer))
        self._tracker.update_belt()
        rejected = (each for each in hypotheses if each.log_odds <= scorer.min_log_odds)
        best = max(rejected, key=lambda each: each.log_odds, default=None)
        best_rejected = (best.known.model.name, best.probability) if best else None
        suspects = scorer.suspects(hypotheses) if best and best.known.model.is_posed else []
        bodies = [Body(each.known.model, each.pose) for each in suspects]
        return PipelineResult(found, best_rejected, search.axis_seconds, bodies, search.cut_short)


def decide_among(groups: Sequence[Sequence[Decision]], min_score: float) -> list[Detection]:
    """Return the pipelines' detections, best first, after those on the same pixels have competed.

    Two fits to the same edges share the posterior by their supports. Other densities' supports do
    not compare, so their detections share it by their scores alone, and neither is then sure.
    """
    decisions = [decision for group in groups for decision in group]
    detections = {index: decision.detection for index, decision in enumerate(decisions)}
    if sum(map(bool, groups)) > 1:
        footprints = [each.scorer.footprint(each.hypothesis) for each in decisions]
        for i, j in combinations(range(len(decisions)), 2):
            pair = decisions[i], decisions[j]
            if pair[0].scorer is pair[1].scorer or not {i, j} <= detections.keys():
                continue
            if (share := _share_of_first(*pair, footprints[i], footprints[j])) is not None:
                winner, loser, share = (i, j, share) if share >= 0.5 else (j, i, 1 - share)
                detections[winner] = _beside(
                    detections[winner], detections.pop(loser), share, min_score
                )
    return sorted(detections.values(), key=lambda found: -found.score)


def _share_of_first(first: Decision, second: Decision, own: Floats, other: Floats) -> float | None:
    """The first one's share of the posterior, if the two footprints are those of one thing."""
    if (own.min(axis=0) > other.max(axis=0)).any() or (other.min(axis=0) > own.max(axis=0)).any():
        return None
    mine, theirs = (each.scorer.edge_support(each.hypothesis) for each in (first, second))
    if mine is not None and theirs is not None:
        lead = mine - theirs
        return (
            logistic(lead) if share_edges(*((own, other) if lead > 0 else (other, own))) else None
        )
    hulls = [cv2.convexHull(pixels.astype(np.float32)) for pixels in (own, other)]
    common = cv2.intersectConvexConvex(hulls[0], hulls[1])[0]
    if common <= SAME_AREA * (sum(map(cv2.contourArea, hulls)) - common):
        return None
    return first.detection.score / (first.detection.score + second.detection.score)


def _beside(winner: Detection, loser: Detection, share: float, min_score: float) -> Detection:
    score, rivals = share * winner.score, winner.rivals
    if (
        winner.estimate
        and loser.estimate
        and (rest := (1 - share) * loser.score) >= MIN_RIVAL_SCORE
    ):
        rivals += (Rival(loser.label, rest, loser.pose, loser.covariance),)
    reason = Reason.LOW_SCORE if score < min_score else winner.reason
    return replace(winner, score=score, reason=reason, rivals=rivals)
