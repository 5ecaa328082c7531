"""Photos of solids on the printed marker board, whose middle lies at the cell's workplace."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose, inverse, rigid
from statrec_ros.io.board_sheet import PIXELS_PER_METER, page
from statrec_ros.simulation.cell import CAMERA, WORKPLACE
from statrec_ros.simulation.solids import TABLE_GRAY, Placement, render

BASE_FROM_BOARD = rigid(np.eye(3), (*WORKPLACE, 0.0))
INK, PAPER = 25.0, 235.0  # gray levels
SHRINK = 4  # of the page, to about the size of a sample
SAMPLES = 3  # along each side of a pixel


def photo(
    placements: Sequence[Placement], base_from_camera: Pose, seed: int = 0, camera: Camera = CAMERA
) -> Image:
    """Return what a pinhole camera sees of them."""
    table = board_picture(camera, inverse(base_from_camera) @ BASE_FROM_BOARD)
    return render(camera, base_from_camera, placements, seed, table=table)


def board_picture(camera: Camera, camera_from_board: Pose, scale: float = 1.0) -> Floats:
    """Return the gray levels of the board alone, printed at this scale."""
    sheet, pitch = _sheet(), scale * SHRINK / PIXELS_PER_METER
    x, y = (np.array(sheet.shape[::-1]) - 1) / 2 * pitch
    board_from_sheet = np.array([[pitch, 0, -x], [0, -pitch, y], [0, 0, 0], [0, 0, 1]])
    fine = camera.resized(SAMPLES * camera.width, SAMPLES * camera.height)
    homography, size = (
        fine.matrix @ camera_from_board[:3] @ board_from_sheet,
        (fine.width, fine.height),
    )
    seen = cv2.warpPerspective(sheet, homography, size, borderValue=(TABLE_GRAY,))
    shrunk = cv2.resize(seen, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
    return np.asarray(shrunk, np.float32)


@cache
def _sheet() -> Floats:
    small = cv2.resize(page("a4"), None, fx=1 / SHRINK, fy=1 / SHRINK, interpolation=cv2.INTER_AREA)
    return np.asarray(INK + (PAPER - INK) / 255 * small, np.float32)
