"""A frame's detections as one line of JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import AnyFrame, Frame
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, quaternion_of
from statrec_ros.recognition.detection import Detection, ImageDetection, object_pose
from statrec_ros.recognition.tracking.tracker import camera_pose


@dataclass(frozen=True, eq=False)
class Result:
    """What was found in a frame, and how long all of it and the per-axis stage took.

    Given a static background, `background` is "static", or "fallback" if the frame did not match.
    `best_rejected` is the label and score of the best hypothesis that lost to "nothing".
    `fault` is what is wrong with the set-up, while that keeps all poses from being pickable.
    """

    frame: AnyFrame
    detections: Sequence[Detection]
    image_detections: Sequence[ImageDetection] = ()
    seconds: float = 0.0
    search_seconds: float = 0.0
    background: str = ""
    best_rejected: tuple[str, float] | None = None
    fault: InputError | None = None

    @property
    def found(self) -> list[Detection | ImageDetection]:
        """The detections of both kinds, best first."""
        both: list[Detection | ImageDetection] = [*self.detections, *self.image_detections]
        return sorted(both, key=lambda found: -found.score)

    @property
    def status(self) -> str:
        """One of "fault", "pickable", "none_pickable" and "empty"."""
        if self.fault or not self.found:
            return "fault" if self.fault else "empty"
        return "pickable" if any(found.pickable for found in self.found) else "none_pickable"


def seen_pose(frame: Frame, found: Detection, part: Part) -> Pose:
    """`camera_from_object` of a detection, whatever its target frame and its reported frame."""
    return inverse(camera_pose(frame)) @ object_pose(found, part)


def result_line(result: Result) -> str:
    """The line of a frame that was searched."""
    frame, detections = result.frame, [_detection(found) for found in result.found]
    entry = _entry(frame.name, frame.stamp_ns, frame.frame_id, result.seconds, detections)
    entry |= {"search_seconds": result.search_seconds, "status": result.status}
    if result.fault:
        entry["fault"] = str(result.fault)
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


def _detection(found: Detection | ImageDetection) -> dict[str, Any]:
    return {
        "label": found.label,
        "score": float(found.score),
        "pickable": found.pickable,
        **({"reason": found.reason.value} if found.reason else {}),
        **(_metric_pose(found) if isinstance(found, Detection) else _image_pose(found)),
        "pixel": [float(coordinate) for coordinate in found.pixel],
        "instance": int(found.instance),
        "search": found.search,
    }


def _metric_pose(found: Detection) -> dict[str, Any]:
    return {
        "position": found.pose[:3, 3].tolist(),
        "orientation": quaternion_of(found.pose).tolist(),
        "covariance": found.covariance.ravel().tolist(),
        "views": int(found.views),
    }


def _image_pose(found: ImageDetection) -> dict[str, Any]:
    turn = {} if found.turn is None else {"turn_deg": math.degrees(found.turn)}
    return {"angle_deg": math.degrees(found.angle), "scale": found.scale, **turn}
