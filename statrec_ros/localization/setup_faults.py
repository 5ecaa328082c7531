"""The faults that could make resting parts jump, each with the correction that would undo it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import cv2
import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import AlternateCalibration, Camera
from statrec_ros.geometry.poses import Pose, angle_between, inverse, rigid, transform
from statrec_ros.geometry.transform_link import Mount
from statrec_ros.localization.detection import Reason
from statrec_ros.localization.keyframes import (
    OUTLIER,
    TIME_OFFSETS,
    Keyframe,
    Motion,
    fit_mount,
    landmarks_of,
)

# m from the given camera to the true one, if that was calibrated and if it was not, with the
# numbers that each fit is charged for. So motions that leave the mount open blame the nearest.
MOUNT_REACHES = {0.02: 4, 0.1: 6}
LINK_REACH = 0.3  # m from another link to the camera
MIN_LINK_ROTATION = math.radians(10.0)  # less leaves it open whether the part or the camera rides
MIN_ASPECT_ERROR = 0.005  # between fx and fy; a calibration of square pixels leaves less
UNITS = {"millimeters": 0.001, "centimeters": 0.01, "inches": 0.0254}
RADIAL_STEP = -0.1  # of k1
RADIAL_ERRORS = np.linspace(-4.0, 6.0, 41)  # times that, which are tried
# The share of a jump's chi-square that a fault may leave. A kinematic fault is undone exactly, and
# a lens's only roughly. A wrong aspect also tilts each fit in a way of its own, but is rarely true.
KINEMATIC, LENS, ASPECT = 0.06, 0.25, 0.8
RECALIBRATE = "Calibrate the camera, or correct the simulator's CameraInfo."
UNMIRROR = "Switch off mirroring and flipping in the camera's driver."


@dataclass(frozen=True, eq=False)
class Fault:
    """A hypothesis. `corrected` gives a keyframe's true landmarks (N, 4, 3) in the target frame.

    `unexplained` is the share of a jump's chi-square that it may leave, and `freedom` counts the
    numbers that were fitted for it. `rectified` is the setting that would mend it, if one would.
    """

    reason: Reason
    cause: str
    remedy: str
    corrected: Callable[[Keyframe], Floats]
    unexplained: float = KINEMATIC
    freedom: int = 0
    rectified: bool | None = None

    def misfit(self, motion: Motion) -> float:
        """Return the chi-square of the motion's best pair, or NaN if the fault cannot tell."""
        return float(motion.misfits(motion.gaps(*map(self.corrected, motion.ends))).min())


def possible_faults(motions: Sequence[Motion]) -> Iterator[Fault]:
    """Yield each kind of fault, fitted to these motions."""
    newest = motions[-1].end.frame
    kinematics = newest.kinematics
    if not (kinematics and kinematics.is_fixed):
        yield from _calibration_faults(newest.camera, newest.alternate_calibration)
        yield _radial_distortion(motions)
        yield from _wrong_units(motions[-1].end)
        yield from _mirrored_images()
        yield from (_wrong_mount(motions, reach) for reach in MOUNT_REACHES)
        if kinematics:
            yield _time_offset(motions, kinematics.time_offset)
    for link in kinematics.moving_frames if kinematics else ():
        yield from _wrong_link(motions, link)


def _wrong_mount(motions: Sequence[Motion], reach: float) -> Fault:
    step = fit_mount(motions, lambda keyframe: keyframe.target_from_camera, reach)
    remedy = "Check the hand-eye transform and the calibration."
    if mount := motions[-1].end.frame.mount:
        remedy = (
            "Check the calibration, and that the images' frame is the optical one. This hand-eye "
            f"transform would fit: {mount.moved(step).publisher_command}"
        )
    return Fault(
        Reason.WRONG_MOUNT,
        f"The camera is {1000 * math.hypot(*step[:3, 3]):.0f} mm and "
        f"{math.degrees(angle_between(step, np.eye(4))):.1f} degrees from where TF mounts it",
        remedy,
        lambda keyframe: keyframe.target_from_camera @ step @ keyframe.landmarks,
        freedom=MOUNT_REACHES[reach],
    )


def _wrong_link(motions: Sequence[Motion], link: str) -> Iterator[Fault]:
    def holder_of(keyframe: Keyframe) -> Pose:
        kinematics, unknown = keyframe.frame.kinematics, np.full((4, 4), np.nan)
        return kinematics.moving_frames.get(link, unknown) if kinematics else unknown

    def tells(motion: Motion) -> bool:
        """Whether the link rotates, and not as the given camera does."""
        start, end = (inverse(holder_of(end)) @ end.target_from_camera for end in motion.ends)
        rotation = angle_between(*map(holder_of, motion.ends))
        return rotation > MIN_LINK_ROTATION and not np.allclose(start, end, atol=1e-6)

    if len(telling := list(filter(tells, motions))) < 2:
        return
    pose = fit_mount(telling, holder_of, LINK_REACH)
    kinematics = motions[-1].end.frame.kinematics
    assert kinematics
    mount = Mount(
        link, kinematics.optical, pose @ inverse(kinematics.optical_from_camera), np.eye(4)
    )
    if given := motions[-1].end.frame.mount:
        mount = replace(
            given, parent=link, parent_from_child=pose @ inverse(given.holder_from_camera)
        )
    yield Fault(
        Reason.WRONG_MOUNT,
        f"The camera rides on '{link}', but TF mounts it on another link",
        f"This hand-eye transform would fit: {mount.publisher_command}",
        lambda keyframe: holder_of(keyframe) @ pose @ keyframe.landmarks,
        freedom=7,
    )


def _wrong_units(newest: Keyframe) -> Iterator[Fault]:
    if not (mount := newest.frame.mount) or mount.inverted:
        return

    def corrected(meters: float, keyframe: Keyframe) -> Floats:
        hand = keyframe.target_from_camera @ inverse(mount.parent_from_camera)
        scaled = rigid(hand[:3, :3], meters * hand[:3, 3])
        return scaled @ mount.parent_from_camera @ keyframe.landmarks

    for unit, meters in UNITS.items():
        cause = f"TF gives the position of '{mount.parent}' in {unit}"
        yield Fault(Reason.WRONG_MOUNT, cause, "Publish it in meters.", partial(corrected, meters))


def _best_of(motions: Sequence[Motion], candidates: Callable[[Keyframe], Floats]) -> int:
    """The middle index of those corrected landmarks (C, N, 4, 3) that fit best."""
    misfits = [
        np.nan_to_num(m.misfits(m.gaps(*map(candidates, m.ends))).min(axis=1), nan=m.misfit)
        for m in motions
    ]
    costs = np.log1p(np.array(misfits) / OUTLIER).sum(axis=0)
    fitting = np.flatnonzero(costs < costs.min() + 0.5)
    return int(fitting[len(fitting) // 2])


def _time_offset(motions: Sequence[Motion], given: float) -> Fault:
    best = _best_of(motions, lambda keyframe: keyframe.trajectory()[:, None] @ keyframe.landmarks)
    offset = TIME_OFFSETS[best]
    return Fault(
        Reason.WRONG_TIME,
        f"The images are stamped about {abs(offset):.2f} s too {'late' if offset < 0 else 'early'}",
        f"Correct the camera's clock or stamps, or set time_offset to {given + offset:.2f}.",
        lambda keyframe: keyframe.trajectory()[best] @ keyframe.landmarks,
        freedom=1,
    )


def _calibration_faults(camera: Camera, other: AlternateCalibration | None) -> Iterator[Fault]:
    if other:
        finding = describe_alternate_calibration(other)
        yield Fault(
            Reason.WRONG_CALIBRATION,
            finding.cause,
            finding.remedy,
            lambda keyframe: _refitted(keyframe, other.camera, other.camera_from_other),
            LENS,
            rectified=other.rectified,
        )
    for name, square in square_pixel_cameras(camera).items():
        yield Fault(
            Reason.WRONG_CALIBRATION,
            describe_wrong_aspect(camera, name),
            RECALIBRATE,
            partial(_refitted, camera=square, given_from_camera=np.eye(4)),
            ASPECT,
        )


def _radial_distortion(motions: Sequence[Motion]) -> Fault:
    camera = motions[-1].end.frame.camera
    k1, *others = camera.distortion or (0.0,)
    bent = replace(camera, distortion=(k1 + RADIAL_STEP, *others))

    @lru_cache(maxsize=2 * len(motions))
    def candidates(keyframe: Keyframe) -> Floats:
        given = keyframe.target_from_camera @ keyframe.landmarks
        step = _refitted(keyframe, bent, np.eye(4)) - given
        return given + RADIAL_ERRORS[:, None, None, None] * step

    best = _best_of(motions, candidates)
    return Fault(
        Reason.WRONG_CALIBRATION,
        f"The lens distorts unlike its calibration: k1 is about "
        f"{k1 + RADIAL_STEP * RADIAL_ERRORS[best]:.2f}, not {k1:.2f}",
        "Calibrate the camera, and check the setting rectified.",
        lambda keyframe: candidates(keyframe)[best],
        LENS,
        freedom=1,
    )


def describe_alternate_calibration(other: AlternateCalibration) -> InputError:
    """Return the finding that this half of CameraInfo is the one that fits the images."""
    kind = "rectified" if other.rectified else "not rectified"
    return InputError(
        f"The images are {kind}, whatever their topic is called",
        f"Set rectified to {str(other.rectified).lower()}.",
    )


def square_pixel_cameras(camera: Camera) -> dict[str, Camera]:
    """Return the cameras whose fx or whose fy is changed to the other, if the two differ."""
    if abs(camera.fy / camera.fx - 1) < MIN_ASPECT_ERROR:
        return {}
    return {"fy": replace(camera, fy=camera.fx), "fx": replace(camera, fx=camera.fy)}


def describe_wrong_aspect(camera: Camera, name: str) -> str:
    """Return the cause of a calibration whose focal length of that name does not fit the images."""
    return (
        f"The calibration's {name} is wrong: fx is {camera.fx:.1f} and fy {camera.fy:.1f}, but the "
        "images have square pixels"
    )


def _refitted(keyframe: Keyframe, camera: Camera, given_from_camera: Pose) -> Floats:
    """The landmarks of the poses at which another camera sees the boxes in the same pixels."""
    landmarks = []
    for pose, part in zip(keyframe.poses, keyframe.parts, strict=True):
        pixels = keyframe.frame.camera.project(transform(pose, part.corners))
        start = inverse(given_from_camera) @ pose
        rotation, position = cv2.solvePnPRefineLM(
            part.corners,
            camera.rays(pixels),
            np.eye(3),
            np.zeros(4),
            cv2.Rodrigues(start[:3, :3])[0],
            start[:3, 3:].copy(),
        )
        landmarks.append(landmarks_of(rigid(cv2.Rodrigues(rotation)[0], position.ravel()), part))
    return keyframe.target_from_camera @ given_from_camera @ np.array(landmarks)


def _mirrored_images() -> Iterator[Fault]:
    """A part with a mirror plane is found all the same. Which way its x then points is unknown."""

    def corrected(signs: Sequence[int], keyframe: Keyframe) -> Floats:
        return keyframe.target_from_camera @ (np.outer(signs, (1, 1, 0)) * keyframe.landmarks)

    for way, signs in (("left to right", (-1, 1, 1, 1)), ("top to bottom", (1, -1, 1, 1))):
        yield Fault(
            Reason.WRONG_CALIBRATION,
            f"The images are mirrored from {way}",
            UNMIRROR,
            partial(corrected, signs),
            freedom=1,
        )
