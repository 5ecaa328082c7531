"""A CSV file of boxes: `image, x, y, width, height`, with a row for each individual."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from statrec_ros.errors import InputError
from statrec_ros.io.sequences import IMAGE_SUFFIXES

COLUMNS = ("image", "x", "y", "width", "height")
_SYNONYMS = {"frame": "image", "file": "image", "filename": "image", "w": "width", "h": "height"}
_REMEDY = f"Write the header {','.join(COLUMNS)}, then a row for each box, with its top left pixel."
_THOUSANDS = re.compile(r"[-+]?[1-9]\d?([.,])\d{3}")  # no image has 100,000 pixels to a side
_Rows = list[tuple[int, list[str]]]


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
                return _box_rows(path, delimiter, names, filled)
    raise InputError(f"{path} has no header with the columns of a box", _REMEDY)


def _box_rows(path: Path, delimiter: str, names: list[str], rows: _Rows) -> list[BoxRow]:
    fields = {line: _fields(path, names, line, cells) for line, cells in rows}
    numbers = [(line, number) for line, (_, *box) in fields.items() for number in box]
    _require_clear_decimals(path, numbers, "." if delimiter == "," else "")
    return [_box_row(path, line, *fields[line]) for line in fields]


def _fields(path: Path, names: list[str], line: int, cells: list[str]) -> list[str]:
    """Return a row's cells under `COLUMNS`. More cells than names mean that a number was split."""
    places, surplus = [names.index(column) for column in COLUMNS], cells[len(names) :]
    if max(places) >= len(cells) or any(surplus) or (surplus and names[-1] not in COLUMNS):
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
