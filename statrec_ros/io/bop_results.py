"""Detections in the BOP benchmark's results format: a CSV row each, in the camera's frame."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import inverse
from statrec_ros.io.depths import MILLIMETRE
from statrec_ros.io.outputs import OutputKind, first_line_of
from statrec_ros.localization.detection import Result, object_pose

HEADER = "scene_id,im_id,obj_id,score,R,t,time\n"
BOP_RESULTS = OutputKind("a table of BOP results", lambda p: first_line_of(p) == HEADER.encode())


@dataclass(frozen=True)
class BopRows:
    """Poses are those of the taught object frames, as the benchmark's truth is."""

    scene_id: int
    object_ids: Mapping[str, int]
    parts: Mapping[str, Part]

    def of(self, result: Result, index: int) -> list[str]:
        """The rows of a source's frame. Its `index` stands in for a name that is no number."""
        frame, rows = result.frame, []
        image_id = int(frame.name) if frame.name.isdecimal() else index
        for found in result.metric:
            pose = inverse(frame.camera_pose) @ object_pose(found, self.parts[found.label])
            ids = self.scene_id, image_id, self.object_ids[found.label]
            placing = _spaced(pose[:3, :3]), _spaced(pose[:3, 3] / MILLIMETRE)
            rows.append(",".join(map(str, (*ids, found.score, *placing, result.seconds))) + "\n")
        return rows


def object_ids(names: Collection[str], given: Sequence[str]) -> dict[str, int]:
    """Each class's number: as given by NAME=ID, else that which ends its name, else a free one."""
    ids = dict(_assignment(entry, names) for entry in given)
    endings = {name: int(end[0]) for name in names if (end := re.search(r"\d+$", name))}
    uses = Counter((endings | ids).values())
    ids = {name: number for name, number in endings.items() if uses[number] == 1} | ids
    free = (number for number in count(1) if number not in ids.values())
    return {name: ids[name] if name in ids else next(free) for name in sorted(names)}


def _assignment(entry: str, names: Collection[str]) -> tuple[str, int]:
    name, _, number = entry.rpartition("=")
    if name not in names or not number.isdecimal():
        raise InputError(
            f"--object-ids has {entry!r}",
            f"Write NAME=ID, with a whole number and one of {', '.join(sorted(names))}.",
        )
    return name, int(number)


def _spaced(numbers: Floats) -> str:
    return " ".join(map(str, numbers.ravel().tolist()))
