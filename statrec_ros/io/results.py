"""Results as text: a frame's JSON line, the statistics of many frames, and planned poses."""

import csv
import io
import json
import math
import re
from collections import Counter, deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import yaml

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import depth_misfit
from statrec_ros.geometry.poses import Pose, to_quaternion
from statrec_ros.io.files import OutputKind, first_line_of, head_of
from statrec_ros.localization.detection import DepthUse, Detection, ImagePose, Result, Shift
from statrec_ros.localization.velocity import Velocity
from statrec_ros.picking.grasps import Grasp

RECENT_FRAMES = 5  # as many as a snapshot holds
FALLBACK = InputError(
    "The scene no longer matches the static background, which is therefore not used",
    "Put the camera and the scene back, or learn the background again.",
)
DISAGREEMENT = InputError(
    "The depth disagrees with the image",
    "Check its registration and its unit.",
)

PLAN_COLUMNS = ("frame_id", "x", "y", "z", "qx", "qy", "qz", "qw")
_HEADER = ",".join(PLAN_COLUMNS) + "\n"
_START = re.compile(rb'(\{\s*")?frame_id"?: ')  # of a plan in any format but CSV
_FORMULA = re.compile(r"[=+\-@\s]")  # what a spreadsheet computes, or skips before a formula


def result_line(result: Result) -> str:
    """The line of a frame that was searched."""
    frame, detections = result.frame, [_detection(found) for found in result.detections]
    entry = _entry(frame.name, frame.stamp_ns, frame.frame_id, result.seconds, detections)
    entry |= {"search_seconds": result.search_seconds, "status": result.status}
    if result.fault:
        entry["fault"] = str(result.fault)
    if result.cut_short:
        entry["cut_short"] = True
    if result.next_view is not None:
        entry["next_view"] = _pose(result.next_view)
    if result.background:
        entry["background"] = result.background
    return json.dumps(entry)


def dropped_line(name: str, stamp_ns: int, frame_id: str, why: str) -> str:
    """The line of a frame that could not be searched."""
    entry = _entry(name, stamp_ns, frame_id, 0.0, [])
    return json.dumps(entry | {"status": "fault", "dropped": why})


def _entry(
    name: str, stamp_ns: int, frame_id: str, seconds: float, detections: list[Any]
) -> dict[str, Any]:
    return {
        "frame": name,
        "stamp": stamp_ns / 10**9,
        "frame_id": frame_id,
        "seconds": seconds,
        "detections": detections,
    }


def _detection(found: Detection) -> dict[str, Any]:
    return {
        "label": found.label,
        "score": float(found.score),
        "pickable": found.pickable,
        **({"reason": found.reason.value} if found.reason else {}),
        **(_image_pose(found.image_pose) if found.image_pose else _metric_pose(found)),
        "pixel": [float(coordinate) for coordinate in found.pixel],
        "instance": int(found.instance),
        "visible": round(found.visible, 3),
        **({} if found.grasps is None else {"grasps": list(map(_grasp, found.grasps))}),
        **({"failed_picks": found.failed_picks} if found.failed_picks else {}),
        "search": found.proposer,
    }


def _grasp(grasp: Grasp) -> dict[str, Any]:
    return {"name": grasp.name, **_pose(grasp.pose)}


def _pose(pose: Pose) -> dict[str, Any]:
    return {"position": pose[:3, 3].tolist(), "orientation": to_quaternion(pose).tolist()}


def _metric_pose(found: Detection) -> dict[str, Any]:
    return {
        **_pose(found.pose),
        "covariance": found.covariance.ravel().tolist(),
        "views": int(found.views),
        **(_velocity(found.motion) if found.motion else {}),
    }


def _velocity(motion: Velocity) -> dict[str, Any]:
    return {
        "velocity": motion.mean.tolist(),
        "velocity_covariance": motion.covariance.ravel().tolist(),
        "moving": motion.is_significant,
    }


def _image_pose(found: ImagePose) -> dict[str, Any]:
    turn = {} if found.turn is None else {"turn_deg": math.degrees(found.turn)}
    return {"angle_deg": math.degrees(found.angle), "scale": found.scale, **turn}


class Statistics:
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


class DepthStatistics:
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
        self.problem = unfit or (
            str(DISAGREEMENT) if {DepthUse.DISAGREES, DepthUse.CONTRADICTS} & set(uses) else ""
        )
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
            "depth/contradicts": "Depth contradicts {} poses, which are not pickable.",
            "depth/unfit": "The depth of {} frames did not fit their image.",
            "plane/resting": "{} parts rest on the plane.",
            "plane/free": "{} parts are off the plane, and were left free.",
        }
        said = [text.format(n) for key, text in sentences.items() if (n := self.counts[key])]
        if round(self.scale, 3) != 1:
            said.append(f"The depth is off by {self.scale - 1:+.1%}, which was corrected.")
        return " ".join([*said, self.fault]).strip()


def plan_text(frame_id: str, poses: Sequence[Pose], suffix: str = ".json") -> str:
    """The content of a file with this suffix."""
    entries = list(map(_pose, poses))
    plan = {"frame_id": frame_id, "poses": entries}
    match suffix.lower():
        case ".json" | "":
            return json.dumps(plan, indent=2) + "\n"
        case ".jsonl":
            return "".join(json.dumps({"frame_id": frame_id} | entry) + "\n" for entry in entries)
        case ".yaml" | ".yml":
            return yaml.safe_dump(plan, default_flow_style=None, sort_keys=False, width=200)
        case ".csv":
            return _table(frame_id, [e["position"] + e["orientation"] for e in entries])
    raise InputError(f"A plan cannot be a {suffix} file", "Name a .json, .jsonl, .yaml or .csv.")


def _table(frame_id: str, rows: list[list[float]]) -> str:
    """Return the CSV, in which a spreadsheet takes the frame's name for text whatever it is."""
    cell = f"'{frame_id}" if _FORMULA.match(frame_id) else frame_id
    # Some spreadsheets also begin a new cell at a semicolon or a tab, unless it is quoted.
    quoting: Final = csv.QUOTE_NONNUMERIC if re.search(r"[;\s]", cell) else csv.QUOTE_MINIMAL
    writer = csv.writer(table := io.StringIO(), lineterminator="\n", quoting=quoting)
    writer.writerows([cell, *row] for row in rows)
    return _HEADER + table.getvalue()


def _is_plan(path: Path) -> bool:
    line, text = first_line_of(path), head_of(path)
    if not _START.match(text):
        return line == _HEADER.encode()
    try:
        keys = set(yaml.safe_load(line if line.startswith(b'{"') else text))
    except yaml.YAMLError:
        return False
    return keys in ({"frame_id", "poses"}, {"frame_id", "position", "orientation"})


PLAN = OutputKind("a plan of views", _is_plan)
