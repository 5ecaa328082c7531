"""From aligned images of a flat part to its point mixture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import scipy

from statrec_ros.appearance.teaching import centre_of
from statrec_ros.arrays import Flags, Floats
from statrec_ros.errors import InputError
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.afar import Similarity, camera_for, pose_of
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.silhouette import CELLS
from statrec_ros.points.learning.flat import learn_flat_states
from statrec_ros.points.learning.sightings import sight
from statrec_ros.points.learning.symmetry import with_found_symmetry
from statrec_ros.points.model import PointModel
from statrec_ros.points.pose.body import Stock
from statrec_ros.points.pose.fitting import fit_pose, paired_octaves
from statrec_ros.points.search.aspects import SEARCH_DIAMETER
from statrec_ros.points.states import States
from statrec_ros.recognition.flat.model import FlatModel, Gauge

NOMINAL = Gauge(resolution=1e-4, height=1e-4)  # for a part of unknown size
TURNS = 6  # views at the least; turned copies average out how the pixel grid shifts an edge
MOST_VIEWS = 24  # more lightings than that, evenly chosen, change the weights no more
LARGEST = 2 * SEARCH_DIAMETER  # px on the box's diagonal, in the finest octave
RIM = 2  # px beyond the mask in which an edge is still the part's
LEAST_EDGES = 1.2  # box diagonals, which is half of a square's outline; fewer fix no pose
CRISP = 0.95  # of the slope lies on edges; a stamped part has 0.99, a photograph under 0.9
STRONG = 0.3  # of the steepest edges' slope; a fainter edge is lost in clutter or in dim light
EDGE_WIDTH = 5  # px
MARGIN = 8  # px around a view, for the edge filter


def learn_flat(
    name: str, images: Sequence[Floats], mask: Floats, gauge: Gauge | None = None
) -> FlatModel | None:
    """The mixture of the part within `mask`, or None if it shows too few edges."""
    face = _Face.of(name, mask, gauge or NOMINAL)
    points = _mixture(face, [face.view(images[0], turn) for turn in _turns(TURNS)])
    if points and len(images) > 1:
        chosen = np.linspace(0, len(images), np.clip(len(images), TURNS, MOST_VIEWS), False)
        pairs = zip(chosen.astype(int), _turns(len(chosen)), strict=True)
        views = [_refitted(face.view(images[i], turn), points, face.part) for i, turn in pairs]
        points = _mixture(face, views)
    if points is None:
        if gauge:
            raise InputError(
                "The part shows too few sharp edges for a metric pose",
                "Teach it in focus, wholly in view, on a plain table of another brightness.",
            )
        return None
    part = with_found_symmetry(points.octaves[0], face.part)
    x, y, z = face.points_at(centre_of(mask)[None])[0].tolist()
    crisp = _share_on_edges(face.view(images[0], 1.0)) > CRISP
    return FlatModel(part, points, face.hull, (x, y, z), face.gauge.resolution, bool(gauge), crisp)


@dataclass(frozen=True, eq=False)
class _Face:
    """The part's upper face in the aligned images. The box's centre is the object's origin."""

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

    def view(self, image: Floats, turn: float) -> View:
        """The image, turned about the face's middle, as the far camera would have taken it."""
        side = math.ceil(self.part.diameter / self.gauge.resolution) + 2 * MARGIN
        camera = camera_for((side, side))
        affine = cv2.getRotationMatrix2D(tuple(self.middle), math.degrees(turn), 1.0)
        affine[:, 2] = affine[:, 2] + (camera.cx, camera.cy) - self.middle
        turned = cv2.warpAffine(
            image, affine, (side, side), None, cv2.INTER_LANCZOS4, cv2.BORDER_REPLICATE
        )
        seen = Similarity((camera.cx, camera.cy), turn, 1 / self.gauge.resolution)
        pose = pose_of(seen, (0.0, 0.0, self.gauge.height / 2), camera)
        return View(turned.round().clip(0, 255).astype(np.uint8), camera, pose)


def _turns(count: int) -> list[float]:
    """Spread over the quarter turn after which the pixel grid repeats."""
    return [np.pi / 2 * index / count for index in range(count)]


def _mixture(face: _Face, views: Sequence[View]) -> PointModel | None:
    """At the finest octave, and at the next if the part may be searched for there."""
    part, octaves, largest = face.part, list[States](), float(LARGEST)
    while not octaves or largest > SEARCH_DIAMETER / 3:
        sightings = [sight(view, part, None, largest) for view in views]
        states = learn_flat_states(sightings, face.gauge.height / 2, face.holds)
        if states.weights.sum() * states.resolution < LEAST_EDGES * part.diameter:
            break
        octaves.append(states)
        largest = 0.51 * part.diameter / states.resolution
    return PointModel(tuple(octaves), None) if octaves else None


def _share_on_edges(view: View) -> float:
    """The share of the view's slope that lies on strong edges. Noise and grain count little."""
    features, side = Level.of(view.image, view.camera).features, view.camera.width
    edges = features.subset(features.is_edge)
    strong = edges.points[edges.slopes > STRONG * np.quantile(edges.slopes, 0.9)]
    on_edge = np.zeros((side, side), np.uint8)
    on_edge[tuple(strong.round().astype(int).T[::-1])] = 1
    near = scipy.ndimage.maximum_filter(on_edge, EDGE_WIDTH)
    down, across = np.gradient(cv2.GaussianBlur(view.image.astype(np.float32), (0, 0), 1.0))
    slopes = np.hypot(down, across)
    return float(np.average(near, weights=np.maximum(slopes - np.median(slopes), 0) ** 1.5))


def _refitted(view: View, points: PointModel, part: Part) -> View:
    """The view with the pose that its edges give."""
    pose = view.camera_from_object.copy()
    stocks = [Stock.of(states, part, flat=True) for states in points.octaves]
    level, stock = paired_octaves(Level.of(view.image, view.camera), stocks, pose)
    fit_pose(level.scene, stock, pose)
    return replace(view, camera_from_object=pose)
