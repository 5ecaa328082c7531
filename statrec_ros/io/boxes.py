"""A CSV file of boxes: `image, x, y, width, height`, with a row for each individual."""

import csv
import math
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from statrec_ros.errors import InputError
from statrec_ros.io.sequences import IMAGE_SUFFIXES

COLUMNS = ("image", "x", "y", "width", "height")
_SYNONYMS = {"frame": "image", "file": "image", "filename": "image", "w": "width", "h": "height"}
_REMEDY = f"Write the header {','.join(COLUMNS)}, then a row for each box, with its top left pixel."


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
            if set(COLUMNS) <= set(names):
                filled = [(line, cells) for line, cells in rows if "".join(cells).strip()]
                return [_box_row(path, names, *numbered) for numbered in filled]
    raise InputError(f"{path} has no header with the columns of a box", _REMEDY)


def _box_row(path: Path, names: list[str], line: int, cells: list[str]) -> BoxRow:
    try:
        image, *numbers = (cells[names.index(column)].strip() for column in COLUMNS)
        box = tuple(float(number.replace(",", ".")) for number in numbers)
        if any(cells[len(names) :]) or not (math.isfinite(sum(box)) and min(box[2:]) > 0):
            raise ValueError
    except (IndexError, ValueError) as error:
        raise InputError(f"Line {line} of {path} is not a box: {cells}", _REMEDY) from error
    file = PureWindowsPath(image)  # which takes either kind of slash
    stem = file.stem if file.suffix.lower() in IMAGE_SUFFIXES else file.name
    return BoxRow(image_key(stem), box, line)
