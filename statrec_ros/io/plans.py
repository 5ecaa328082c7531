"""Planned camera poses as text: JSON, JSON lines, YAML or CSV."""

import csv
import io
import json
from collections.abc import Sequence

import yaml

from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import Pose, quaternion_of

COLUMNS = ("frame_id", "x", "y", "z", "qx", "qy", "qz", "qw")


def plan_text(frame_id: str, poses: Sequence[Pose], suffix: str = ".json") -> str:
    """The content of a file with this suffix."""
    entries = [
        {"position": pose[:3, 3].tolist(), "orientation": quaternion_of(pose).tolist()}
        for pose in poses
    ]
    plan = {"frame_id": frame_id, "poses": entries}
    match suffix.lower():
        case ".json" | "":
            return json.dumps(plan, indent=2) + "\n"
        case ".jsonl":
            return "".join(json.dumps({"frame_id": frame_id} | entry) + "\n" for entry in entries)
        case ".yaml" | ".yml":
            return yaml.safe_dump(plan, default_flow_style=None, sort_keys=False, width=200)
        case ".csv":
            rows = ([frame_id, *entry["position"], *entry["orientation"]] for entry in entries)
            csv.writer(table := io.StringIO(), lineterminator="\n").writerows([COLUMNS, *rows])
            return table.getvalue()
    raise InputError(f"A plan cannot be a {suffix} file", "Name a .json, .jsonl, .yaml or .csv.")
