"""A frame that takes the localizer through all of its kernels."""

import cv2
import numpy as np

from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame
from statrec_ros.recognition.known import KnownClass

SIDE = 240  # px
DIAMETER = 200  # px of the box in it


def sketch(known: KnownClass) -> Frame:
    """The outline of one of the part's aspects, filled in."""
    scale = DIAMETER / known.part.diameter
    outline = cv2.convexHull((known.aspects.points[0] * scale + SIDE / 2).astype(np.int32))
    image = cv2.fillConvexPoly(np.zeros((SIDE, SIDE), np.uint8), outline, (200,), cv2.LINE_AA)
    focal = scale * known.usual_distance
    return Frame(image, Camera(SIDE, SIDE, focal, focal, SIDE / 2, SIDE / 2))
