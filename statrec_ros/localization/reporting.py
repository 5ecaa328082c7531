"""From an instance to its detection: fusion, the plane constraint, covariance, and pickability."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part, canonical_pose
from statrec_ros.geometry.poses import (
    ZERO_XYZ_RPY,
    LinearMeasurement,
    Pose,
    PoseEstimate,
    adjoint,
    inverse,
    point_jacobians,
    rigid,
    transform,
)
from statrec_ros.geometry.vectors import rotation_to_z
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.covariance import (
    at_reported_frame,
    drift_of,
    flat_model_covariance,
    hand_eye_covariance,
    largest_sigmas,
    rolling_shutter_covariance,
    timing_covariance,
    with_pinned_spin,
    with_released_spin,
)
from statrec_ros.localization.detection import DepthUse, Detection, Reason, Rival
from statrec_ros.localization.fusion import PoseMeasurement
from statrec_ros.localization.hypothesis import Hypothesis, Instance, Scorer
from statrec_ros.localization.tracking import Track, is_on_robot, up_sign
from statrec_ros.model import MAX_RESTING_TILT, SupportPlane
from statrec_ros.point_mixture.joint_fit import ImageEvidence
from statrec_ros.settings import LocalizerSettings

MIN_RIVAL_SCORE = 0.001  # from which a rival is reported

BASE_SIGMA = (4.0, 0.2)  # px from the lowest edges to the table, for a soft part and a crisp one
TILT_SIGMA = 0.002  # rad; a table's unevenness, and the error of the taught object frame
LIFTED_SIGMAS = (
    2.5  # standard deviations of the height; a resting part that is left free loses little
)
AGREEING_SIGMAS = 3.0  # standard deviations of a flat part's free fit
# A vague pose would agree with any plane. Beyond these, a part is never taken to rest.
MAX_LIFT = 0.05  # of the box's least side, so that one part on another stays there
MAX_FLAT_LIFT = 0.5  # of the thickness: nearer to the table than to the top of an equal part


def reason_against(
    score: float, sigmas: tuple[float, float, float] | None, settings: LocalizerSettings
) -> Reason | None:
    """Return why a detection is not pickable, if it is not.

    `sigmas` are those of its position, of its angle, and of the camera's own measurement of the
    position in box diagonals. They are None if it lacks a pose that it should have.
    """
    if sigmas is None:
        return Reason.NO_PLANE
    passed = {
        Reason.LOW_SCORE: score >= settings.min_score,
        Reason.UNCERTAIN_POSITION: sigmas[0] <= settings.max_position_sigma
        and sigmas[2] <= settings.max_relative_sigma,
        Reason.UNCERTAIN_ANGLE: sigmas[1] <= settings.max_angle_sigma,
    }
    return next((reason for reason in passed if not passed[reason]), None)


def image_detection(
    instance: Instance, track: Track, scorer: Scorer[Any], frame: Frame, settings: LocalizerSettings
) -> Detection:
    """Return the detection of an instance in the image plane."""
    best, score, model = instance.best, instance.posteriors[0], instance.best.known.model
    pixel, pose = scorer.image_pose(best, track.pose)
    reason = reason_against(score, None if model.is_metric else (0.0, 0.0, 0.0), settings)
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
    seen = view.with_shutter(seen)
    refined = scorer.with_depth(seen, best)
    view.update_velocity(refined.estimate, part)
    fused, views = view.fused(
        part, seen, refined.estimate, scorer.fuses_views, scorer.image_evidence(best)
    )
    estimate, resting = view.on_plane(fused, best.known)
    reported = view.with_robot_errors(estimate, part)
    # A flat part keeps the covariance of its free fit, though the plane has placed it.
    variance = np.linalg.eigvalsh((estimate if resting else fused).covariance[:3, :3])[-1]
    measured = math.sqrt(variance) / part.diameter if best.known.model.is_posed else 0.0
    judged = reported
    if best.known.model.mesh:  # a drawing's origin may lie far from where the part is grasped
        judged = view.with_robot_errors(estimate, replace(part, origin=ZERO_XYZ_RPY))
    sigmas = *largest_sigmas(judged.covariance, estimate.pose, part), measured
    x, y = frame.camera.project(reported.pose[None, :3, 3])[0].tolist()
    contradicted = refined.depth is DepthUse.CONTRADICTS
    rivals = zip(instance.hypotheses[1:], instance.posteriors[1:], strict=True)
    return Detection(
        label=part.name,
        score=score,
        reason=Reason.WRONG_DEPTH if contradicted else reason_against(score, sigmas, settings),
        pixel=(x, y),
        instance=track.number,
        proposer=best.proposer,
        estimate=reported.transformed(view.target_from_camera),
        rivals=tuple(view.rival(h, p, scorer) for h, p in rivals if p >= MIN_RIVAL_SCORE),
        depth=refined.depth,
        depth_scale=refined.scale,
        resting=resting,
        views=views,
        unfused=view.unfused(refined.estimate, best.known, best.variance_factor),
        shift=track.shift,
        motion=track.motion.velocity,
    )


class _View:
    """One frame's view of one track. Estimates are in the camera's frame."""

    def __init__(self, frame: Frame, settings: LocalizerSettings, track: Track) -> None:
        self._frame, self._settings, self._track = frame, settings, track
        self.target_from_camera = frame.camera_pose
        self.camera_from_target = inverse(self.target_from_camera)

    def with_shutter(self, estimate: PoseEstimate) -> PoseEstimate:
        """Return the estimate with a rolling shutter's error, which is this image's own."""
        frame, readout = self._frame, self._settings.readout_time
        if frame.camera_twist is None or not frame.camera_twist.any():
            return estimate
        return estimate.widened(rolling_shutter_covariance(frame, estimate.pose, readout))

    def update_velocity(self, estimate: PoseEstimate, part: Part) -> None:
        """Give the track's filter the box's center, which no symmetry moves."""
        if not self._settings.tracking:
            return
        estimate = self._with_hand_eye(self._with_timing(with_pinned_spin(estimate, part)))
        camera, center = self.target_from_camera, transform(estimate.pose, np.array(part.center))
        jacobian = camera[:3, :3] @ adjoint(center - estimate.pose[:3, 3])[:3]
        covariance = jacobian @ estimate.covariance @ jacobian.T
        self._track.motion.update(self._frame.stamp_ns, transform(camera, center), covariance)

    def fused(
        self,
        part: Part,
        seen: PoseEstimate,
        refined: PoseEstimate,
        fuses: bool,
        evidence: ImageEvidence | None,
    ) -> tuple[PoseEstimate, int]:
        """Add `seen` to the track. Return `refined` with its other viewpoints, and their number."""
        if not (history := self._track.history):
            return refined, 1
        measurement = self._measurement(part, seen, evidence)
        history.monitor.observe(measurement, history.anchor)
        if not (fuses and self._settings.fusion):
            return refined, 1
        newest = measurement if refined is seen else self._measurement(part, refined)
        fused, views = history.viewpoints.fused(measurement, newest)
        if views == 1 or self._track.shift or self._track.is_moving:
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
        return at_reported_frame(self._with_hand_eye(estimate), part)

    def unfused(
        self, estimate: PoseEstimate, known: KnownClass, factor: float
    ) -> PoseEstimate | None:
        """Return what the set-up checks go by, if a robot carries the camera."""
        if not is_on_robot(self._frame):
            return None
        rested, _ = self.on_plane(PoseEstimate(estimate.pose, estimate.covariance / factor), known)
        return self.with_robot_errors(rested, known.part).transformed(self.target_from_camera)

    def rival(self, hypothesis: Hypothesis[Any], score: float, scorer: Scorer[Any]) -> Rival:
        """Return a rival in the target frame, at its canonical symmetric equivalent."""
        part = hypothesis.known.part
        pose = self.camera_from_target @ canonical_pose(
            self.target_from_camera @ hypothesis.pose, part, up_sign(self._frame)
        )
        estimate = self._with_timing(self.with_shutter(scorer.estimate([hypothesis], pose)))
        reported = self.with_robot_errors(estimate, part).transformed(self.target_from_camera)
        return Rival(part.name, score, reported.pose, reported.covariance)

    def _measurement(
        self, part: Part, estimate: PoseEstimate, evidence: ImageEvidence | None = None
    ) -> PoseMeasurement:
        frame, settings, camera = self._frame, self._settings, self.target_from_camera
        drift = settings.stamp_uncertainty * drift_of(frame.camera_twist, estimate.pose)
        return PoseMeasurement(
            part,
            with_pinned_spin(estimate, part).transformed(camera),
            camera,
            np.array(settings.hand_eye_uncertainty).repeat(3),
            (drift.reshape(2, 3) @ camera[:3, :3].T).ravel(),
            frame.stamp_ns,
            evidence,
        )

    def _with_hand_eye(self, estimate: PoseEstimate) -> PoseEstimate:
        if is_on_robot(self._frame):
            sigmas = self._settings.hand_eye_uncertainty
            estimate = estimate.widened(hand_eye_covariance(estimate.pose, sigmas))
        shift = self._track.shift
        return estimate.widened(shift.covariance) if shift else estimate

    def _with_timing(self, estimate: PoseEstimate) -> PoseEstimate:
        twist, seconds = self._frame.camera_twist, self._settings.stamp_uncertainty
        if twist is None:
            return estimate
        return estimate.widened(timing_covariance(twist, estimate.pose, seconds))


def on_plane(
    estimate: PoseEstimate, known: KnownClass, frame: Frame, settings: LocalizerSettings
) -> PoseEstimate | None:
    """Return the estimate after the measurement that the part stands upright on the plane."""
    if frame.camera_from_plane is None:
        return None
    model, part = known.model, known.part
    contact = _contact(estimate.pose, part, model.support_plane, frame.camera_from_plane)
    if not contact or abs(contact.gaps[0]) > MAX_LIFT * min(part.size):
        return None
    base = BASE_SIGMA[1] if model.support_plane.measured else known.by_crispness(BASE_SIGMA)
    sigma = math.hypot(base * model.octaves[0].resolution, settings.plane_uncertainty)
    drift = timing_covariance(frame.camera_twist, estimate.pose, settings.stamp_uncertainty)
    covariance = np.diag([sigma**2, TILT_SIGMA**2, TILT_SIGMA**2]) + contact.spread(drift)
    if (
        contact.gaps[0] ** 2
        > LIFTED_SIGMAS**2 * (contact.spread(estimate.covariance) + covariance)[0, 0]
    ):
        return None
    return estimate.updated(LinearMeasurement(contact.jacobian, -contact.gaps, covariance))


def flat_on_plane(estimate: PoseEstimate, part: Part, frame: Frame) -> PoseEstimate | None:
    """Return the estimate, moved along its line of sight onto the plane, and leveled.

    The covariance stays that of the free fit, so it covers a wrong decision too.
    """
    if (plane := frame.camera_from_plane) is None:
        return None
    if not (contact := _contact(estimate.pose, part, SupportPlane(-part.size[2] / 2), plane)):
        return None
    (lift, *tilts), variances = contact.gaps, np.diag(contact.spread(estimate.covariance))
    misses = lift**2 / variances[0], np.square(tilts).sum() / variances[1:].sum()
    if max(misses) > AGREEING_SIGMAS**2 or lift > MAX_FLAT_LIFT * part.size[2]:
        return None
    pose = inverse(plane) @ estimate.pose
    sight = pose[:3, 3] - inverse(plane)[:3, 3]
    position = pose[:3, 3] - sight * (pose[2, 3] - part.size[2] / 2) / sight[2]
    level = rigid(rotation_to_z(pose[:3, 2].copy()) @ pose[:3, :3], position)
    return PoseEstimate(plane @ level, estimate.covariance)


class _Contact(NamedTuple):
    """The foot's height above the plane and the part's two tilts, and how a step changes them."""

    gaps: Floats  # (3,)
    jacobian: Floats  # (3, 6)

    def spread(self, covariance: Floats) -> Floats:
        return self.jacobian @ covariance @ self.jacobian.T


def _contact(
    pose: Pose, part: Part, support: SupportPlane, camera_from_plane: Pose
) -> _Contact | None:
    """None if the part plainly leans."""
    axes, normal = camera_from_plane[:3, :2].T, camera_from_plane[:3, 2]
    foot = transform(pose, np.array([*part.center[:2], support.height]))
    up = pose[:3, :3] @ support.up
    lift = normal @ (foot - camera_from_plane[:3, 3])
    if up @ normal < np.cos(MAX_RESTING_TILT):
        return None
    leaning = axes @ point_jacobians(up) * np.repeat([0, 1], 3)
    jacobian = np.vstack([normal @ point_jacobians(foot - pose[:3, 3]), leaning])
    return _Contact(np.array([lift, *axes @ up]), jacobian)
