"""An identified instance, in the terms that users get."""

from collections.abc import Sequence

from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose, inverse, rotate_covariance
from statrec_ros.geometry.symmetry import facing_x
from statrec_ros.recognition.detection import Detection, Rival
from statrec_ros.recognition.hypothesis import Hypothesis
from statrec_ros.recognition.identification import Instance
from statrec_ros.recognition.tracking import Track, camera_pose
from statrec_ros.recognition.uncertainty import (
    largest_sigmas,
    pose_covariance,
    spread_covariance,
    timing_covariance,
)
from statrec_ros.settings import LocalizerSettings

LEAST_RIVAL = 0.001  # posterior from which a rival is reported


def detection_of(
    instance: Instance, track: Track, frame: Frame, settings: LocalizerSettings
) -> Detection:
    """The instance's detection, in the frame's target frame."""
    target_from_camera = camera_pose(frame)
    camera_from_target = inverse(target_from_camera)

    def covariance_of(echoes: Sequence[Hypothesis], pose: Pose) -> Floats:
        seen = camera_from_target @ pose
        covariance = pose_covariance(echoes[0], seen) + spread_covariance(echoes, seen)
        if frame.camera_twist is not None:
            covariance += timing_covariance(frame.camera_twist, seen, settings.stamp_uncertainty)
        return rotate_covariance(target_from_camera, covariance)

    rivals = []
    for hypothesis, score in zip(instance.hypotheses[1:], instance.posteriors[1:], strict=True):
        if score >= LEAST_RIVAL:
            part = hypothesis.known.part
            pose = facing_x(target_from_camera @ hypothesis.fit.pose, part)
            rivals.append(Rival(part.name, score, pose, covariance_of([hypothesis], pose)))
    part, score = instance.best.known.part, instance.posteriors[0]
    covariance = covariance_of(instance.echoes, track.pose)
    position_sigma, angle_sigma = largest_sigmas(covariance, track.pose, part)
    precise = (
        position_sigma <= settings.max_position_sigma and angle_sigma <= settings.max_angle_sigma
    )
    x, y = frame.camera.project((camera_from_target @ track.pose)[None, :3, 3])[0].tolist()
    return Detection(
        label=part.name,
        score=score,
        pickable=precise and score >= settings.min_score,
        pose=track.pose,
        covariance=covariance,
        pixel=(x, y),
        instance=track.number,
        search=instance.best.search,
        rivals=tuple(rivals),
    )
