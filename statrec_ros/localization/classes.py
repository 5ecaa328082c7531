"""A class as the localizer holds it, and a frame as it is searched: both with derived tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np
import scipy

from statrec_ros.appearance.observation import Observation, StaticBackground
from statrec_ros.arrays import Floats
from statrec_ros.features.pyramid import (
    CHROMA_STEP,
    HISTOGRAM_SHAPE,
    LENIENT_COLOR,
    STRICT_COLOR,
    PyramidLevel,
    filter_by_color,
)
from statrec_ros.features.range_image import RangeImage
from statrec_ros.geometry.camera import Camera, Window
from statrec_ros.geometry.directions import MAX_EXTRAPOLATION
from statrec_ros.geometry.frames import Frame, depth_misfit
from statrec_ros.geometry.part import Part, facing_equivalent, nearest_equivalent
from statrec_ros.geometry.poses import Pose, angle_between
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.localization.depth_scale import DepthScale
from statrec_ros.localization.flat_face import Face
from statrec_ros.model import Model
from statrec_ros.point_mixture.aspects import SEARCH_DIAMETER, Aspects, build_aspects
from statrec_ros.point_mixture.axis_search import ProfileTable, profile_table
from statrec_ros.point_mixture.coarse_refinement import PruningThresholds
from statrec_ros.point_mixture.learning import add_bottom_edges
from statrec_ros.point_mixture.pose_assignment import PackedBox, PackedMixture
from statrec_ros.point_mixture.range_mixture import RangeTable, range_table
from statrec_ros.point_mixture.states import States
from statrec_ros.point_mixture.template_search import GridTemplates, build_templates, scale_levels
from statrec_ros.tasks import locked_cached_property

# Pairs are for a smooth part that was taught in clutter, and for a machined one.
REPEATABILITY = (0.4, 0.75)
MIN_GAIN, MIN_COVERAGE = (0.25, 0.55), (0.0, 0.35)
NEAR_SYMMETRIC = np.radians(12.0)  # from a near-symmetry; those of a can lie closer than twice this
USUAL_CHROMA = 0.1  # of the commonest chroma's share
FLAT_THRESHOLDS = PruningThresholds(
    0.35, 0.3
)  # what is left of a crisp part's if over half of it is occluded


@dataclass(frozen=True, eq=False)
class KnownClass:
    """One class, ready for searching. Each table is derived when it is first needed."""

    model: Model
    part: Part  # the box that its hypotheses place
    distances: tuple[float, float]  # m, within which it is searched for
    taught_distance: float  # m, from which its aspects are drawn
    log_prior: float = 0.0  # 0 for a class as common as the average
    frozen_tilt: bool = False  # whether it faces a weak-perspective camera

    @cached_property
    def hull(self) -> Floats:
        """The model's hull points (N, 3), as kernels take them."""
        return np.require(self.model.hull, float, ["C", "W"])

    @cached_property
    def octaves(self) -> tuple[PackedMixture, ...]:
        """The packed mixture of each octave. A flat part that may tilt gets its walls."""
        model, octaves = self.model, self.model.octaves
        if not (model.is_posed or self.frozen_tilt):
            octaves = tuple(
                add_bottom_edges(each, model.hull, self.part.size[2]) for each in octaves
            )
        return tuple(PackedMixture.of(states, self.part, self.frozen_tilt) for states in octaves)

    @cached_property
    def aspects(self) -> Aspects:
        """The part's edges from each viewing direction."""
        states, flat = self.model.octaves[-1], not self.model.is_posed
        aspects = build_aspects(states, self.hull, self.part, self.taught_distance, flat)
        if flat and not self.frozen_tilt:
            return replace(
                aspects, view_templates=aspects.view_templates._replace(box=PackedBox.of(self.part))
            )
        return aspects

    @cached_property
    def profiles(self) -> ProfileTable:
        """The aspects' projections, for the per-axis search."""
        return profile_table(self.aspects)

    @cached_property
    def templates(self) -> GridTemplates:
        """The aspects as templates, for the template search."""
        return build_templates(self.aspects)

    @cached_property
    def scale_levels(self) -> list[float]:
        """The cell sizes of the response maps in which the class is searched for."""
        return scale_levels(self.part.diameter, self.distances)

    @cached_property
    def range_states(self) -> States:
        """The states of the range edges, as kernels take them."""
        assert self.model.ranges
        return States(*PackedMixture.of(self.model.ranges.states, self.part)[:-1])

    @cached_property
    def range_aspects(self) -> Aspects:
        """The range edges from each viewing direction."""
        return build_aspects(self.range_states, self.hull, self.part, self.usual_distance)

    @cached_property
    def range_table(self) -> RangeTable:
        """Those aspects' projections, for the per-axis search in depth."""
        return range_table(self.range_aspects.view_templates)

    @cached_property
    def chroma_gaps(self) -> Floats:
        """How far each color bin's chroma is from the part's usual ones, in its logarithms."""
        assert self.model.palette is not None
        chromas = self.model.palette.reshape(HISTOGRAM_SHAPE).sum(axis=2)
        gaps = scipy.ndimage.distance_transform_edt(chromas < USUAL_CHROMA * chromas.max())
        return np.repeat(CHROMA_STEP * gaps.ravel(), HISTOGRAM_SHAPE[2])

    @cached_property
    def free_to_tilt(self) -> "KnownClass":
        """The same flat class, with all six degrees of freedom."""
        return replace(self, frozen_tilt=False)

    @cached_property
    def face(self) -> Face | None:
        """The plain face of a flat class that faces the camera, if it has one."""
        return Face.of(self.model) if self.frozen_tilt else None

    @cached_property
    def pivot(self) -> Floats:
        """The point about which a rotation moves the edges least, such as a ring's center."""
        states = self.model.octaves[0]
        along = states.tangents * np.sqrt(states.weights)
        return np.asarray(np.linalg.lstsq(along, np.sum(along * states.means, axis=1), 1e-3)[0])

    @cached_property
    def crispness(self) -> float:
        """1 for a part whose edges show alike in neighboring views, and 0 for a smooth one."""
        return float(np.interp(self.model.repeatability, REPEATABILITY, (0, 1)))

    @cached_property
    def thresholds(self) -> PruningThresholds:
        """What a pose has to reach in coarse refinement, to be worth an exact fit."""
        if not self.model.is_posed:
            return FLAT_THRESHOLDS
        return PruningThresholds(self.by_crispness(MIN_GAIN), self.by_crispness(MIN_COVERAGE))

    @property
    def is_soft(self) -> bool:
        """Whether the part's edges are nearer to a smooth toy's than to a machined part's."""
        return self.crispness < 0.5

    @property
    def usual_distance(self) -> float:
        """The geometric mean of the searched distances."""
        return math.sqrt(self.distances[0] * self.distances[1])

    def rival_poses(self, pose: Pose) -> Floats:
        """Return the poses (N, 4, 4) that differ by a near-symmetry, and show a taught side."""
        part, taught = self.part, self.model.octaves[0].directions
        near = pose @ self.model.near_symmetries
        if part.symmetry != 1:
            near = np.reshape(
                [facing_equivalent(p, taught.mean(0), part) for p in near], (-1, 4, 4)
            )
        seen = unit_vectors(
            -np.einsum("nji,nj->ni", near[:, :3, :3], near[:, :3] @ (*part.center, 1))
        )
        return np.asarray(near[(seen @ taught.T).max(axis=1) > np.cos(MAX_EXTRAPOLATION)])

    def differ_by_near_symmetry(self, first: Pose, second: Pose) -> bool:
        """Return whether two poses differ by about one of the part's near-symmetries."""
        return any(
            angle_between(nearest_equivalent(pose, second, self.part), second) < NEAR_SYMMETRIC
            for pose in first @ self.model.near_symmetries
        )

    def by_crispness(self, values: tuple[float, float]) -> float:
        """Return this class's value of something, given a soft part's and a crisp part's."""
        return values[0] + self.crispness * (values[1] - values[0])


@dataclass(frozen=True, eq=False)
class FrameFeatures:
    """What all pose spaces share of one frame. Each feature is computed when it is first needed.

    Without a `depth_scale`, the frame's depth is not used.
    """

    frame: Frame
    background: StaticBackground | None = None
    depth_scale: DepthScale | None = None

    @locked_cached_property
    def observation(self) -> Observation:
        """The wavelet features of the image as it was given."""
        return Observation(self.frame.image, self.background)

    @locked_cached_property
    def ranges(self) -> RangeImage | None:
        """The range image, if the frame has depth that fits its image."""
        frame = self.frame
        if frame.depth is None or self.depth_scale is None or depth_misfit(frame):
            return None
        return RangeImage.of(frame.depth, frame.camera)


@dataclass(frozen=True, eq=False)
class EdgeFeatures:
    """A rectified frame's edges, as each class sees them.

    `levels` holds the undistorted image
    as each class is searched for in it, and `fitting_levels` as its poses are fitted. The two
    differ only in how strictly they go by color. Flat parts are taught in gray, and so are searched
    in it.
    """

    full: PyramidLevel
    shared: FrameFeatures
    levels: dict[KnownClass, PyramidLevel]
    fitting_levels: dict[KnownClass, PyramidLevel]

    @classmethod
    def of(
        cls, frame: Frame, classes: Sequence[KnownClass], shared: FrameFeatures, window: Window
    ) -> "EdgeFeatures":
        """Return the edges of a frame's window, filtered by each class's colors."""
        image = frame.image
        if image.ndim == 3 and not classes[0].model.is_posed:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        full = PyramidLevel.of(image, frame.camera, window)
        strict, lenient = (
            {known: filter_by_color(full, known.model.palette, atypical) for known in classes}
            for atypical in (STRICT_COLOR, LENIENT_COLOR)
        )
        return cls(full, shared, strict, lenient)

    def unfiltered(self) -> "EdgeFeatures":
        """Return all the edges, for the classes whose colors leave some of them out."""
        levels = {known: self.full for known in self.levels if self.levels[known] is not self.full}
        return EdgeFeatures(self.full, self.shared, levels, levels)

    @property
    def camera(self) -> Camera:
        """The pinhole of the undistorted image, or of its window."""
        return self.full.camera

    def search_level(self, known: KnownClass) -> PyramidLevel:
        """Return the octave in which a class is searched for."""
        focal = SEARCH_DIAMETER * known.usual_distance / known.part.diameter
        return self.levels[known].at_most(focal)

    @locked_cached_property
    def classes_by_level(self) -> dict[PyramidLevel, list[KnownClass]]:
        """The classes that are searched for in each octave."""
        classes: dict[PyramidLevel, list[KnownClass]] = {}
        for known in self.levels:
            classes.setdefault(self.search_level(known), []).append(known)
        return classes

    @locked_cached_property
    def observation(self) -> Observation:
        """The wavelet features of the undistorted image, or of its window."""
        lens, background = self.shared.frame.camera, self.shared.background
        if self.camera == lens.pinhole and not (lens.fisheye or any(lens.distortion)):
            return self.shared.observation
        return Observation(self.full.image, background and _undistorted(background, lens))


@lru_cache(maxsize=2)
def _undistorted(background: StaticBackground, camera: Camera) -> StaticBackground:
    """A background is learned from images as the camera gives them."""
    if background.mean.shape[:2] != (camera.height, camera.width):
        return background
    mean, sigma = (np.atleast_3d(camera.undistort(v)) for v in (background.mean, background.sigma))
    return StaticBackground(mean, np.maximum(sigma, background.sigma.min(axis=(0, 1))))
