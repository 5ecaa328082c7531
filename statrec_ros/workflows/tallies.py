"""What became of the searched frames, as both fronts report it."""

import math
from collections import Counter, deque

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import depth_misfit
from statrec_ros.localization.detection import DepthUse, Result, Shift

RECENT_FRAMES = 5  # as many as a snapshot holds
FALLBACK = InputError(
    "The scene no longer matches the static background, which is therefore not used",
    "Put the camera and the scene back, or learn the background again.",
)
DISAGREEMENT = InputError(
    "The depth disagrees with the image, and is ignored",
    "Check its registration and its unit.",
)


class Tally:
    """Counts searched frames and which stage gave their answers, and keeps the last results.

    `shift` is what the last metric detection knew of parts that shift with the viewpoint.
    `fault` is the last fault of the set-up, and `faulty` counts the frames that had one.
    """

    def __init__(self) -> None:
        self.frames = self.answers = self.fallbacks = self.faulty = self._by_axes = 0
        self.fault: InputError | None = None
        self.shift: Shift | None = None
        self.warnings: Counter[str] = Counter()
        self.recent: deque[Result] = deque(maxlen=RECENT_FRAMES)

    def add(self, result: Result) -> None:
        """Count one."""
        self.frames += 1
        self.answers += len(result.detections)
        self.fallbacks += result.background == "fallback"
        self.faulty, self.fault = self.faulty + bool(result.fault), result.fault or self.fault
        self._by_axes += sum(found.proposer == "axes" for found in result.metric)
        if result.metric:
            self.shift = next(filter(None, (found.shift for found in result.metric)), None)
        self.warnings.update(map(str, result.warnings))
        self.recent.append(result)

    @property
    def axes_share(self) -> float:
        """The share of the answers that the per-axis search gave."""
        return self._by_axes / max(self.answers, 1)

    @property
    def shift_problem(self) -> InputError | None:
        """`shift` with its remedy."""
        if not (shift := self.shift):
            return None
        return InputError(
            f"Resting parts seem to shift with the viewpoint, by {1000 * shift.distance:.1f} mm "
            f"and {math.degrees(shift.angle):.2f} degrees, so covariances are widened",
            "Check the hand-eye transform, for which training again prints a correction, "
            "and time_offset. The target frame must be one in which the parts rest.",
        )

    @property
    def shift_warning(self) -> str:
        """`shift_problem` as text, or empty."""
        return str(self.shift_problem or "")


class DepthTally:
    """Counts detections by what depth and plane did for them, and frames with unfit depth.

    `fault` is the last reason for which depth was ignored, and `problem` that of the last frame.
    `scale` is that by which the depth was last divided.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.fault, self.problem, self.scale = "", "", 1.0

    def add(self, result: Result) -> None:
        """Count one."""
        frame, uses = result.frame, [found.depth for found in result.metric]
        unfit = frame.depth_fault or depth_misfit(frame)
        self.counts.update(f"depth/{use.value}" for use in uses if use is not DepthUse.NONE)
        self.counts.update(["depth/unfit"] * bool(unfit))
        self.problem = unfit or (str(DISAGREEMENT) if DepthUse.DISAGREES in uses else "")
        self.fault = self.problem or self.fault
        for found in result.metric:
            self.scale = found.depth_scale if found.depth is DepthUse.USED else self.scale
        if frame.camera_from_plane is not None:
            self.counts.update(
                "plane/resting" if found.resting else "plane/free" for found in result.metric
            )

    def __str__(self) -> str:
        sentences = {
            "depth/used": "Depth gave or refined {} poses.",
            "depth/disagrees": "Depth was ignored for {} poses.",
            "depth/unfit": "The depth of {} frames did not fit their image.",
            "plane/resting": "{} parts rest on the plane.",
            "plane/free": "{} parts are off the plane, and were left free.",
        }
        said = [text.format(n) for key, text in sentences.items() if (n := self.counts[key])]
        if round(self.scale, 3) != 1:
            said.append(f"The depth is off by {self.scale - 1:+.1%}, which was corrected.")
        return " ".join([*said, self.fault]).strip()
