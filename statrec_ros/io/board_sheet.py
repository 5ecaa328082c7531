"""A board to print: a ring of markers around a blank middle, with a ruler, and its YAML file."""

from dataclasses import asdict
from io import BytesIO

import cv2
import numpy as np
import PIL.Image
import yaml

from statrec_ros.arrays import Image
from statrec_ros.io.board import Board
from statrec_ros.io.files import OutputKind, head_of

PRINTED = Board("DICT_6X6_250", 7, 9, 0.022, 0.004)  # with margins on either paper
PAPERS = {"a4": (0.210, 0.297), "letter": (0.2159, 0.2794)}  # m
PIXELS_PER_METER = 20_000  # each marker's cell, and each millimeter, is a whole number of them
RULER = 100  # mm
MARK = "A marker board, written by statrec"
SHEET = OutputKind("a board that statrec wrote", lambda p: MARK.encode("utf-16-be") in head_of(p))
DESCRIPTION = OutputKind(
    "a board's file as statrec writes it", lambda p: head_of(p) == description()
)


def description() -> bytes:
    """Return the YAML file of the printed board."""
    return (
        f"# {MARK}. Lengths are in meters.\n{yaml.dump(asdict(PRINTED), sort_keys=False)}".encode()
    )


def page(paper: str) -> Image:
    """Return the page's gray pixels. The board's origin is in its middle."""
    size = np.round(np.multiply(PAPERS[paper], PIXELS_PER_METER)).astype(int)
    image, side = np.full(size[::-1], 255, np.uint8), round(PRINTED.marker_size * PIXELS_PER_METER)
    starts = np.round(PRINTED.squares[:, 0, :2] * (1, -1) * PIXELS_PER_METER + size / 2).astype(int)
    on_ring = ((starts == starts.min(axis=0)) | (starts == starts.max(axis=0))).any(axis=1)
    for index in np.flatnonzero(on_ring).tolist():
        x, y = starts[index]
        image[y : y + side, x : x + side] = PRINTED.markers.generateImageMarker(index, side)
    _draw_ruler(image, int(starts[0, 0]), int(starts[-1, 1]) + side)
    return image


def _draw_ruler(image: Image, left: int, above: int) -> None:
    mm = PIXELS_PER_METER // 1000
    for tick in range(RULER + 1):
        length = 5 if tick % 10 == 0 else 3 if tick % 5 == 0 else 2
        image[above + 6 * mm : above + (6 + length) * mm, left + tick * mm - 2 :][:, :4] = 0
    for row, line in enumerate([f"This ruler is {RULER} mm long.", "Print at 100%, not to fit."]):
        place = left + (RULER + 5) * mm, above + (9 + 5 * row) * mm
        cv2.putText(image, line, place, cv2.FONT_HERSHEY_SIMPLEX, 2.4, (0,), 4)


def sheet(paper: str) -> bytes:
    """Return the page as a PDF file."""
    file, picture = BytesIO(), PIL.Image.fromarray(page(paper) > 127)
    picture.save(file, "PDF", resolution=0.0254 * PIXELS_PER_METER, title=MARK)
    return file.getvalue()
