"""Learning from images without poses: both densities of a flat part, or the appearance alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import scipy

from statrec_ros.appearance.model import AppearanceModel
from statrec_ros.appearance.teaching import (
    align_with_first,
    fit_flat,
    image_center,
    train_class,
    train_turntable,
)
from statrec_ros.arrays import Flags, Floats
from statrec_ros.errors import InputError
from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.silhouette import CELLS
from statrec_ros.geometry.virtual_camera import (
    MAX_OBLIQUITY,
    OverheadCamera,
    Similarity,
    pose_from_similarity,
    weak_perspective_camera,
)
from statrec_ros.model import NOMINAL_RESOLUTION, Model, PoseSpace, nominal_box
from statrec_ros.point_mixture.aspects import SEARCH_DIAMETER
from statrec_ros.point_mixture.learning import learn_flat_states
from statrec_ros.point_mixture.pose_assignment import PackedMixture
from statrec_ros.point_mixture.pose_refinement import NOTHING_TO_BEAT, fit_pose, select_octaves
from statrec_ros.point_mixture.states import States
from statrec_ros.point_mixture.training_views import extract_view_features
from statrec_ros.tasks import Progress
from statrec_ros.training.planar_symmetry import detect_symmetry
from statrec_ros.training.training_set import ImageSet

MAX_THICKNESS = 0.15  # of the camera's height; the search for flat parts reaches no higher
MIN_ROTATIONS = 6  # rotated copies average out how the pixel grid shifts an edge
MAX_VIEWS = 24  # more lightings than that, evenly chosen, change the weights no more
MAX_DIAMETER = 2 * SEARCH_DIAMETER  # px on the box's diagonal, in the finest octave
RIM = 2  # px beyond the mask in which an edge is still the part's
MIN_EDGE_LENGTH = 1.2  # box diagonals, which is half of a square's outline; fewer fix no pose
CRISP = 0.95  # of the slope lies on edges; a stamped part has 0.99, a photograph under 0.9
STRONG = 0.3  # of the steepest edges' slope; a fainter edge is lost in clutter or in dim light
EDGE_WIDTH = 5  # px
MARGIN = 8  # px around a view, for the edge filter


@dataclass(frozen=True)
class Gauge:
    """What gives a flat part its size."""

    resolution: float  # m/px on its upper face, in the first taught image
    height: float  # m


NOMINAL = Gauge(NOMINAL_RESOLUTION, NOMINAL_RESOLUTION)  # for a part of unknown size


def learn_from_images(data: ImageSet, progress: Progress) -> Model:
    """Return the model of a flat part, of a part on a turntable, or of a class of individuals."""
    images = [frame.image for frame in data.frames]
    if data.kind == "turntable":
        return _in_image(data, train_turntable(images, progress=progress))
    if data.kind == "boxes":
        return _in_image(data, train_class(images, data.boxes, progress=progress))
    gauge = None
    if (height := data.height) is not None:
        views = [_overhead(frame) for frame in data.frames]
        if not (views and 0 < height < MAX_THICKNESS * views[0].height):
            raise InputError(
                f"There are {len(views)} images of a part that is {height} m thick",
                "Give an image, and the thickness in meters. Teach a tall part from many sides.",
            )
        images = [view.warp(image) for view, image in zip(views, images, strict=True)]
        gauge = Gauge(views[0].resolution(height), height)
    aligned, mask = align_with_first(images, progress)
    return _with_mixture(_in_image(data, fit_flat(aligned, mask)), aligned, mask, gauge)


def _in_image(data: ImageSet, appearance: AppearanceModel) -> Model:
    return Model(nominal_box(data.name, appearance), PoseSpace.IMAGE, len(data.frames), appearance)


def _overhead(frame: Frame) -> OverheadCamera:
    plane = frame.camera_from_plane
    if plane is None or not (overhead := OverheadCamera.of(frame.camera, plane)):
        raise InputError(
            f"The camera does not look down on the table's plane in image '{frame.name}'",
            f"Teach from within {np.degrees(MAX_OBLIQUITY):.0f} degrees of straight above, "
            "and give a plane whose z points up.",
        )
    return overhead


def _with_mixture(
    model: Model, images: Sequence[Floats], mask: Floats, gauge: Gauge | None
) -> Model:
    """The model with the mixture of the part within `mask`, unless that shows too few edges."""
    face = _Face.of(model.name, mask, gauge or NOMINAL)
    octaves = _mixture(
        face, [face.view(images[0], angle) for angle in _rotation_angles(MIN_ROTATIONS)]
    )
    if octaves and len(images) > 1:
        chosen = np.linspace(0, len(images), np.clip(len(images), MIN_ROTATIONS, MAX_VIEWS), False)
        pairs = zip(chosen.astype(int), _rotation_angles(len(chosen)), strict=True)
        views = [_refitted(face.view(images[i], angle), octaves, face.part) for i, angle in pairs]
        octaves = _mixture(face, views)
    if not octaves:
        if gauge:
            raise InputError(
                "The part shows too few sharp edges for a metric pose",
                "Teach it in focus, wholly in view, on a plain table of another brightness.",
            )
        return model
    x, y, z = face.points_at(image_center(mask)[None])[0].tolist()
    return replace(
        model,
        part=detect_symmetry(octaves[0], face.part),
        pose_space=PoseSpace.PLANE if gauge else PoseSpace.IMAGE,
        octaves=octaves,
        hull=face.hull,
        reference=(x, y, z),
        resolution=face.gauge.resolution,
        crisp=_share_on_edges(face.view(images[0], 1.0)) > CRISP,
    )


@dataclass(frozen=True, eq=False)
class _Face:
    """The part's upper face in the aligned images. The box's center is the object's origin."""

    part: Part
    mask: Flags
    middle: Floats  # pixel
    gauge: Gauge

    @classmethod
    def of(cls, name: str, mask: Floats, gauge: Gauge) -> "_Face":
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        part = Part(name, (width * gauge.resolution, height * gauge.resolution, gauge.height))
        middle = np.array([left + (width - 1) / 2, top + (height - 1) / 2])
        return cls(part, scipy.ndimage.binary_dilation(mask, iterations=RIM), middle, gauge)

    @property
    def hull(self) -> Floats:
        pitch = max(1, int(self.part.diameter / self.gauge.resolution / (1.5 * CELLS)))
        return self.points_at(
            pitch * np.argwhere(self.mask[::pitch, ::pitch])[:, ::-1].astype(float)
        )

    def points_at(self, pixels: Floats) -> Floats:
        places = (pixels - self.middle) * [1, -1] * self.gauge.resolution
        return np.column_stack([places, np.full(len(places), self.gauge.height / 2)])

    def holds(self, points: Floats) -> Flags:
        pixels = points[:, :2] * [1, -1] / self.gauge.resolution + self.middle
        return np.asarray(scipy.ndimage.map_coordinates(self.mask, pixels.T[::-1], order=0))

    def view(self, image: Floats, angle: float) -> View:
        """The image, rotated about the face's middle, as the far camera would have taken it."""
        side = math.ceil(self.part.diameter / self.gauge.resolution) + 2 * MARGIN
        camera = weak_perspective_camera((side, side))
        affine = cv2.getRotationMatrix2D(tuple(self.middle), math.degrees(angle), 1.0)
        affine[:, 2] = affine[:, 2] + (camera.cx, camera.cy) - self.middle
        rotated = cv2.warpAffine(
            image, affine, (side, side), None, cv2.INTER_LANCZOS4, cv2.BORDER_REPLICATE
        )
        seen = Similarity((camera.cx, camera.cy), angle, 1 / self.gauge.resolution)
        pose = pose_from_similarity(seen, (0.0, 0.0, self.gauge.height / 2), camera)
        return View(rotated.round().clip(0, 255).astype(np.uint8), camera, pose)


def _rotation_angles(count: int) -> list[float]:
    """Spread over the quarter turn after which the pixel grid repeats."""
    return [np.pi / 2 * index / count for index in range(count)]


def _mixture(face: _Face, views: Sequence[View]) -> tuple[States, ...]:
    """At the finest octave, and at the next if the part may be searched for there."""
    part, octaves, largest = face.part, list[States](), float(MAX_DIAMETER)
    while not octaves or largest > SEARCH_DIAMETER / 3:
        features = [extract_view_features(view, part, None, largest, False) for view in views]
        states = learn_flat_states(features, face.gauge.height / 2, face.holds)
        if states.weights.sum() * states.resolution < MIN_EDGE_LENGTH * part.diameter:
            break
        octaves.append(states)
        largest = 0.51 * part.diameter / states.resolution
    return tuple(octaves)


def _share_on_edges(view: View) -> float:
    """The share of the view's slope that lies on strong edges. Noise and grain count little."""
    features, side = PyramidLevel.of(view.image, view.camera).features, view.camera.width
    edges = features.subset(features.is_edge)
    strong = edges.points[edges.magnitudes > STRONG * np.quantile(edges.magnitudes, 0.9)]
    on_edge = np.zeros((side, side), np.uint8)
    on_edge[tuple(strong.round().astype(int).T[::-1])] = 1
    near = scipy.ndimage.maximum_filter(on_edge, EDGE_WIDTH)
    down, across = np.gradient(cv2.GaussianBlur(view.image.astype(np.float32), (0, 0), 1.0))
    slopes = np.hypot(down, across)
    return float(np.average(near, weights=np.maximum(slopes - np.median(slopes), 0) ** 1.5))


def _refitted(view: View, octaves: Sequence[States], part: Part) -> View:
    """The view with the pose that its edges give."""
    pose = view.camera_from_object.copy()
    mixtures = [PackedMixture.of(states, part, flat=True) for states in octaves]
    level, mixture = select_octaves(PyramidLevel.of(view.image, view.camera), mixtures, pose)
    fit_pose(level.scene, mixture, pose, NOTHING_TO_BEAT)
    return replace(view, camera_from_object=pose)
