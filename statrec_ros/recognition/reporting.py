"""An identified instance, in the terms that users get."""

from collections.abc import Sequence

from statrec_ros.geometry.estimates import Estimate
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse
from statrec_ros.geometry.symmetry import facing_x
from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.decision.identification import Instance
from statrec_ros.recognition.decision.plane import flat_on_plane, on_plane
from statrec_ros.recognition.decision.uncertainty import (
    at_reported_frame,
    drift_of,
    flat_model_covariance,
    freed,
    hand_eye_covariance,
    hand_eye_sigmas,
    largest_sigmas,
    pinned,
    pose_covariance,
    spread_covariance,
    timing_covariance,
)
from statrec_ros.recognition.depth.range_search import Rivalry
from statrec_ros.recognition.depth.refinement import Refined, Sensor
from statrec_ros.recognition.detection import DepthUse, Detection, Rival, Shift
from statrec_ros.recognition.flat.model import FlatModel
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.reasons import Reason
from statrec_ros.recognition.tracking.glimpses import Glimpse
from statrec_ros.recognition.tracking.tracker import Track, camera_pose, is_on_robot
from statrec_ros.settings import LocalizerSettings

LEAST_RIVAL = 0.001  # posterior from which a rival is reported


def detection_of(
    instance: Instance,
    track: Track,
    frame: Frame,
    settings: LocalizerSettings,
    sensor: Sensor | None = None,
) -> Detection:
    """The instance's detection, in the frame's target frame. A `sensor` may refine it."""

    def estimate_of(echoes: Sequence[Hypothesis], pose: Pose) -> Estimate:
        return Estimate(pose, pose_covariance(echoes[0], pose) + spread_covariance(echoes, pose))

    report, best = _Report(frame, settings, track), instance.best
    estimate = estimate_of(instance.echoes, report.seen(track.pose))
    refined = sensor.refine(estimate, best.known, best.fit.pose) if sensor else Refined(estimate)
    fused, views = report.fused(best.known.part, estimate, refined.estimate)
    rivals = [
        report.rival(h.known, score, estimate_of([h], report.facing_x(h.known, h.fit.pose)))
        for h, score in zip(instance.hypotheses[1:], instance.posteriors[1:], strict=True)
        if score >= LEAST_RIVAL
    ]
    refined = refined._replace(estimate=fused)
    return report.detection(best.known, instance.posteriors[0], refined, best.search, rivals, views)


def range_detection_of(
    rivalry: Rivalry, track: Track, frame: Frame, settings: LocalizerSettings, scale: float
) -> Detection:
    """The detection of an instance that was found in depth alone, divided by this scale.

    Its error is mostly the sensor's, and so common to all views: they are watched, but not fused.
    """
    report, (best, score) = _Report(frame, settings, track), rivalry[0]
    sensor = frame.camera.fx, settings.depth_uncertainty
    estimate = best.estimate(report.seen(track.pose), *sensor)
    report.watched(best.known.part, estimate)
    rivals = [
        report.rival(h.known, share, h.estimate(report.facing_x(h.known, h.fit.pose), *sensor))
        for h, share in rivalry[1:]
        if share >= LEAST_RIVAL
    ]
    refined = Refined(estimate, DepthUse.USED, scale)
    return report.detection(best.known, score, refined, "axes", rivals)


class _Report:
    """Takes a track's estimates from the camera's frame to the target's.

    What is common to all views comes after their fusion: the plane, and then the robot's errors.
    """

    def __init__(self, frame: Frame, settings: LocalizerSettings, track: Track) -> None:
        self._frame, self._settings, self._track = frame, settings, track
        self._target_from_camera, self._on_robot = camera_pose(frame), is_on_robot(frame)
        self._camera_from_target = inverse(self._target_from_camera)

    def seen(self, pose: Pose) -> Pose:
        """A pose in the target frame, in the camera's."""
        return self._camera_from_target @ pose

    def facing_x(self, known: KnownClass, pose: Pose) -> Pose:
        """The pose's symmetric equal that faces the target frame's x."""
        return self.seen(facing_x(self._target_from_camera @ pose, known.part))

    def watched(self, part: Part, estimate: Estimate) -> Glimpse | None:
        """The estimate as a glimpse, which the track's history has then seen. None without one."""
        if not (history := self._track.history):
            return None
        glimpse = self._glimpse(part, estimate)
        history.watch.see(glimpse, history.mark)
        return glimpse

    def fused(self, part: Part, estimate: Estimate, refined: Estimate) -> tuple[Estimate, int]:
        """`refined` with the track's other viewpoints, and their number. `estimate` joins them."""
        glimpse, history = self.watched(part, estimate), self._track.history
        if not (glimpse and history and self._settings.fusion):
            return refined, 1
        newest = glimpse if refined is estimate else self._glimpse(part, refined)
        fused, views = history.viewpoints.fused(glimpse, newest)
        if views == 1 or self._shift:
            return refined, 1
        return freed(fused.seen_from(self._camera_from_target), refined.pose, part), views

    def rival(self, known: KnownClass, score: float, estimate: Estimate) -> Rival:
        reported = self._reported(self._timed(estimate), known.part)
        reported = reported.seen_from(self._target_from_camera)
        return Rival(known.part.name, score, reported.pose, reported.covariance)

    def detection(
        self, known: KnownClass, score: float, refined: Refined, search: str,
        rivals: Sequence[Rival], views: int = 1,
    ) -> Detection:  # fmt: skip
        settings, part = self._settings, known.part
        estimate, resting = self._rested(refined.estimate, known)
        reported = self._reported(estimate, part)
        position_sigma, angle_sigma = largest_sigmas(reported.covariance, estimate.pose, part)
        passed = {
            Reason.LOW_SCORE: score >= settings.min_score,
            Reason.UNCERTAIN_POSITION: position_sigma <= settings.max_position_sigma,
            Reason.UNCERTAIN_ANGLE: angle_sigma <= settings.max_angle_sigma,
        }
        x, y = self._frame.camera.project(reported.pose[None, :3, 3])[0].tolist()
        reported = reported.seen_from(self._target_from_camera)
        return Detection(
            label=part.name,
            score=score,
            reason=next((reason for reason in passed if not passed[reason]), None),
            pose=reported.pose,
            covariance=reported.covariance,
            pixel=(x, y),
            instance=self._track.number,
            search=search,
            rivals=tuple(rivals),
            depth=refined.depth,
            depth_scale=refined.scale,
            resting=resting,
            views=views,
            shift=self._shift,
        )

    @property
    def _shift(self) -> Shift | None:
        return self._track.history.watch.shift if self._track.history else None

    def _glimpse(self, part: Part, estimate: Estimate) -> Glimpse:
        frame, settings, camera = self._frame, self._settings, self._target_from_camera
        drift = settings.stamp_uncertainty * drift_of(frame.camera_twist, estimate.pose)
        return Glimpse(
            part,
            pinned(estimate, part).seen_from(camera),
            camera,
            hand_eye_sigmas(settings.hand_eye_uncertainty),
            (drift.reshape(2, 3) @ camera[:3, :3].T).ravel(),
            frame.stamp_ns,
        )

    def _rested(self, estimate: Estimate, known: KnownClass) -> tuple[Estimate, bool]:
        if isinstance(known.taught, FlatModel):
            free = self._timed(estimate.widened(flat_model_covariance(known.flat)))
            resting = flat_on_plane(free, known.part, self._frame)
            return resting or free, resting is not None
        resting = on_plane(estimate, known, self._frame, self._settings)
        return self._timed(resting or estimate), resting is not None

    def _timed(self, estimate: Estimate) -> Estimate:
        twist, seconds = self._frame.camera_twist, self._settings.stamp_uncertainty
        if twist is None:
            return estimate
        return estimate.widened(timing_covariance(twist, estimate.pose, seconds))

    def _reported(self, estimate: Estimate, part: Part) -> Estimate:
        if self._on_robot:
            sigmas = self._settings.hand_eye_uncertainty
            estimate = estimate.widened(hand_eye_covariance(estimate.pose, sigmas))
        if self._shift:
            estimate = estimate.widened(self._shift.covariance)
        return at_reported_frame(estimate, part)
