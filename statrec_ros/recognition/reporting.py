"""An identified instance, in the terms that users get."""

from collections.abc import Sequence

from statrec_ros.arrays import Floats
from statrec_ros.geometry.estimates import Estimate
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose, inverse, rotate_covariance
from statrec_ros.geometry.symmetry import facing_x
from statrec_ros.recognition.depth_refinement import Refined, Sensor
from statrec_ros.recognition.detection import DepthUse, Detection, Rival
from statrec_ros.recognition.flat_model import FlatModel
from statrec_ros.recognition.hypothesis import Hypothesis
from statrec_ros.recognition.identification import Instance
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.plane import flat_on_plane, on_plane
from statrec_ros.recognition.range_search import Rivalry
from statrec_ros.recognition.tracking import Track, camera_pose
from statrec_ros.recognition.uncertainty import (
    at_reported_frame,
    flat_model_covariance,
    largest_sigmas,
    pose_covariance,
    spread_covariance,
    timing_covariance,
)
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

    report, best = _Report(frame, settings), instance.best
    rivals = [
        report.rival(h.known, score, estimate_of([h], report.facing_x(h.known, h.fit.pose)))
        for h, score in zip(instance.hypotheses[1:], instance.posteriors[1:], strict=True)
        if score >= LEAST_RIVAL
    ]
    refined = Refined(estimate_of(instance.echoes, report.seen(track.pose)))
    if sensor:
        refined = sensor.refine(refined.estimate, best.known, best.fit.pose)
    return report.detection(best.known, instance.posteriors[0], refined, track, best.search, rivals)


def range_detection_of(
    rivalry: Rivalry, track: Track, frame: Frame, settings: LocalizerSettings, scale: float
) -> Detection:
    """The detection of an instance that was found in depth alone, divided by this scale."""
    report, (best, score) = _Report(frame, settings), rivalry[0]
    sensor = frame.camera.fx, settings.depth_uncertainty
    rivals = [
        report.rival(h.known, share, h.estimate(report.facing_x(h.known, h.fit.pose), *sensor))
        for h, share in rivalry[1:]
        if share >= LEAST_RIVAL
    ]
    refined = Refined(best.estimate(report.seen(track.pose), *sensor), DepthUse.USED, scale)
    return report.detection(best.known, score, refined, track, "axes", rivals)


class _Report:
    """Takes estimates from the camera's frame to the target's."""

    def __init__(self, frame: Frame, settings: LocalizerSettings) -> None:
        self._frame, self._settings, self._target_from_camera = frame, settings, camera_pose(frame)

    def seen(self, pose: Pose) -> Pose:
        """A pose in the target frame, in the camera's."""
        return inverse(self._target_from_camera) @ pose

    def facing_x(self, known: KnownClass, pose: Pose) -> Pose:
        """The pose's symmetric equal that faces the target frame's x."""
        return self.seen(facing_x(self._target_from_camera @ pose, known.part))

    def rival(self, known: KnownClass, score: float, estimate: Estimate) -> Rival:
        reported = at_reported_frame(self._timed(estimate), known.part)
        return Rival(known.part.name, score, *self._in_target(reported))

    def detection(
        self, known: KnownClass, score: float, refined: Refined, track: Track, search: str,
        rivals: Sequence[Rival],
    ) -> Detection:  # fmt: skip
        settings, part = self._settings, known.part
        estimate, resting = self._rested(refined.estimate, known)
        reported = at_reported_frame(estimate, part)
        pose, covariance = self._in_target(reported)
        position_sigma, angle_sigma = largest_sigmas(reported.covariance, estimate.pose, part)
        precise = (
            position_sigma <= settings.max_position_sigma
            and angle_sigma <= settings.max_angle_sigma
        )
        x, y = self._frame.camera.project(reported.pose[None, :3, 3])[0].tolist()
        return Detection(
            label=known.part.name,
            score=score,
            pickable=precise and score >= settings.min_score,
            pose=pose,
            covariance=covariance,
            pixel=(x, y),
            instance=track.number,
            search=search,
            rivals=tuple(rivals),
            depth=refined.depth,
            depth_scale=refined.scale,
            resting=resting,
        )

    def _rested(self, estimate: Estimate, known: KnownClass) -> tuple[Estimate, bool]:
        if isinstance(known.taught, FlatModel):
            free = self._timed(estimate.widened(flat_model_covariance(known.flat)))
            resting = flat_on_plane(free, known.part, self._frame)
            return resting or free, resting is not None
        resting = on_plane(estimate, known, self._frame, self._settings)
        return self._timed(resting or estimate), resting is not None

    def _timed(self, estimate: Estimate) -> Estimate:
        if (twist := self._frame.camera_twist) is None:
            return estimate
        return estimate.widened(
            timing_covariance(twist, estimate.pose, self._settings.stamp_uncertainty)
        )

    def _in_target(self, estimate: Estimate) -> tuple[Pose, Floats]:
        turned = rotate_covariance(self._target_from_camera, estimate.covariance)
        return self._target_from_camera @ estimate.pose, turned
