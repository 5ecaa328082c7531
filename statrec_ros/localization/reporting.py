"""From a decided instance to the detection that users get, with the one rule for `pickable`."""

from typing import Any

import numpy as np

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part, canonical_pose
from statrec_ros.geometry.poses import PoseEstimate, inverse
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.covariance import (
    at_reported_frame,
    drift_of,
    flat_model_covariance,
    hand_eye_covariance,
    largest_sigmas,
    timing_covariance,
    with_pinned_spin,
    with_released_spin,
)
from statrec_ros.localization.detection import Detection, Reason, Rival
from statrec_ros.localization.fusion import PoseMeasurement
from statrec_ros.localization.hypothesis import Hypothesis, Instance, Scorer
from statrec_ros.localization.plane import flat_on_plane, on_plane
from statrec_ros.localization.tracking import Track, is_on_robot
from statrec_ros.settings import LocalizerSettings

MIN_RIVAL_SCORE = 0.001  # from which a rival is reported


def reason_against(
    score: float, sigmas: tuple[float, float] | None, settings: LocalizerSettings
) -> Reason | None:
    """Return why a detection is not pickable, if it is not.

    `sigmas` are those of its position and its angle, or None if it lacks a pose that it should
    have.
    """
    if sigmas is None:
        return Reason.NO_PLANE
    passed = {
        Reason.LOW_SCORE: score >= settings.min_score,
        Reason.UNCERTAIN_POSITION: sigmas[0] <= settings.max_position_sigma,
        Reason.UNCERTAIN_ANGLE: sigmas[1] <= settings.max_angle_sigma,
    }
    return next((reason for reason in passed if not passed[reason]), None)


def image_detection(
    instance: Instance, track: Track, scorer: Scorer[Any], frame: Frame, settings: LocalizerSettings
) -> Detection:
    """Return the detection of an instance in the image plane."""
    best, score, model = instance.best, instance.posteriors[0], instance.best.known.model
    pixel, pose = scorer.image_pose(best, track.pose)
    reason = reason_against(score, None if model.is_metric else (0.0, 0.0), settings)
    return Detection(model.name, score, reason, pixel, track.number, best.proposer, image_pose=pose)


def metric_detection(
    instance: Instance, track: Track, scorer: Scorer[Any], frame: Frame, settings: LocalizerSettings
) -> Detection:
    """Return the detection of an instance in the frame's target frame.

    What is common to all views comes after their fusion: the plane, and then the robot's errors.
    """
    best, score, part = instance.best, instance.posteriors[0], instance.best.known.part
    view = _View(frame, settings, track)
    seen = scorer.estimate(instance.duplicates, view.camera_from_target @ track.pose)
    refined = scorer.with_depth(seen, best)
    fused, views = view.fused(part, seen, refined.estimate, scorer.fuses_views)
    estimate, resting = view.on_plane(fused, best.known)
    reported = view.with_robot_errors(estimate, part)
    sigmas = largest_sigmas(reported.covariance, estimate.pose, part)
    x, y = frame.camera.project(reported.pose[None, :3, 3])[0].tolist()
    rivals = zip(instance.hypotheses[1:], instance.posteriors[1:], strict=True)
    return Detection(
        label=part.name,
        score=score,
        reason=reason_against(score, sigmas, settings),
        pixel=(x, y),
        instance=track.number,
        proposer=best.proposer,
        estimate=reported.transformed(view.target_from_camera),
        rivals=tuple(view.rival(h, p, scorer) for h, p in rivals if p >= MIN_RIVAL_SCORE),
        depth=refined.depth,
        depth_scale=refined.scale,
        resting=resting,
        views=views,
        shift=track.shift,
    )


class _View:
    """One frame's view of one track. Estimates are in the camera's frame."""

    def __init__(self, frame: Frame, settings: LocalizerSettings, track: Track) -> None:
        self._frame, self._settings, self._track = frame, settings, track
        self.target_from_camera = frame.camera_pose
        self.camera_from_target = inverse(self.target_from_camera)

    def fused(
        self, part: Part, seen: PoseEstimate, refined: PoseEstimate, fuses: bool
    ) -> tuple[PoseEstimate, int]:
        """Add `seen` to the track. Return `refined` with its other viewpoints, and their number."""
        if not (history := self._track.history):
            return refined, 1
        measurement = self._measurement(part, seen)
        history.monitor.observe(measurement, history.anchor)
        if not (fuses and self._settings.fusion):
            return refined, 1
        newest = measurement if refined is seen else self._measurement(part, refined)
        fused, views = history.viewpoints.fused(measurement, newest)
        if views == 1 or self._track.shift:
            return refined, 1
        fused = fused.transformed(self.camera_from_target)
        return with_released_spin(fused, refined.pose, part), views

    def on_plane(self, estimate: PoseEstimate, known: KnownClass) -> tuple[PoseEstimate, bool]:
        """Return the estimate with the stamp's error, and whether it was held to the plane."""
        if known.model.is_posed:
            resting = on_plane(estimate, known, self._frame, self._settings)
            return self._with_timing(resting or estimate), resting is not None
        free = self._with_timing(estimate.widened(flat_model_covariance(known.model)))
        resting = flat_on_plane(free, known.part, self._frame)
        return resting or free, resting is not None

    def with_robot_errors(self, estimate: PoseEstimate, part: Part) -> PoseEstimate:
        """Return the estimate of the reported frame, with the hand-eye transform's error."""
        if is_on_robot(self._frame):
            sigmas = self._settings.hand_eye_uncertainty
            estimate = estimate.widened(hand_eye_covariance(estimate.pose, sigmas))
        if shift := self._track.shift:
            estimate = estimate.widened(shift.covariance)
        return at_reported_frame(estimate, part)

    def rival(self, hypothesis: Hypothesis[Any], score: float, scorer: Scorer[Any]) -> Rival:
        """Return a rival in the target frame, at its symmetric equivalent that faces x."""
        part = hypothesis.known.part
        pose = self.camera_from_target @ canonical_pose(
            self.target_from_camera @ hypothesis.pose, part
        )
        estimate = self._with_timing(scorer.estimate([hypothesis], pose))
        reported = self.with_robot_errors(estimate, part).transformed(self.target_from_camera)
        return Rival(part.name, score, reported.pose, reported.covariance)

    def _measurement(self, part: Part, estimate: PoseEstimate) -> PoseMeasurement:
        frame, settings, camera = self._frame, self._settings, self.target_from_camera
        drift = settings.stamp_uncertainty * drift_of(frame.camera_twist, estimate.pose)
        return PoseMeasurement(
            part,
            with_pinned_spin(estimate, part).transformed(camera),
            camera,
            np.array(settings.hand_eye_uncertainty).repeat(3),
            (drift.reshape(2, 3) @ camera[:3, :3].T).ravel(),
            frame.stamp_ns,
        )

    def _with_timing(self, estimate: PoseEstimate) -> PoseEstimate:
        twist, seconds = self._frame.camera_twist, self._settings.stamp_uncertainty
        if twist is None:
            return estimate
        return estimate.widened(timing_covariance(twist, estimate.pose, seconds))
