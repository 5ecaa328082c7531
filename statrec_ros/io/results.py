"""A frame's detections as one line of JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import quaternion_of
from statrec_ros.recognition.detection import Detection


@dataclass(frozen=True, eq=False)
class Result:
    """What was found in a frame, best first, and how long all of it and the per-axis stage took."""

    frame: Frame
    detections: Sequence[Detection]
    seconds: float
    search_seconds: float


def result_line(result: Result) -> str:
    """The line of a frame that was searched."""
    frame, detections = result.frame, [_detection(found) for found in result.detections]
    entry = _entry(frame.name, frame.stamp_ns, frame.frame_id, result.seconds, detections)
    return json.dumps(entry | {"search_seconds": result.search_seconds})


def dropped_line(name: str, stamp_ns: int, frame_id: str, why: str) -> str:
    """The line of a frame that could not be searched."""
    return json.dumps(_entry(name, stamp_ns, frame_id, 0.0, []) | {"dropped": why})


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
        "pickable": bool(found.pickable),
        "position": found.pose[:3, 3].tolist(),
        "orientation": quaternion_of(found.pose).tolist(),
        "covariance": found.covariance.ravel().tolist(),
        "pixel": [float(coordinate) for coordinate in found.pixel],
        "instance": int(found.instance),
        "search": found.search,
    }
