"""All that is learned about one class of parts, whichever way it was taught."""

from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from statrec_ros.appearance.model import AppearanceModel
from statrec_ros.appearance.posed import PosedAppearance
from statrec_ros.appearance.surface_colors import SurfaceColors
from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.features.pyramid import HISTOGRAM_SHAPE
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import ZERO_XYZ_RPY, XyzRpy
from statrec_ros.geometry.symmetry_group import bop_symmetries
from statrec_ros.geometry.vectors import Triple
from statrec_ros.model.hand_eye import HandEye
from statrec_ros.model.surface import MAX_TRIANGLES, flat_surface, posed_surface
from statrec_ros.model.verdict import Verdict
from statrec_ros.point_mixture.states import VERY_RELIABLE, States, state_reliability

NOMINAL_RESOLUTION = 1e-4  # m/px of a part whose size is not known
MAX_DEPTH_BIAS = 0.035  # no working sensor is off by more; such depth shows something else
MAX_RESTING_TILT = np.radians(3.0)  # beyond which a part is never taken to rest on a plane


class PoseSpace(Enum):
    """The poses that a model can give."""

    SE3 = "se3"  # all six degrees of freedom, from posed views
    PLANE = "plane"  # likewise, of a flat part that is searched for on a known table
    IMAGE = "image"  # a pixel, an angle and a scale, and a turntable's angle


@dataclass(frozen=True)
class SupportPlane:
    """The table in the object frame, as it was while the part was taught."""

    height: float  # m; its z below the box's center
    up: tuple[float, float, float] = (0.0, 0.0, 1.0)
    measured: bool = False  # whether TF gave it, and not the part's lowest edges


@dataclass(frozen=True)
class FoundPlacement:
    """The object frame's pose in the TF frame of the teaching, and what training had to find."""

    frame: str
    place: XyzRpy
    found_box: bool
    found_frame: bool


@dataclass(frozen=True, eq=False)
class RangeModel:
    """The states of the range edges, and the scale of the sensor that they were taught with."""

    states: States
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not abs(self.scale - 1) <= MAX_DEPTH_BIAS:
            raise ValueError(f"the depth's scale is {self.scale}")


@dataclass(frozen=True, eq=False)
class Model:
    """A part, the space of its poses, and whichever densities it has.

    Lengths are nominal in `PoseSpace.IMAGE`. A flat part's states lie on the upper face of its box,
    with x to the right in the first taught image and y upwards.
    """

    part: Part
    pose_space: PoseSpace
    view_count: int
    appearance: AppearanceModel
    octaves: tuple[States, ...] = ()  # the point mixture, finest first; none if edges were too few
    palette: Floats | None = None  # the part's color histogram, if it was taught in color
    hull: Floats = field(default_factory=lambda: np.empty((0, 3)))  # (N, 3) on the visual hull

    # From posed views:
    appearance_box: Part | None = None  # that the appearance density was learned in
    surface_colors: SurfaceColors | None = None  # if it has several
    repeatability: float = 1.0  # the share of a view's features that its neighbors show too
    distances: tuple[float, float] = (1.0, 1.0)  # m to the nearest view and to the farthest
    set_aside: tuple[str, ...] = ()  # the views that missed the box or contradicted the others
    symmetry_found: bool = False  # whether the part's symmetry came from training
    asymmetry: float = 0.0  # from 1 on, the views contradict the symmetry that was declared
    # (N, 4, 4) poses in the object frame that fit the part nearly as well, though they change it:
    near_symmetries: Floats = field(default_factory=lambda: np.empty((0, 4, 4)))
    reflections: Floats | None = None  # (N, 4, 4) likewise, but improper: they mirror the part
    support_plane: SupportPlane = SupportPlane(0.0)
    ranges: RangeModel | None = None  # if it was taught with depth
    found_placement: FoundPlacement | None = None  # if its box or its frame was not given
    hand_eye: HandEye | None = None  # unless refining the views' poses has failed
    verdict: Verdict | None = None  # if it has been validated
    mesh: Mesh | None = None  # the drawing's surface, if it was taught from one

    # Of a flat part:
    reference: Triple = (0.0, 0.0, 0.0)  # the point that the first taught image's center shows
    resolution: float = NOMINAL_RESOLUTION  # m/px in that image
    crisp: bool = False  # whether it has no shading to speak of between its edges

    def __post_init__(self) -> None:
        needs_mixture = self.pose_space is not PoseSpace.IMAGE
        if (needs_mixture and not self.octaves) or not all(s.is_edge.any() for s in self.octaves):
            raise ValueError("the point mixture is empty")
        if self.palette is not None and self.palette.shape != (np.prod(HISTOGRAM_SHAPE),):
            raise ValueError(f"the color histogram has the shape {self.palette.shape}")
        if self.hull.shape[1:] != (3,) or (self.octaves and not len(self.hull)):
            raise ValueError(f"the hull has the shape {self.hull.shape}")
        for poses in (self.near_symmetries, self.reflections):
            if poses is not None and (poses.shape[1:] != (4, 4) or not np.isfinite(poses).all()):
                raise ValueError("the near-symmetries are not poses")
        if self.mesh and not self.mesh.is_sound:
            raise ValueError("the mesh is damaged")
        if not 0 < self.distances[0] <= self.distances[1] < float("inf"):
            raise ValueError(f"the taught distances are {self.distances}")
        if not 0 < self.resolution < float("inf"):
            raise ValueError(f"the resolution is {self.resolution}")

    @property
    def name(self) -> str:
        """The class's name, which detections carry as their label."""
        return self.part.name

    @property
    def is_posed(self) -> bool:
        """Whether the model was taught from posed views, and so from all around."""
        return self.pose_space is PoseSpace.SE3

    @property
    def is_metric(self) -> bool:
        """Whether the model gives poses in meters, and so needs a calibrated camera."""
        return self.pose_space is not PoseSpace.IMAGE

    @property
    def has_turntable_angle(self) -> bool:
        """Whether the model was taught on a turntable."""
        return not self.is_posed and self.appearance.freedom > 0

    @property
    def has_individuals(self) -> bool:
        """Whether the model was taught from boxes around many members of its class."""
        return self.appearance.options.individuals

    @property
    def has_moved_origin(self) -> bool:
        """Whether the model reports another frame than the one that it was taught in."""
        return self.part.origin != ZERO_XYZ_RPY

    @property
    def faults(self) -> str:
        """Why the model failed its verdict. Empty if it passed, or has none."""
        return self.verdict.faults if self.verdict else ""

    @property
    def symmetries(self) -> dict[str, list[Any]]:
        """The symmetries as in BOP's `models_info.json`: in millimeters, in the reported frame."""
        return bop_symmetries(self.part)

    @cached_property
    def surface(self) -> Mesh:
        """The closed surface, in the object frame."""
        return self.surface_with(MAX_TRIANGLES)

    @cached_property
    def surface_points(self) -> Floats:
        """Points (N, 3) all over the part, also on the sharp edges that `surface` rounds off."""
        if self.mesh:  # whose flat faces have no vertices
            return np.vstack([self.mesh.vertices, self.hull])
        states = self.octaves[0]
        return np.vstack(
            [self.surface.vertices, states.means[state_reliability(states) > VERY_RELIABLE]]
        )

    def surface_with(self, triangles: int) -> Mesh:
        """Return the closed surface in the object frame, with up to so many triangles."""
        if not self.is_metric:
            raise InputError(
                f"The model of '{self.name}' reports pixels, so it has no surface",
                "Teach the part from posed views, or as a flat part with --plane-frame.",
            )
        if self.mesh:
            return self.mesh.simplified(triangles)[0]
        if not self.is_posed:
            return flat_surface(self.part, self.hull, triangles)
        table = self.support_plane.height
        return posed_surface(self.part, self.hull, self.octaves[0], table, triangles)

    @cached_property
    def posed_appearance(self) -> PosedAppearance:
        """The appearance density together with the box that gives it its metric scale."""
        return PosedAppearance(self.appearance, self.appearance_box or self.part)

    @property
    def face_center(self) -> Triple:
        """The middle of a flat part's upper face."""
        return self.part.center[0], self.part.center[1], self.reference[2]

    def with_circumstances_of(self, other: "Model") -> "Model":
        """Return it with all that another model of the part knows beside its densities."""
        kept = "repeatability support_plane ranges set_aside found_placement hand_eye mesh"
        return replace(self, **{name: getattr(other, name) for name in kept.split()})

    def corrected(self, view: View) -> View:
        """Return the view without the robot's errors, as far as training has found those."""
        return self.hand_eye.corrected(view) if self.hand_eye else view


def nominal_box(name: str, appearance: AppearanceModel) -> Part:
    """Return the box that holds an image model's finest grid, about the grid's pivot."""
    grid = appearance.grids[-1]
    sides = grid.spacing * np.maximum(np.subtract(grid.support.shape[2:0:-1], 1), 1)
    width, height, x, y = (NOMINAL_RESOLUTION * np.r_[sides, grid.corner + sides / 2]).tolist()
    depth = width if appearance.freedom else NOMINAL_RESOLUTION
    return Part(name, (width, height, depth), (x, -y, 0.0))
