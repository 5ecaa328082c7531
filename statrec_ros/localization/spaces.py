"""For each pose space: how to prepare a class, rectify a frame, and compare two poses."""

import math
from collections.abc import Sequence

from statrec_ros.appearance.model import DEFAULT_SCALE_RANGE
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import WHOLE_IMAGE, Camera, Window
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import transform_point
from statrec_ros.geometry.virtual_camera import (
    WEAK_PERSPECTIVE_FOCAL,
    OverheadCamera,
    weak_perspective_camera,
)
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.hypothesis import Candidate
from statrec_ros.model import NOMINAL_RESOLUTION, Model, nominal_box
from statrec_ros.settings import LocalizerSettings

BEYOND_TAUGHT = (0.7, 1.5)  # times the nearest and the farthest taught distance
MIN_DIAMETER = 80.0  # px on the box's diagonal, down to which a drawing is searched for
NEAREST = 0.75  # box diagonals from its center, likewise
WINDOW_REACH = 0.68  # box diagonals from its center: the part, the clutter beside it, room to move
TABLE_DISTANCE = 100.0  # m from the weak-perspective camera, whatever the real camera's height
TABLE_SCALES = (0.93, 1.2)  # against a part on the table: up to a sixth of the way to the camera


class Space:
    """SE(3): poses with six degrees of freedom, in the frame's own calibrated camera."""

    is_metric = True

    def prepare(self, model: Model, settings: LocalizerSettings, log_prior: float) -> KnownClass:
        """Return the model's class, with the distances at which to search for it."""
        (near, far), distances = model.distances, settings.distance_range
        if not any(distances):
            distances = (BEYOND_TAUGHT[0] * near, BEYOND_TAUGHT[1] * far)
        distances = (float(distances[0]), float(distances[1]))
        return KnownClass(model, model.part, distances, (near + far) / 2, log_prior)

    def before(self, known: KnownClass, camera: Camera, settings: LocalizerSettings) -> KnownClass:
        """Return the class as this camera searches for it. A drawing has no taught distances."""
        if not known.model.mesh or any(settings.distance_range):
            return known
        diameter = known.part.diameter
        near = diameter * max(camera.fx / max(camera.width, camera.height), NEAREST)
        distances = near, max(diameter * camera.fx / MIN_DIAMETER, 2 * near)
        return known if distances == known.distances else known.at_distances(distances)

    def rectify(self, frame: Frame) -> Frame | None:
        """Return the frame in which to search, or None if this one does not allow the space."""
        if not frame.is_calibrated:
            raise InputError(
                "A model with metric poses needs the camera's calibration",
                "Give the calibration file with --camera, or publish CameraInfo.",
            )
        return frame

    def search_window(self, classes: Sequence[KnownClass], frame: Frame) -> Window:
        """Return all of the rectified frame that finding these classes in its region needs."""
        if not frame.region:
            return WHOLE_IMAGE
        reach = WINDOW_REACH * max(known.part.diameter for known in classes)
        return frame.region.window(frame.camera, reach)

    def window(self, predictions: Sequence[Candidate], frame: Frame) -> Window:
        """Return all of the rectified frame that following these predictions needs."""
        boxes = ((each.pose, each.known.part) for each in predictions)
        spheres = [
            (transform_point(pose, p.center), WINDOW_REACH * p.diameter) for pose, p in boxes
        ]
        return frame.camera.window_around(spheres)

    def gap(self, part: Part, first: Pose, second: Pose) -> float:
        """Return how far apart two poses of a part are, in box diagonals."""
        return (
            math.dist(transform_point(first, part.center), transform_point(second, part.center))
            / part.diameter
        )


class PlaneSpace(Space):
    """Flat parts on a known table, which are searched for in the view from straight above."""

    def prepare(self, model: Model, settings: LocalizerSettings, log_prior: float) -> KnownClass:
        return _at_scales(model, TABLE_SCALES, TABLE_DISTANCE, log_prior)

    def rectify(self, frame: Frame) -> Frame | None:
        plane = frame.camera_from_plane
        if plane is None or not (overhead := OverheadCamera.of(frame.camera, plane)):
            return None
        image = overhead.warp(frame.image)
        return Frame(
            image, weak_perspective_camera(image.shape, TABLE_DISTANCE / overhead.resolution())
        )


class ImageSpace(Space):
    """A pixel, an angle and a scale, as poses before a weak-perspective camera."""

    is_metric = False

    def prepare(self, model: Model, settings: LocalizerSettings, log_prior: float) -> KnownClass:
        scales = settings.scale_range if any(settings.scale_range) else DEFAULT_SCALE_RANGE
        return _at_scales(model, scales, WEAK_PERSPECTIVE_FOCAL * model.resolution, log_prior)

    def rectify(self, frame: Frame) -> Frame | None:
        return Frame(
            frame.image, weak_perspective_camera(frame.image.shape), stamp_ns=frame.stamp_ns
        )

    def window(self, predictions: Sequence[Candidate], frame: Frame) -> Window:
        return WHOLE_IMAGE

    def gap(self, part: Part, first: Pose, second: Pose) -> float:
        return gap_in_image(part, first, second, part)


class GridSpace(ImageSpace):
    """The image space of an appearance density, whose box is its finest grid's.

    A class without `distances` is searched for at the scales that its density gives.
    """

    def prepare(self, model: Model, settings: LocalizerSettings, log_prior: float) -> KnownClass:
        (least, most), taught = settings.scale_range, WEAK_PERSPECTIVE_FOCAL * NOMINAL_RESOLUTION
        distances = (taught / most, taught / least) if most else (0.0, 0.0)
        box = nominal_box(model.name, model.appearance)
        return KnownClass(model, box, distances, taught, log_prior, frozen_tilt=True)


def gap_in_image(part: Part, first: Pose, second: Pose, other: Part) -> float:
    """Return the distance between two boxes' centers in the image, in their mean diagonal."""
    spots, sizes = [], []
    for each, pose in ((part, first), (other, second)):
        x, y, z = transform_point(pose, each.center)
        spots.append(complex(x, y) / z)
        sizes.append(each.diameter / z)
    return 2 * abs(spots[0] - spots[1]) / sum(sizes)


def _at_scales(
    model: Model, scales: tuple[float, float], taught: float, log_prior: float
) -> KnownClass:
    """A flat class whose scale is 1 at the distance `taught`."""
    distances = (taught / scales[1], taught / scales[0])
    return KnownClass(model, model.part, distances, taught, log_prior, frozen_tilt=True)
