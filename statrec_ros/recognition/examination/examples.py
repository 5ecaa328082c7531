"""Small cut-outs of views, which a verdict keeps."""

import cv2
import numpy as np

from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import from_place, place_of, transform
from statrec_ros.geometry.virtual_camera import centred_view
from statrec_ros.recognition.examination.verdict import Example, Trial

LARGEST_DIAMETER = 256  # px of the box's diagonal; a larger part is shrunk
SIDE = 1.4  # box diagonals; the search wants some background
QUALITY = 90  # JPEG's; below it, blocks begin to show as edges


def example_of(view: View, trial: Trial, part: Part) -> Example:
    """The view's part, in the middle of a small picture."""
    distance = float(np.linalg.norm(transform(view.camera_from_object, np.array(part.center))))
    diameter = min(view.camera.fx * part.diameter / distance, LARGEST_DIAMETER)
    cut = centred_view(view, part, diameter, round(SIDE * diameter))
    jpeg = cv2.imencode(".jpg", cut.image, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1]
    return Example(trial, jpeg.ravel(), cut.camera, place_of(cut.camera_from_object))


def views_of(examples: tuple[Example, ...]) -> dict[Example, View]:
    """The examples' pictures, except for any that is damaged."""
    views = {}
    for example in examples:
        camera, jpeg = example.camera, example.jpeg.astype(np.uint8).ravel()
        image = cv2.imdecode(jpeg, cv2.IMREAD_ANYCOLOR) if jpeg.size else None
        if image is not None and image.shape[:2] == (camera.height, camera.width):
            pose = from_place(example.camera_from_object)
            views[example] = View(image, camera, pose, example.trial.view)
    return views
