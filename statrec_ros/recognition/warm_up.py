"""Compiling or loading every kernel that a class needs, so that no frame has to wait for that."""

import cv2
import numpy as np

from statrec_ros.appearance.background import StaticBackground
from statrec_ros.appearance.filters import filter_bank
from statrec_ros.appearance.posed import log_ratio
from statrec_ros.arrays import Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import rigid
from statrec_ros.geometry.silhouette import NOWHERE
from statrec_ros.points.winnowing import AGAIN, winnow
from statrec_ros.recognition.appearance_stage import search_by_appearance
from statrec_ros.recognition.hypothesis import Hypothesis
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.picture import Picture
from statrec_ros.recognition.search import search_frame
from statrec_ros.recognition.uncertainty import pose_covariance
from statrec_ros.tasks import run_serially

SIDE = 160  # px
DIAMETER = 140  # px of the box


def warm_up(known: KnownClass, method: str, background: StaticBackground | None) -> None:
    """Take a sketch of the part through every stage, whether or not an earlier one finds it."""
    part, distance, rotation = known.part, known.usual_distance, known.aspects.sketches.rotations[0]
    focal = DIAMETER * distance / part.diameter
    camera = Camera(SIDE, SIDE, focal, focal, SIDE / 2, SIDE / 2)
    pose, grey = rigid(rotation, [0, 0, distance] - rotation @ part.center), _sketch(known)
    for image in (np.dstack([grey // 2, grey, grey]), grey):
        picture = Picture(Frame(image, camera), [known], None)
        search_frame(picture, "points", run_serially)
        winnow(picture.levels[known], known.aspects.sketches, pose[None], AGAIN, known.bar)
        pose_covariance(Hypothesis.fitted(known, picture, pose, "axes", NOWHERE), pose)
    log_ratio(known.model.appearance, picture.observation, camera, pose)
    if method == "appearance" or (method == "auto" and known.is_soft):
        search_by_appearance(picture, [known], run_serially)
        filter_bank(known.model.appearance.model, background is not None)


def _sketch(known: KnownClass) -> Image:
    """The first aspect's edges, as strokes across their normals."""
    points = known.aspects.points[0] * DIAMETER / known.part.diameter + SIDE / 2
    along = 0.04 * DIAMETER * known.aspects.normals[0, :, ::-1] * [1, -1]
    strokes = np.stack([points - along, points + along], axis=1).astype(np.int32)
    return cv2.polylines(
        np.zeros((SIDE, SIDE), np.uint8), list(strokes), False, (200,), 2, cv2.LINE_AA
    )
