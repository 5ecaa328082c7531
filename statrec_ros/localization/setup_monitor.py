"""Keeps poses from being pickable while parts' jumps follow the arm and one fault explains them."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame, mirrored
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, angle_between, distance_between, inverse
from statrec_ros.geometry.transform_link import same_mount
from statrec_ros.localization.covariance import largest_sigmas
from statrec_ros.localization.detection import Detection, Result, object_pose
from statrec_ros.localization.fusion import STANDSTILL
from statrec_ros.localization.keyframes import Keyframe, Motion
from statrec_ros.localization.reporting import reason_against
from statrec_ros.localization.setup_faults import KINEMATIC, UNMIRROR, Fault, possible_faults
from statrec_ros.localization.tracking import is_on_robot
from statrec_ros.settings import LocalizerSettings

KEYFRAME_STEP = (0.05, math.radians(20.0))  # m or rad of the camera, over which a fault shows
KEYFRAME_NS = 2 * 10**8  # after which a part that has jumped makes one, wherever the camera is
WINDOW = 8  # motions
AT_REST = 12.0  # chi-square below which a part has not jumped
MIN_INLIERS = 3  # motions, between as many viewpoints; two parts in two nests could feign fewer
PROVEN = 5  # inliers; a fault with fewer lapses when they have left the window
MIN_REFUTATIONS = 2  # motions in a row in which a part rests, though the fault would have it jump
MARGIN = 0.8  # of a pickable pose's largest standard deviation, from which a fault matters
EXACT = 0.005  # of a jump's chi-square, that a fitted mount may leave if it has no fourth inlier
MOVE_COST = 3.0  # nats of evidence for each part that did move just before, as more may follow
FREEDOM_COST = 0.7  # nats for each fitted number, so that the simplest sufficient fault is named

MIRRORED = InputError(
    "Parts are found only in the mirror image, so the images or the parts are mirrored", UNMIRROR
)
MIRROR_TRIALS = (
    3,
    12,
    48,
    192,
    768,
    3072,
)  # frames without a pickable part so far; each costs a search

Search = Callable[[Frame], Result]


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """A fault, the motions that it explains, and the median jump among those in meters."""

    fault: Fault
    inliers: tuple[Motion, ...]
    cost: float
    jump: float
    proven: bool

    @property
    def problem(self) -> InputError:
        """The message for users."""
        return InputError(
            f"Nothing is pickable, since resting parts jump by {1000 * self.jump:.0f} mm as the "
            f"arm moves. {self.fault.cause}",
            self.fault.remedy,
        )


class SetupMonitor:
    """Watches one camera's results in a target frame. `diagnosis` is None while all is well."""

    def __init__(self) -> None:
        self.diagnosis: Diagnosis | None = None
        self._motions: deque[Motion] = deque(maxlen=WINDOW)
        self._last: Keyframe | None = None
        self._refutations = self._checked_ns = 0

    def observe(
        self,
        frame: Frame,
        detections: Sequence[Detection],
        parts: Mapping[str, Part],
        settings: LocalizerSettings,
    ) -> None:
        """Take a frame's detections. Those count that this frame alone would make pickable."""
        if not is_on_robot(frame) or self._is_too_soon(frame):
            return
        unfused = (replace(found, estimate=found.unfused or found.estimate) for found in detections)
        sure = [found for found in unfused if _is_sure(found, parts[found.label], settings)]
        if not sure:
            return
        keyframe, self._checked_ns = Keyframe.of(frame, sure, parts), frame.stamp_ns
        if self._last and self._follow_changes(self._last, keyframe):
            self.diagnosis = _diagnose(self._motions, settings)
        motion = Motion.between(self._last, keyframe) if self._last else None
        if motion and not _makes_keyframe(motion):
            if _is_near(*motion.cameras, *STANDSTILL) and motion.misfit < AT_REST:
                self._last = keyframe  # so that a long rest leaves no old start
            return
        self._last = keyframe
        if motion:
            self._motions.append(motion)
            self._judge(motion, settings)

    def _is_too_soon(self, frame: Frame) -> bool:
        """Whether the last check was a moment ago and from about here, as for most of a video."""
        last, camera = self._last, frame.camera_pose
        recent = 0 < frame.stamp_ns - self._checked_ns < KEYFRAME_NS
        return bool(recent and last and _is_near(last.target_from_camera, camera, *STANDSTILL))

    def _judge(self, newest: Motion, settings: LocalizerSettings) -> None:
        standing = self.diagnosis
        if standing and newest.misfit > AT_REST:
            self._refutations = 0
        elif standing and standing.fault.misfit(newest) > 2 * AT_REST:
            self._refutations += 1
        if self._refutations >= MIN_REFUTATIONS:
            self.diagnosis, self._refutations = None, 0
            self._motions.clear()
        elif newest.misfit > AT_REST:
            lasts = standing and (standing.proven or standing.inliers[-1] in self._motions)
            found = _diagnose(self._motions, settings)
            if found and standing and standing.proven:
                found = replace(found, proven=True)
            self.diagnosis = found or (standing if lasts else None)

    def _follow_changes(self, last: Keyframe, new: Keyframe) -> bool:
        """Keep what is still evidence after a change of the set-up, and say if there was one.

        Earlier motions tell at once whether a new mount is right, unless the camera was remounted.
        """
        before, after = last.frame.mount, new.frame.mount
        same_camera = (last.frame.camera, last.frame.frame_id) == (
            new.frame.camera,
            new.frame.frame_id,
        )
        if same_camera and same_mount(before, after):
            return False
        if (
            same_camera
            and before
            and after
            and before.parent == after.parent
            and not after.inverted
        ):
            step = inverse(before.parent_from_camera) @ after.parent_from_camera
            self._last = _remounted(last, step)
            motions = [
                Motion(_remounted(m.start, step), _remounted(m.end, step), m.pairs)
                for m in self._motions
            ]
        else:
            self._last, motions = None, []
        self._motions, self._refutations = deque(motions, WINDOW), 0
        return True


def _is_sure(found: Detection, part: Part, settings: LocalizerSettings) -> bool:
    """An evident shift widens the covariance, and is itself what a fault has to explain."""
    covariance = found.covariance - (found.shift.covariance if found.shift else 0)
    sigmas = largest_sigmas(covariance, object_pose(found, part), part)
    return reason_against(found.score, (*sigmas, 0.0), settings) is None


def _remounted(keyframe: Keyframe, step: Pose) -> Keyframe:
    return replace(keyframe, target_from_camera=keyframe.target_from_camera @ step)


def _is_near(first: Pose, second: Pose, meters: float, radians: float) -> bool:
    return distance_between(first, second) < meters and angle_between(first, second) < radians


def _makes_keyframe(motion: Motion) -> bool:
    jumped = motion.seconds > KEYFRAME_NS / 1e9 and motion.misfit > AT_REST
    return jumped or not _is_near(*motion.cameras, *KEYFRAME_STEP)


def _diagnose(motions: Sequence[Motion], settings: LocalizerSettings) -> Diagnosis | None:
    """The fault that explains the jumps best, if it is evident and large enough to matter."""
    motions = list(motions)
    conveyed = _conveyor_misfits(motions)
    jumps = [m for m, misfit in zip(motions, conveyed, strict=True) if not _explains(misfit, m)]
    if len(jumps := [motion for motion in jumps if motion.misfit > AT_REST]) < MIN_INLIERS:
        return None
    weighed = (_weigh(fault, motions, jumps) for fault in possible_faults(motions))
    best = min(filter(None, weighed), key=lambda diagnosis: diagnosis.cost, default=None)
    return best if best and _matters(best, settings) else None


def _conveyor_misfits(motions: Sequence[Motion]) -> list[float]:
    """Each motion's chi-square if all parts travel at the median of their velocities."""
    if not motions:
        return []
    steps = [m.jumps[m.misfits(m.jumps).argmin(), :3] / m.seconds for m in motions]
    velocity = np.pad(np.median(steps, axis=0), (0, 6))
    misfits = [float(m.misfits(m.jumps - m.seconds * velocity).min()) for m in motions]
    steady = np.mean([_explains(*pair) for pair in zip(misfits, motions, strict=True)]) > 0.5
    return misfits if steady else [math.inf] * len(motions)


def _explains(misfit: float, motion: Motion, unexplained: float = KINEMATIC) -> bool:
    return misfit < max(min(AT_REST, motion.misfit / 3), unexplained * motion.misfit)


def _weigh(fault: Fault, motions: Sequence[Motion], jumps: Sequence[Motion]) -> Diagnosis | None:
    misfits = {motion: fault.misfit(motion) for motion in motions}
    explained = {m for m in motions if _explains(misfits[m], m, fault.unexplained)}
    inliers = [motion for motion in jumps if motion in explained and _closes_gap(fault, motion)]
    if len(inliers) < MIN_INLIERS or _viewpoints(inliers) < MIN_INLIERS:
        return None
    exact = all(misfits[m] < max(AT_REST / 2, EXACT * m.misfit) for m in inliers)
    if fault.freedom > 1 and len(inliers) == MIN_INLIERS and not exact:
        return None
    first = motions.index(inliers[0])
    against = sum(misfits[m] > 2 * AT_REST and m not in explained for m in motions[first:])
    moves = sum(m in jumps and misfits[m] > m.misfit / 2 for m in motions[:first])
    evidence = sum(math.log(m.misfit / (misfits[m] + AT_REST / 2)) for m in inliers)
    if len(inliers) <= 2 * against or (moves and evidence < MOVE_COST * moves):
        return None
    known = (m.misfit if math.isnan(misfits[m]) else misfits[m] for m in motions)
    cost = sum(math.log1p(misfit / AT_REST) for misfit in known) + FREEDOM_COST * fault.freedom
    sizes = [np.linalg.norm(m.jumps[:, :3], axis=1).min() for m in inliers]
    return Diagnosis(fault, tuple(inliers), cost, float(np.median(sizes)), len(inliers) >= PROVEN)


def _closes_gap(fault: Fault, motion: Motion) -> bool:
    """Whether it explains the jump in position too, which a large rotation would drown out."""
    gaps = motion.gaps(*map(fault.corrected, motion.ends))
    pair, position = motion.misfits(gaps).argmin(), np.repeat([1, 0, 0], 3)
    before, after = (motion.misfits(position * each)[pair] for each in (motion.jumps, gaps))
    return bool(after < max(AT_REST, 2 * fault.unexplained * before))


def _viewpoints(motions: Sequence[Motion]) -> int:
    """From how many different sides the camera has seen the parts."""
    distinct: list[Pose] = []
    for pose in (end.poses[0] for motion in motions for end in motion.ends):
        if not any(_is_near(pose, other, *np.divide(KEYFRAME_STEP, 2)) for other in distinct):
            distinct.append(pose)
    return len(distinct)


def _matters(diagnosis: Diagnosis, settings: LocalizerSettings) -> bool:
    """Whether the fault moves a pose by more than a pickable one's standard deviation may be."""
    ends = [end for motion in diagnosis.inliers for end in motion.ends]
    errors = np.concatenate(
        [diagnosis.fault.corrected(e) - e.target_from_camera @ e.landmarks for e in ends]
    )
    position, angle = np.linalg.norm(errors[:, :3, :2], axis=1).max(axis=0)
    return (
        position > MARGIN * settings.max_position_sigma or angle > MARGIN * settings.max_angle_sigma
    )


class SetupGuard:
    """The set-up checks of one camera. It outlives the models, so that a reload forgets no fault.

    `advice` is what the user should mend although no pose is wrong by it.
    """

    def __init__(self) -> None:
        self.advice: InputError | None = None
        self._monitor, self._use_other_half = SetupMonitor(), False
        self._empty_frames: int | None = 0  # None once a part has been found

    def search(
        self,
        search: Search,
        frame: Frame,
        parts: Mapping[str, Part],
        settings: LocalizerSettings,
    ) -> Result:
        """Return the frame's result, with its `fault` and nothing pickable if one is evident."""
        if self._use_other_half:
            frame = frame.with_alternate_calibration()
        result = search(frame)
        self._try_mirror_image(search, result)
        self._monitor.observe(frame, result.metric, parts, settings)
        if not (diagnosis := self._monitor.diagnosis):
            return self._with_advice(result)
        fault = diagnosis.fault
        if fault.rectified is not None:  # the images overrule their topic's name
            self._monitor, self._use_other_half = SetupMonitor(), not self._use_other_half
            advice = InputError(f"{fault.cause}, and are now taken so", fault.remedy)
            self.advice = advice if self._use_other_half else None
        found = [replace(d, reason=fault.reason) if d.estimate else d for d in result.detections]
        return self._with_advice(replace(result, detections=found, fault=diagnosis.problem))

    def _with_advice(self, result: Result) -> Result:
        return replace(result, warnings=(self.advice, *result.warnings)) if self.advice else result

    def _try_mirror_image(self, search: Search, result: Result) -> None:
        if self._empty_frames is None:
            return
        if any(found.pickable for found in result.detections):
            self._empty_frames = self.advice = None
            return
        self._empty_frames += 1
        if self._empty_frames in MIRROR_TRIALS and not self.advice:
            found = search(mirrored(result.frame)).detections
            self.advice = MIRRORED if any(each.pickable for each in found) else None
