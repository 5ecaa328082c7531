"""A class as the localizer holds it, with the tables that it derives from the model."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from statrec_ros.arrays import Floats
from statrec_ros.features.pyramid import (
    CHROMA_STEP,
    HISTOGRAM_SHAPE,
    PyramidLevel,
)
from statrec_ros.geometry.axis import shared_axis
from statrec_ros.geometry.directions import MAX_EXTRAPOLATION
from statrec_ros.geometry.mesh import Mesh, OrientedPoints
from statrec_ros.geometry.part import CONTINUOUS, Part, facing_equivalent
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import unit_vectors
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

# Pairs are for a smooth part that was taught in clutter, and for a machined one.
REPEATABILITY = (0.4, 0.75)
MIN_GAIN, MIN_COVERAGE = (0.25, 0.55), (0.0, 0.35)
SATURATIONS = np.linspace(0.7, 1.6, 10)  # of a paint's, in another exposure
SPINS = np.radians(np.arange(9.0, 352.0, 3.0))  # each step moves a can's print by about 3 px
SURFACE_POINTS = 700  # about 250 then face the camera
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
    def surface(self) -> Mesh:
        """The model's closed surface, as kernels take it."""
        return Mesh._make(map(np.ascontiguousarray, self.model.surface))

    @cached_property
    def oriented_points(self) -> OrientedPoints:
        """Points all over that surface."""
        return self.surface.sampled(SURFACE_POINTS)

    @cached_property
    def range_states(self) -> States:
        """The states of the range edges, as kernels take them."""
        assert self.model.ranges
        packed = PackedMixture.of(self.model.ranges.states, self.part)
        return States(*packed[:3], packed.weights.T, packed.directions, packed.resolution)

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
        gray = np.array(chromas.shape) // 2
        usual = np.argwhere(chromas > USUAL_CHROMA * chromas.max()) - gray
        bins = (np.multiply.outer(SATURATIONS, usual).round() + gray).clip(0, len(chromas) - 1)
        foreign = np.ones(chromas.shape, bool)
        foreign[tuple(bins.reshape(-1, 2).astype(int).T)] = False
        gaps = scipy.ndimage.distance_transform_edt(foreign)
        return np.repeat(CHROMA_STEP * gaps.ravel(), HISTOGRAM_SHAPE[2])

    @cached_property
    def reflections(self) -> Floats:
        """The improper poses (N, 4, 4) that fit the part nearly as well, unless it is round."""
        stored = self.model.reflections
        return np.empty((0, 4, 4)) if stored is None or self.part.symmetry == CONTINUOUS else stored

    @cached_property
    def spins(self) -> Floats:
        """The rotations (N, 4, 4) about the axis of a round shape, if a print sets them apart."""
        axis = shared_axis(self.model.near_symmetries, self.part)
        return axis.rotations(SPINS) if axis else np.empty((0, 4, 4))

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

    def search_octave(self, level: PyramidLevel) -> PyramidLevel:
        """Return the octave of a level in which the class is searched for."""
        distance = max(self.usual_distance, self.distances[1] / 2)  # so that the farthest shows
        return level.at_most(SEARCH_DIAMETER * distance / self.part.diameter)

    def at_distances(self, distances: tuple[float, float]) -> "KnownClass":
        """Return it for other distances. It shares the tables that do not depend on those."""
        other = replace(self, distances=distances)
        vars(other).update(vars(self) | vars(other))
        vars(other).pop("scale_levels", None)
        return other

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

    def by_crispness(self, values: tuple[float, float]) -> float:
        """Return this class's value of something, given a soft part's and a crisp part's."""
        return values[0] + self.crispness * (values[1] - values[0])
