"""Planned camera poses as text: JSON, JSON lines, YAML or CSV."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import yaml

from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import Pose, to_quaternion
from statrec_ros.io.outputs import OutputKind, first_line_of, head_of

COLUMNS = ("frame_id", "x", "y", "z", "qx", "qy", "qz", "qw")
_HEADER = ",".join(COLUMNS) + "\n"
_START = re.compile(rb'(\{\s*")?frame_id"?: ')  # of a plan in any format but CSV
_FORMULA = re.compile(r"[=+\-@\s]")  # what a spreadsheet computes, or skips before a formula


def plan_text(frame_id: str, poses: Sequence[Pose], suffix: str = ".json") -> str:
    """The content of a file with this suffix."""
    entries = [
        {"position": pose[:3, 3].tolist(), "orientation": to_quaternion(pose).tolist()}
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
