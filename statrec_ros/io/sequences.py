"""Images without calibration: image folders, CSV files of boxes in them, and videos."""

import csv
import math
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np

from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.io.files import (
    CHECK_DISK,
    Draft,
    Inputs,
    OutputKind,
    StagedOutput,
    ends_with,
    has_content,
    naturally_sorted,
    require_replaceable,
    writing,
)
from statrec_ros.io.images import ImageDecoder
from statrec_ros.io.messages import require_pixel_limit

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".wmv")

BOX_COLUMNS = ("image", "x", "y", "width", "height")
_SYNONYMS = {"frame": "image", "file": "image", "filename": "image", "w": "width", "h": "height"}
_REMEDY = (
    f"Write the header {','.join(BOX_COLUMNS)}, then a row for each box, with its top left pixel."
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d?([.,])\d{3}")  # no image has 100,000 pixels to a side
_Rows = list[tuple[int, list[str]]]

# Every build of OpenCV with FFmpeg has these. Its wheels cannot write H.264.
CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
PACING = 8  # pictures whose stamps set the rate
RATES = (1.0, 120.0)  # Hz; the range that players cope with
UNSTAMPED_RATE = 2.0  # Hz; unrelated images need a moment each
MAX_VIDEO_SIDE = 4096  # px that players cope with

# OpenCV writes no metadata. So the mark follows the video, as padding that players skip: a `free`
# box in MPEG-4, a JUNK chunk in AVI and a Void element in Matroska.
_MARK = b"Overlays drawn by statrec."
_FREE_BOX = struct.pack(">I", 8 + len(_MARK)) + b"free"
_PADDING = {
    ".avi": b"JUNK" + struct.pack("<I", len(_MARK)),
    ".mkv": bytes([0xEC, 128 + len(_MARK)]),
}
VIDEO = OutputKind("a video that statrec has marked as its own", lambda p: ends_with(p, _MARK))


@dataclass(frozen=True)
class Still:
    """One image of a sequence. `read` gives it, or raises if it is damaged."""

    name: str
    stamp_ns: int
    read: Callable[[], Image]


def image_files(path: Path) -> list[Path]:
    """The image at `path`, or those in that folder, in natural order and without hidden ones."""
    files = (f for f in path.iterdir() if not f.name.startswith(".")) if path.is_dir() else [path]
    return naturally_sorted(file for file in files if file.suffix.lower() in IMAGE_SUFFIXES)


def stills_of(files: list[Path]) -> list[Still]:
    """Files are named by their stems, and have no stamps."""
    decoder = ImageDecoder()
    return [Still(file.stem, 0, partial(decoder.read, file)) for file in files]


def is_video(path: Path) -> bool:
    """Whether the file is named like a video."""
    return path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES


class Video:
    """A video's frames, named by their indices and stamped from its start.

    Its length is what the file claims. `frames_read` is less in the end if it was cut off.
    """

    def __init__(self, path: Path) -> None:
        self._capture, self.frames_read = cv2.VideoCapture(str(path.resolve())), 0
        sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
        width, height = (round(self._capture.get(side)) for side in sides)
        require_pixel_limit(width, height, str(path))
        if not self._capture.grab():
            raise InputError(f"Cannot read the video {path}", "Copy it again, or save it as H.264.")

    def __len__(self) -> int:
        return max(round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    def __iter__(self) -> Iterator[Still]:
        for index in count():
            image, self.frames_read = self._capture.retrieve()[1], index + 1
            stamp_ns = round(self._capture.get(cv2.CAP_PROP_POS_MSEC) * 10**6)
            yield Still(str(index), stamp_ns, image.copy)
            if not self._capture.grab():
                return


@dataclass(frozen=True)
class BoxRow:
    """A box's x, y, width and height, the `image_key` of its image, and its line in the file."""

    image: str
    box: tuple[float, ...]
    line: int


def image_key(name: str) -> str:
    """What a frame's name is matched by. Spreadsheets drop the zeros in front of a number."""
    return str(int(name)) if name.isdecimal() else name


def read_boxes(path: Path) -> list[BoxRow]:
    """The rows below the header, whose columns may be in any order."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path}: {error}", "Save it as CSV in UTF-8.") from error
    for delimiter in ",;\t":
        rows = enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), start=1)
        for _, row in rows:
            names = [_SYNONYMS.get(name := cell.strip().lower(), name) for cell in row]
            if set(BOX_COLUMNS) <= set(names):
                filled = [(line, cells) for line, cells in rows if "".join(cells).strip()]
                return _box_rows(path, delimiter, names, filled)
    raise InputError(f"{path} has no header with the columns of a box", _REMEDY)


def _box_rows(path: Path, delimiter: str, names: list[str], rows: _Rows) -> list[BoxRow]:
    fields = {line: _fields(path, names, line, cells) for line, cells in rows}
    numbers = [(line, number) for line, (_, *box) in fields.items() for number in box]
    _require_clear_decimals(path, numbers, "." if delimiter == "," else "")
    return [_box_row(path, line, *fields[line]) for line in fields]


def _fields(path: Path, names: list[str], line: int, cells: list[str]) -> list[str]:
    """Return a row's cells under `BOX_COLUMNS`. More cells than names mean a split number."""
    places, surplus = [names.index(column) for column in BOX_COLUMNS], cells[len(names) :]
    if max(places) >= len(cells) or any(surplus) or (surplus and names[-1] not in BOX_COLUMNS):
        raise InputError(
            f"Line {line} of {path} has {len(cells)} cells under {len(names)} names: {cells}",
            "Write a cell for each column, and numbers without commas.",
        )
    return [cells[place].strip() for place in places]


def _require_clear_decimals(path: Path, numbers: list[tuple[int, str]], known: str) -> None:
    """Refuse 1,305 or 1.305, unless its mark is the decimal one: `known`, or the others'."""
    clear = "".join(number for _, number in numbers if not _THOUSANDS.fullmatch(number))
    decimal = next((mark for mark in ".," if mark in known + clear), "")
    for line, number in numbers:
        if (match := _THOUSANDS.fullmatch(number)) and match[1] != decimal:
            whole, fraction = number.split(match[1])
            raise InputError(
                f"Line {line} of {path} has '{number}', "
                f"which may be {whole}{fraction} or {whole}.{fraction}",
                f"Write {whole}{fraction}, without a thousands separator, or {whole}.{fraction}0.",
            )


def _box_row(path: Path, line: int, image: str, *numbers: str) -> BoxRow:
    try:
        box = tuple(float(number.replace(",", ".")) for number in numbers)
        if not (math.isfinite(sum(box)) and min(box[2:]) > 0):
            raise ValueError
    except ValueError as error:
        raise InputError(f"Line {line} of {path} is not a box: {numbers}", _REMEDY) from error
    file = PureWindowsPath(image)  # which takes either kind of slash
    stem = file.stem if file.suffix.lower() in IMAGE_SUFFIXES else file.name
    return BoxRow(image_key(stem), box, line)


class StagedVideo(StagedOutput):
    """A video whose size the first picture sets. Without any picture, there is no file."""

    def __init__(self, path: Path, inputs: Inputs, notify: Callable[[str], object]) -> None:
        if path.suffix.lower() not in CODECS:
            raise InputError(f"Cannot write {path} as a video", f"End it in {', '.join(CODECS)}.")
        require_replaceable(path, VIDEO, inputs)
        super().__init__(has_content(path))
        self._path, self._notify, self._draft = path, notify, Draft(path, path.suffix)
        self._waiting: list[tuple[Image, int]] = []
        self._writer: cv2.VideoWriter | None = None
        self._shapes: set[tuple[int, ...]] = set()
        self._size, self._count = (64, 48), 0  # any size will do for trying the codec
        self._try_codec()

    def add(self, picture: Image, stamp_ns: int) -> None:
        """Take a picture in BGR."""
        if not self._shapes:
            self._size = _video_size(picture)
        elif len(self._shapes) == 1 and picture.shape not in self._shapes:
            self._notify(f"The frames differ in size. {self._path} has them fitted to the first.")
        self._shapes.add(picture.shape)
        self._waiting.append((_fitted(picture, self._size), stamp_ns))
        self._count += 1
        if self._count >= PACING:
            self._flush()

    def finish(self) -> None:
        if not self._count:
            return
        self._flush().release()
        if cv2.VideoCapture(str(self._draft.path)).get(cv2.CAP_PROP_FRAME_COUNT) < self._count:
            raise InputError(f"Cannot write {self._path}", CHECK_DISK)  # OpenCV does not tell
        with writing(self._path), self._draft.path.open("ab") as file:
            file.write(_PADDING.get(self._path.suffix.lower(), _FREE_BOX) + _MARK)
        super().finish()

    def discard(self) -> None:
        if self._writer is not None:
            self._writer.release()
        super().discard()

    def _try_codec(self) -> None:
        trial = self._open(UNSTAMPED_RATE)
        works = trial.isOpened()
        trial.release()
        self._draft.discard()
        if not works:
            raise InputError(
                f"This OpenCV has no codec for {self._path}",
                "Name an .avi file, or save single pictures with --overlays.",
            )

    def _open(self, rate: float) -> cv2.VideoWriter:
        codec = cv2.VideoWriter.fourcc(*CODECS[self._path.suffix.lower()])
        return cv2.VideoWriter(str(self._draft.path), codec, rate, self._size)

    def _flush(self) -> cv2.VideoWriter:
        if self._writer is None:
            self.drafts.append(self._draft)
            self._writer = self._open(_rate_of([stamp for _, stamp in self._waiting]))
        for picture, _ in self._waiting:
            self._writer.write(picture)
        self._waiting.clear()
        return self._writer


def _rate_of(stamps_ns: list[int]) -> float:
    step = np.median(np.diff(stamps_ns)) if len(stamps_ns) > 1 else 0
    return round(float(np.clip(1e9 / step, *RATES)), 2) if step > 0 else UNSTAMPED_RATE


def _video_size(picture: Image) -> tuple[int, int]:
    """Codecs want even sides."""
    scale = min(MAX_VIDEO_SIDE / max(picture.shape), 1)
    height, width = (2 * int(np.ceil(side * scale / 2)) for side in picture.shape[:2])
    return width, height


def _fitted(picture: Image, size: tuple[int, int]) -> Image:
    """With black to its right or below it."""
    (width, height), (rows, columns, _) = size, picture.shape
    scale = min(width / columns, height / rows)
    if _video_size(picture) != size or scale < 1:
        columns, rows = (max(round(side * scale), 1) for side in (columns, rows))
        picture = cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(picture, 0, height - rows, 0, width - columns, cv2.BORDER_CONSTANT)
