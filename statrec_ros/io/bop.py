"""Scenes and results in the formats of the BOP benchmark, which counts in millimeters."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, rigid
from statrec_ros.io.files import OutputKind, first_line_of
from statrec_ros.io.images import MILLIMETER, ImageDecoder, read_depth
from statrec_ros.localization.detection import Result, object_pose
from statrec_ros.training.evaluation import Case

T = TypeVar("T")

CAMERA_FRAME = "camera"
MIN_VISIBLE = 0.3  # of an instance; a more hidden one counts neither for nor against
IMAGE_FOLDERS = ("gray", "rgb", "depth")
# Those in whose frames BOP evaluates XYZ-IBD, ITODD-MV and IPD. XYZ-IBD has a photoneo too.
EVALUATED_SENSORS = ("xyz", "3dlong", "photoneo")
_CAMERAS, _TRUTH, _VISIBILITY = "scene_camera", "scene_gt", "scene_gt_info"

HEADER = "scene_id,im_id,obj_id,score,R,t,time\n"
BOP_RESULTS = OutputKind("a table of BOP results", lambda p: first_line_of(p) == HEADER.encode())


def is_scene(folder: Path) -> bool:
    """Whether the folder is a BOP scene."""
    return bool(sensors_of(folder))


def sensors_of(folder: Path) -> list[str]:
    """Return the names of a scene's sensors. That of the classic layout is the empty one."""
    files = (*folder.glob(f"{_CAMERAS}.json"), *folder.glob(f"{_CAMERAS}_*.json"))
    return sorted(file.stem.removeprefix(_CAMERAS)[1:] for file in files)


class Scene:
    """A scene's frames. Only `views` and `cases` read its ground truth.

    Of several sensors it reads one: `sensor`, which may also be its folder's name, or else the
    one that BOP evaluates, or else the first, with a preference for depth.
    """

    def __init__(self, folder: Path, with_depth: bool = True, sensor: str = "") -> None:
        self._folder, self._decoder = folder, ImageDecoder()
        self.sensor = _choose_sensor(folder, sensor)
        self._depths = self._numbered("depth") if with_depth else {}
        self._scales = self._table(_CAMERAS, lambda entry: float(entry.get("depth_scale", 1)))
        self._matrices = self._table(_CAMERAS, lambda entry: _camera_matrix(entry["cam_K"]))
        self.numbers = sorted(self._matrices)
        self._files = self._numbered("gray") | self._numbered("rgb")
        if missing := sorted(set(self._matrices) - set(self._files)):
            homes = " or ".join(f"{_path(folder, k, self.sensor).name}/" for k in ("rgb", "gray"))
            raise InputError(f"{folder} has no image {missing[0]} in {homes}", "Restore it.")

    def __len__(self) -> int:
        return len(self._matrices)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.frame, self.numbers)

    def views(self, object_id: int | None) -> list[View]:
        """The frames that show the object, with its first instance. None means the only one."""
        truth = self._instances(object_id)
        shown = [number for number in self.numbers if truth.get(number)]
        firsts = (truth[number][min(truth[number])] for number in shown)
        return [
            View(frame.image, frame.camera, pose, frame.name, depth=frame.depth)
            for pose, frame in zip(firsts, map(self.frame, shown), strict=True)
        ]

    def cases(self, object_id: int | None) -> Iterator[Case]:
        """Every frame, with all instances of the object."""
        truth, faint = self._instances(object_id), {}
        if _path(self._folder, _VISIBILITY, self.sensor, ".json").is_file():
            faint = self._table(_VISIBILITY, _hardly_visible)
        for number in self.numbers:
            poses, hidden = truth.get(number, {}), faint.get(number, set())
            yield Case(
                self.frame(number),
                tuple(pose for place, pose in poses.items() if place not in hidden),
                tuple(pose for place, pose in poses.items() if place in hidden),
            )

    def _instances(self, object_id: int | None) -> dict[int, dict[int, Pose]]:
        """The object's poses, by frame and by their place in its list."""
        truth = self._table(_TRUTH, lambda found: [(int(e["obj_id"]), _pose(e)) for e in found])
        present = sorted({number for found in truth.values() for number, _ in found})
        if object_id is None and len(present) == 1:
            object_id = present[0]
        if object_id not in present:
            raise InputError(
                f"{self._folder} shows the objects {present}", "Choose one with --object-id."
            )
        return {
            frame: {place: pose for place, (kind, pose) in enumerate(found) if kind == object_id}
            for frame, found in truth.items()
        }

    def frame(self, number: int) -> Frame:
        """Read the frame with one of the `numbers`."""
        image = self._decoder.read(self._files[number])
        (fx, _, cx), (_, fy, cy), _ = self._matrices[number].tolist()
        camera = Camera(image.shape[1], image.shape[0], fx, fy, cx, cy)
        frame = Frame(image, camera, self._files[number].stem, frame_id=CAMERA_FRAME)
        if number not in self._depths:
            return frame
        try:
            unit = self._scales[number] * MILLIMETER
            return replace(frame, depth=read_depth(self._depths[number], unit))
        except InputError as error:
            return replace(frame, depth_fault=str(error))

    def _table(self, name: str, convert: Callable[[Any], T]) -> dict[int, T]:
        path = _path(self._folder, name, self.sensor, ".json")
        try:
            return {int(n): convert(entry) for n, entry in json.loads(path.read_bytes()).items()}
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(
                f"Cannot read {path} ({type(error).__name__}: {error})",
                "Check it against the BOP format.",
            ) from error

    def _numbered(self, kind: str) -> dict[int, Path]:
        files = _path(self._folder, kind, self.sensor).glob("*")
        return {int(file.stem): file for file in files if file.stem.isdecimal()}


def _path(folder: Path, name: str, sensor: str, suffix: str = "") -> Path:
    return folder / (f"{name}_{sensor}{suffix}" if sensor else f"{name}{suffix}")


def _choose_sensor(folder: Path, wanted: str) -> str:
    sensors, wanted = sensors_of(folder), wanted.strip("/")
    if not any(sensors):
        return ""

    def names(sensor: str) -> list[str]:
        return [sensor, *(_path(folder, kind, sensor).name for kind in IMAGE_FOLDERS)]

    def rank(sensor: str) -> tuple[bool, int, bool]:
        gray, rgb, depth = (_path(folder, kind, sensor).is_dir() for kind in IMAGE_FOLDERS)
        return not (gray or rgb), ["", *EVALUATED_SENSORS, sensor].index(sensor), not depth

    if candidates := [sensor for sensor in sensors if not wanted or wanted in names(sensor)]:
        return min(candidates, key=rank)
    raise InputError(
        f"{folder} has no sensor '{wanted}'",
        f"Choose among {', '.join(filter(None, sensors))} with --image-topic.",
    )


def _hardly_visible(entries: Any) -> set[int]:
    return {place for place, entry in enumerate(entries) if entry["visib_fract"] < MIN_VISIBLE}


def _matrix(numbers: Any) -> Any:
    return np.asarray_chkfinite(numbers, float).reshape(3, 3)


def _camera_matrix(numbers: Any) -> Any:
    if (matrix := _matrix(numbers))[2, :2].any():
        raise ValueError("cam_K is transposed")
    return matrix


def _pose(entry: Any) -> Pose:
    position_mm = np.asarray_chkfinite(entry["cam_t_m2c"], float).reshape(3)
    return rigid(_matrix(entry["cam_R_m2c"]), position_mm / 1000)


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
            placing = _spaced(pose[:3, :3]), _spaced(pose[:3, 3] / MILLIMETER)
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
