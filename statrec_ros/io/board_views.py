"""Posed views from photos or videos of a part on the board, and the calibration that they give."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import to_gray
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import View
from statrec_ros.io.board import MAX_ERROR, Board, Corners
from statrec_ros.io.sequences import Still, Video, image_files, is_video, stills_of
from statrec_ros.io.view_selection import blur_around
from statrec_ros.tasks import Notify

MAX_SIDE = 1600  # px; training sees no finer detail
MAX_PICTURES = 100  # of one side; of more, the sharpest of each run of neighbors is taken
BLURRED = (1.5, 2.0)  # px, and times the median; a picture with more of both is left out
MIN_CALIBRATING = 8  # pictures
MAX_FOCAL_SIGMA = 0.01  # of the focal length
DISTORTED = 1.05  # times the error with distortion; a lens that has less without it has none
MAX_ZOOM = 0.05  # of the focal length; focusing changes it by less
CLEARLY = (2.0, 0.1)  # times the corners' error with a picture's own focal length, plus pixels
NAMED = 8  # pictures in a message
_LENS = cv2.CALIB_FIX_ASPECT_RATIO | cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_K3


class Picture(NamedTuple):
    """One that shows the board. It has been shrunk from a width and height of `size`."""

    name: str
    image: Image
    corners: Corners
    size: tuple[int, int]


def board_views(
    paths: Sequence[Path], board: Board, given: Camera | None, notify: Notify
) -> tuple[list[list[View]], Camera]:
    """Return the views in each folder or video, in the board's frame, and their files' camera.

    That is found from all of them together, unless it is `given`.
    """
    sides, size = list[list[Picture]](), (given.width, given.height) if given else None
    for path in paths:
        sides.append(_pictures(path, board, size, notify))
        size = sides[0][0].size
    every = [picture for side in sides for picture in side]
    camera = given.resized(*every[0].image.shape[1::-1]) if given else _calibrated(every)
    _require_one_zoom(every, camera)
    views = [_posed(path, side, camera, notify) for path, side in zip(paths, sides, strict=True)]
    return views, given or camera.resized(*every[0].size)


def _pictures(
    path: Path, board: Board, size: tuple[int, int] | None, notify: Notify
) -> list[Picture]:
    """They are taken as the sensor saw them, whichever way up the phone was held."""
    pictures, lacking, resized = [], [], []
    for name, whole in _sharpest(path, notify):
        size = size or (whole.shape[1], whole.shape[0])
        turned = whole if whole.shape[1::-1] == size else np.rot90(whole)
        if turned.shape[1::-1] != size:
            resized.append(name)
        elif corners := board.corners_in(image := _shrunk(turned)):
            pictures.append(Picture(name, image, corners, size))
        else:
            lacking.append(name)
    if resized and size:
        raise InputError(
            f"In {path}, {_listed(resized)} differ from the camera's {size[0]}x{size[1]} pixels",
            "Use uncropped pictures of one camera, and its calibration at that size or none.",
        )
    if not pictures:
        raise InputError(
            f"No picture in {path} shows the board",
            "Check that the board's file is that of the print, and that no picture is mirrored.",
        )
    blurs = np.array([blur_around(tuple(p.corners.pixels[0]), p.image) for p in pictures])
    sharp = blurs <= max(BLURRED[0], BLURRED[1] * np.median(blurs))
    _leave_out(path, lacking, "too little of the board shows", notify)
    _leave_out(
        path,
        [p.name for p, ok in zip(pictures, sharp, strict=True) if not ok],
        "they are blurred",
        notify,
    )
    return [picture for picture, ok in zip(pictures, sharp, strict=True) if ok]


def _sharpest(path: Path, notify: Notify) -> Iterator[tuple[str, Image]]:
    stills: Video | list[Still] = Video(path) if is_video(path) else stills_of(image_files(path))
    run, damaged = max(math.ceil(len(stills) / MAX_PICTURES), 1), []

    def readable() -> Iterator[tuple[int, str, Image]]:
        for index, still in enumerate(stills):
            try:
                yield index // run, still.name, still.read()
            except InputError:
                damaged.append(still.name)

    for _, neighbors in groupby(readable(), lambda each: each[0]):
        yield max(neighbors, key=lambda each: _sharpness(each[2]) if run > 1 else 0)[1:]
    _leave_out(path, damaged, "they cannot be read", notify)


def _sharpness(image: Image) -> float:
    return float(cv2.Laplacian(to_gray(_shrunk(image)), cv2.CV_32F).std())


def _shrunk(image: Image) -> Image:
    scale = min(MAX_SIDE / max(image.shape), 1)
    size = round(scale * image.shape[1]), round(scale * image.shape[0])
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _calibrated(pictures: Sequence[Picture]) -> Camera:
    """Zhang's method, for square pixels, with two radial coefficients if they show."""
    remedy = "Take some fifty, from all around and at several heights, or give --camera."
    if len(pictures) < MIN_CALIBRATING:
        raise InputError(f"Only {len(pictures)} pictures show the board", remedy)
    points, pixels = ([p.corners.centers[k].astype(np.float32) for p in pictures] for k in (0, 1))
    height, width = pictures[0].image.shape[:2]
    fits = [
        cv2.calibrateCameraExtended(
            points, pixels, (width, height), np.eye(3), np.zeros(5), flags=flags
        )
        for flags in (_LENS, _LENS | cv2.CALIB_FIX_K1 | cv2.CALIB_FIX_K2)
    ]
    _, k, d, _, _, sigmas, *_ = fits[fits[1][0] < DISTORTED * fits[0][0]]
    fx, fy, cx, cy = k[(0, 1, 0, 1), (0, 1, 2, 2)].tolist()
    if not (sigmas[:2].max() < MAX_FOCAL_SIGMA * fx and 0 < cx < width and 0 < cy < height):
        raise InputError(
            "The pictures do not agree on the camera's focal length",
            f"Keep the zoom as it is, and the board flat. {remedy}",
        )
    return Camera(width, height, fx, fy, cx, cy, tuple(d.ravel().tolist()))


def _require_one_zoom(pictures: Sequence[Picture], camera: Camera) -> None:
    def error(zoom: float, picture: Picture) -> float:
        return picture.corners.error(replace(camera, fx=zoom * camera.fx, fy=zoom * camera.fy))

    fits = [
        scipy.optimize.minimize_scalar(
            error, None, (0.4, 3), (each,), "bounded", options={"xatol": 0.005}
        )
        for each in pictures
    ]
    usual = float(np.median([fit.x for fit in fits]))
    if zoomed := [
        picture.name
        for picture, fit in zip(pictures, fits, strict=True)
        if abs(fit.x / usual - 1) > MAX_ZOOM
        if error(usual, picture) > CLEARLY[0] * fit.fun + CLEARLY[1]
    ]:
        raise InputError(
            f"The zoom is another in {_listed(zoomed)} than in the other pictures",
            "Leave those out. Do not zoom, nor come so near that the phone changes its lens.",
        )


def _posed(path: Path, pictures: Sequence[Picture], camera: Camera, notify: Notify) -> list[View]:
    unfit = [p.name for p in pictures if p.corners.error(camera) > MAX_ERROR * p.corners.side]
    if 2 * len(unfit) > len(pictures):
        raise InputError(
            f"The markers in {path} do not lie where the board's file and the camera put them",
            "Check the file's sizes and any calibration, and that the board is flat.",
        )
    _leave_out(path, unfit, "the board is distorted in them", notify)
    return [
        View(each.corners.erased_from(each.image), camera, pose, each.name, pose)
        for each in pictures
        if each.name not in unfit
        for pose in [each.corners.pose(camera)]
    ]


def _leave_out(path: Path, names: Sequence[str], why: str, notify: Notify) -> None:
    if names:
        notify(f"Leaving out {_listed(names)} of {path}: {why}.")


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more
