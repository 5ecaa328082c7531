"""The marker board: its file, its markers in an image, and its pose.

Its frame lies in the middle of the paper, with x to the right, y up the page and z off it.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import to_gray
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose, rigid, transform
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.io.yaml_files import Entry

BOARD_FRAME = "board"
MAX_MARKER_SIZE = 0.5  # m; a larger one was given in millimeters
MIN_MARKERS = 4  # in sight
MIN_SPREAD = 0.6  # marker sizes, across the markers' main direction; a single row has 0.5
OUTLIER = 0.1  # of a marker's side, by which a corner that is partly hidden lies off the plane
MAX_ERROR = 0.03  # likewise, of the typical corner from its pose; another layout gives more
BLEED, MIN_BLEED = 0.07, 2.5  # of a marker's side, and px, by which blur spreads its corners
_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])  # OpenCV's order, with y down


class Corners(NamedTuple):
    """Markers' corners on the board (N, 3) and in an image (N, 2), four for each."""

    points: Floats
    pixels: Floats

    @property
    def side(self) -> float:
        """The typical marker's, in pixels."""
        return float(np.median(np.linalg.norm(self.pixels[::4] - self.pixels[1::4], axis=1)))

    @property
    def centers(self) -> tuple[Floats, Floats]:
        """Where the markers' diagonals cross. Blur shrinks a marker, but leaves that in place."""
        a, b, c, d = np.insert(self.pixels, 2, 1, axis=1).reshape(-1, 4, 3).swapaxes(0, 1)
        crossings = np.cross(np.cross(a, c), np.cross(b, d))
        return self.points.reshape(-1, 4, 3).mean(axis=1), crossings[:, :2] / crossings[:, 2:]

    def erased_from(self, image: Image) -> Image:
        """Return the image with paper in place of these markers, which nothing hides."""
        image = image.copy()
        for square in self.pixels.reshape(-1, 4, 2):
            outwards = unit_vectors(square - square.mean(axis=0))
            outline = square + outwards * max(MIN_BLEED, BLEED * self.side)
            around = np.linspace(outline, np.roll(outline, 1, axis=0), 16).reshape(-1, 2)
            x, y = around.round().clip(0, np.array(image.shape[1::-1]) - 1).astype(int).T
            paper = np.atleast_1d(np.quantile(image[y, x], 0.6, axis=0)).tolist()
            cv2.fillConvexPoly(image, outline.round().astype(np.int32), paper, cv2.LINE_AA)
        return image

    def pose(self, camera: Camera) -> Pose:
        """Return the `camera_from_board` that fits them best."""
        problem = self.points, camera.rays(self.pixels), np.eye(3), np.zeros(4)
        _, rotation, translation = cv2.solvePnP(*problem, flags=cv2.SOLVEPNP_IPPE)
        rotation, translation = cv2.solvePnPRefineLM(*problem, rotation, translation)
        return rigid(cv2.Rodrigues(rotation)[0], translation.ravel())

    def error(self, camera: Camera) -> float:
        """Return by how many pixels the typical corner misses that pose."""
        misses = camera.project(transform(self.pose(camera), self.points)) - self.pixels
        return float(np.median(np.linalg.norm(misses, axis=1)))


@dataclass(frozen=True)
class Board:
    """OpenCV's `GridBoard`, in meters. Any of its markers may be left out."""

    dictionary: str
    columns: int
    rows: int
    marker_size: float
    spacing: float

    @cached_property
    def markers(self) -> Any:
        """OpenCV's dictionary."""
        return _aruco().getPredefinedDictionary(getattr(_aruco(), self.dictionary))

    @cached_property
    def squares(self) -> Floats:
        """Each marker's corners (M, 4, 3), by its id."""
        cells = np.indices((self.rows, self.columns))[::-1].reshape(2, -1).T
        corners = (self.marker_size + self.spacing) * cells[:, None] + self.marker_size * _SQUARE
        centered = (corners - corners.max(axis=(0, 1)) / 2) * (1, -1)
        return np.dstack([centered, np.zeros(corners.shape[:2])])

    def corners_in(self, image: Image) -> Corners | None:
        """Return those of its markers in an image, or None if they are too few to place it."""
        gray = to_gray(image).round().astype(np.uint8)
        found, ids, _ = _aruco().ArucoDetector(self.markers).detectMarkers(gray)
        ids = np.ravel(ids if len(found) else np.empty(0, int))
        if (own := ids < len(self.squares)).sum() < MIN_MARKERS:
            return None
        points = self.squares[ids[own]]
        pixels = np.array([_refined(gray, each) for each in np.reshape(found, (-1, 4, 2))[own]])
        reach = OUTLIER * Corners(points, pixels.reshape(-1, 2)).side
        flat = points[..., :2].reshape(-1, 2), pixels.reshape(-1, 2)
        whole = cv2.findHomography(*flat, cv2.RANSAC, 2 * reach)[1].reshape(-1, 4).all(axis=1)
        corners = Corners(points[whole].reshape(-1, 3), pixels[whole].reshape(-1, 2))
        if whole.sum() < max(MIN_MARKERS, len(whole) / 2):
            return None
        spread = np.sqrt(np.linalg.eigvalsh(np.cov(corners.points[:, :2].T))[0])
        return corners if spread > MIN_SPREAD * self.marker_size else None

    def pose_in(self, image: Image, camera: Camera) -> Pose | None:
        """Return `camera_from_board`, or None unless the image plainly shows it."""
        corners = self.corners_in(image)
        fits = corners and corners.error(camera) < MAX_ERROR * corners.side
        return corners.pose(camera) if corners and fits else None


def _refined(gray: Image, square: Floats) -> Floats:
    """To a fraction of a pixel, from a window that reaches neither the code nor a neighbor."""
    reach = max(round(np.linalg.norm(square - np.roll(square, 1, axis=0), axis=1).min() / 12), 2)
    until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.01
    return np.asarray(cv2.cornerSubPix(gray, square.copy(), (reach, reach), (-1, -1), until), float)


def _aruco() -> Any:
    if not hasattr(getattr(cv2, "aruco", None), "ArucoDetector"):
        raise InputError(
            f"OpenCV {cv2.__version__} cannot detect the board", "Install OpenCV 4.7 or later."
        )
    return cv2.aruco


def read_board(path: Path | str) -> Board:
    """Return the board that a YAML file describes."""
    entries = Entry.read(Path(path).expanduser()).fields(list(Board.__dataclass_fields__))
    names = {name.upper(): name for name in dir(_aruco()) if name.startswith("DICT_")}
    if (given := entries["dictionary"].text().upper()) not in names:
        raise entries["dictionary"].error(f"is '{given}'", "Name one such as DICT_6X6_250.")
    counts = entries["columns"].count(2), entries["rows"].count(2)
    lengths = (entries[key].length(MAX_MARKER_SIZE) for key in ("marker_size", "spacing"))
    board = Board(names[given], *counts, *lengths)
    if board.columns * board.rows > len(board.markers.bytesList):
        raise entries["dictionary"].error("has too few markers", "Check the columns and rows.")
    return board
