"""A frame's detections as one line of JSON."""

import json
import math
from typing import Any

from statrec_ros.localization.detection import Detection, ImagePose, Result


def result_line(result: Result) -> str:
    """The line of a frame that was searched."""
    frame, detections = result.frame, [_detection(found) for found in result.detections]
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


def _detection(found: Detection) -> dict[str, Any]:
    return {
        "label": found.label,
        "score": float(found.score),
        "pickable": found.pickable,
        **({"reason": found.reason.value} if found.reason else {}),
        **(_image_pose(found.image_pose) if found.image_pose else _metric_pose(found)),
        "pixel": [float(coordinate) for coordinate in found.pixel],
        "instance": int(found.instance),
        "search": found.proposer,
    }


def _metric_pose(found: Detection) -> dict[str, Any]:
    return {
        "position": found.position.tolist(),
        "orientation": found.orientation.tolist(),
        "covariance": found.covariance.ravel().tolist(),
        "views": int(found.views),
    }


def _image_pose(found: ImagePose) -> dict[str, Any]:
    turn = {} if found.turn is None else {"turn_deg": math.degrees(found.turn)}
    return {"angle_deg": math.degrees(found.angle), "scale": found.scale, **turn}
