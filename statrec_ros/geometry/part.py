"""A part's name, bounding box and symmetry, and the poses that its symmetry makes equal."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import ZERO_XYZ_RPY, Pose, XyzRpy, from_rpy, from_xyz_rpy, rigid
from statrec_ros.geometry.vectors import (
    Triple,
    Vector,
    cross,
    dot,
    rotate_vector,
    subtract,
    transform_point,
    unit_vectors,
)
from statrec_ros.jit.decorators import inline_kernel

CONTINUOUS = 0
"""The `symmetry` of a part that looks the same after any rotation about its axis."""
MAX_SYMMETRY = 360  # a part with a higher order is round
MAX_SIDE = 10.0  # m; a larger box was given in millimeters

SAME_ANGLE = np.radians(8.0)  # within which two poses are the same to a gripper
SAME_POSITION = 0.08  # box diagonals, likewise
_FLIPS = np.array([[1, 1, 1], [1, -1, -1]])  # no rotation, and half a turn about x


class PackedSymmetry(NamedTuple):
    """A part's symmetry, in the form that kernels take."""

    order: int
    axis: Triple
    across: Triple
    flips: bool  # whether half a turn about `across` is one too


@dataclass(frozen=True)
class Part:
    """A part's name, its bounding box in the object frame, and its symmetry.

    The object frame's z points up from the table. `symmetry` is the number of equal-looking
    rotations about `axis`, through the box's center. If the part also looks the same end for end,
    `flip` is the axis of that half turn. `origin` is the frame whose poses are reported:
    x, y, z, roll, pitch and yaw.
    """

    name: str
    size: Triple
    center: Triple = (0.0, 0.0, 0.0)
    symmetry: int = 1
    origin: XyzRpy = ZERO_XYZ_RPY
    axis: Triple = (0.0, 0.0, 1.0)
    flip: Triple | None = None

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise InputError("The part has no name", "Name it after its class, such as 'bracket'.")
        if len(self.size) != 3 or not all(0 < side <= MAX_SIDE for side in self.size):
            raise InputError(
                f"The box's size is {list(self.size)}",
                f"Give three lengths in meters, above 0 and up to {MAX_SIDE:g}.",
            )
        if len(self.center) != 3 or not np.isfinite(self.center).all():
            raise InputError(f"The box's center is {list(self.center)}", "Give x, y, z in meters.")
        if not np.abs(self.origin).max() <= MAX_SIDE:
            raise InputError(
                f"The reported frame is at {list(self.origin)}",
                "Give its position in meters and its angles in radians.",
            )
        if not 0 <= self.symmetry <= MAX_SYMMETRY:
            raise InputError(
                f"The symmetry is {self.symmetry}",
                f"Give an order from 1 (none) to {MAX_SYMMETRY}, or 'continuous'.",
            )
        units = np.array([self.axis, *filter(None, [self.flip])])
        if not np.allclose(units @ units.T, np.eye(len(units))) or (
            self.flip and self.symmetry == 1
        ):
            raise InputError(
                f"The symmetry's axes are {units.tolist()}", "Give perpendicular unit vectors."
            )
        object.__setattr__(self, "center", tuple(map(float, self.center)))  # as kernels take it

    @cached_property
    def object_from_reported(self) -> Pose:
        """The pose of the reported frame, `origin`, as a matrix."""
        return from_xyz_rpy(self.origin)

    @cached_property
    def symmetry_frame(self) -> Floats:
        """The axes (3, 3) of a frame whose z is `axis`, and whose x is any `flip`, as columns."""
        other = np.eye(3)[1 if abs(self.axis[1]) < 0.9 else 2]
        x = np.array(self.flip) if self.flip else unit_vectors(np.cross(other, self.axis))
        return np.column_stack([x, np.cross(self.axis, x), self.axis])

    @cached_property
    def packed_symmetry(self) -> PackedSymmetry:
        """The symmetry, as kernels take it."""
        across, _, axis = map(triple, self.symmetry_frame.T)
        return PackedSymmetry(self.symmetry, axis, across, bool(self.flip))

    @cached_property
    def diameter(self) -> float:
        """The length of the box's diagonal."""
        return float(np.linalg.norm(self.size))

    @property
    def corners(self) -> Floats:
        """The box's corners (8, 3); bits 2, 1 and 0 of the index choose the side in x, y and z."""
        return np.array(list(product((-0.5, 0.5), repeat=3))) * self.size + self.center

    def outside_by(self, points: Floats) -> Floats:
        """Return how far points (N, 3) lie beyond the box's faces, in meters; negative inside."""
        return np.asarray((np.abs(points - self.center) - np.divide(self.size, 2)).max(axis=1))

    def direction_to_camera(self, camera_from_object: Pose) -> Floats:
        """Return the unit vector from the box's center to the camera, in the object frame."""
        return np.array(direction_to_camera(camera_from_object, self.center))


@inline_kernel
def direction_to_camera(camera_from_object: Pose, center: Vector) -> Triple:
    """Return the unit vector from a point of the object frame to the camera, in that frame."""
    x, y, z = rotate_vector(camera_from_object.T, transform_point(camera_from_object, center))
    scale = -1 / math.sqrt(x * x + y * y + z * z)
    return scale * x, scale * y, scale * z


@dataclass(frozen=True)
class PartSpec:
    """What a user says about a part before it is taught, which need not include its size.

    The fields are those of a `Part`. Without a size, `center` only hints where the part is.
    """

    name: str
    size: Triple | None = None
    center: Triple = (0.0, 0.0, 0.0)
    symmetry: int = 1

    def __post_init__(self) -> None:
        self.with_box(self.size or (1.0, 1.0, 1.0), self.center)  # which checks the fields

    @classmethod
    def of(cls, part: Part) -> "PartSpec":
        """Return the specification of a known part."""
        return cls(part.name, part.size, part.center, part.symmetry)

    @property
    def part(self) -> Part | None:
        """The part, if its size was given."""
        return self.with_box(self.size, self.center) if self.size else None

    def with_box(self, size: ArrayLike, center: ArrayLike) -> Part:
        """Return the part with this bounding box."""
        return Part(self.name, triple(size), triple(center), self.symmetry)


def triple(values: ArrayLike) -> Triple:
    """Return three numbers as a tuple of floats, as kernels take them."""
    x, y, z = np.asarray(values, float).tolist()
    return x, y, z


def _wrapped(angle: Floats | float, order: int) -> Floats:
    """Return what is left of a rotation about the axis, less the nearest symmetric one."""
    if order == CONTINUOUS:
        return np.zeros_like(angle)
    period = 2 * np.pi / order
    return np.asarray(angle - period * np.round(angle / period))


def direction_angles(first: Floats, second: Floats, part: Part) -> Floats:
    """Return the angle (N, M) between each of `first` and each of `second`, up to symmetry."""
    a, cosines = first @ part.symmetry_frame, []
    for b in (second @ part.symmetry_frame * signs for signs in _FLIPS[: 1 + bool(part.flip)]):
        azimuths = [np.arctan2(d[:, 1], d[:, 0]) for d in (a, b)]
        across = np.outer(*(np.hypot(d[:, 0], d[:, 1]) for d in (a, b)))
        spin = _wrapped(azimuths[0][:, None] - azimuths[1], part.symmetry)
        cosines.append(np.outer(a[:, 2], b[:, 2]) + across * np.cos(spin))
    return np.arccos(np.clip(np.max(cosines, axis=0), -1, 1))


def nearest_equivalent(pose: Pose, reference: Pose, part: Part) -> Pose:
    """Return the symmetric equivalent of `pose` whose orientation is nearest to `reference`."""
    return _best_equivalent(pose, reference[:3, :3], part)


def canonical_pose(pose: Pose, part: Part, up: float = 1.0) -> Pose:
    """Return the symmetric equivalent whose z is nearest to `up` times the parent's; then its x."""
    return _best_equivalent(pose, np.diag([1e-3, 0.0, up]), part)


def facing_equivalent(pose: Pose, side: Floats, part: Part) -> Pose:
    """Return the equivalent of `camera_from_object` that turns a direction most to the camera."""
    return _best_equivalent(pose, -np.outer(transform_point(pose, part.center), side), part)


def _best_equivalent(pose: Pose, wanted: Floats, part: Part) -> Pose:
    """Return the equivalent whose rotation has the largest inner product with a 3x3 matrix."""
    if part.symmetry == 1:
        return pose
    frame, rotations = part.symmetry_frame, []
    relative = frame.T @ pose[:3, :3].T @ wanted @ frame
    for signs in _FLIPS[: 1 + bool(part.flip)]:
        (a, b, _), (c, d, _), _ = (relative * signs).tolist()
        spin = math.atan2(c - b, a + d)
        spin -= float(_wrapped(spin, part.symmetry))
        rotations.append(from_rpy((0, 0, 0), 0, 0, spin)[:3, :3] * signs)
    rotation = frame @ max(rotations, key=lambda each: np.vdot(each, relative)) @ frame.T
    return pose @ rigid(rotation, part.center - rotation @ part.center)


def same_pose(first: Pose, second: Pose, part: Part) -> bool:
    """Return whether a gripper sent to one would also pick the part at the other."""
    near = same_position(
        transform_point(first, part.center), transform_point(second, part.center), part.diameter
    )
    return near and same_orientation(first, second, part.packed_symmetry)


@inline_kernel
def same_position(first: Vector, second: Vector, diameter: float) -> bool:
    """Return whether two centers of a box with this diagonal are the same to a gripper."""
    gap = subtract(first, second)
    return dot(gap, gap) < (SAME_POSITION * diameter) ** 2


@inline_kernel
def same_orientation(a: Pose, b: Pose, symmetry: PackedSymmetry) -> bool:
    """Return whether two orientations are the same to a gripper, up to symmetry."""
    ax, az = rotate_vector(a, symmetry.across), rotate_vector(a, symmetry.axis)
    bx, bz = rotate_vector(b, symmetry.across), rotate_vector(b, symmetry.axis)
    sign = -1.0 if symmetry.flips and dot(az, bz) < 0 else 1.0
    ay, by = cross(az, ax), cross(bz, bx)
    along, across = dot(ax, bx) + sign * dot(ay, by), dot(ay, bx) - sign * dot(ax, by)
    if symmetry.order == CONTINUOUS:
        along = np.sqrt(along**2 + across**2)
    elif symmetry.order > 1:
        spin, period = np.arctan2(across, along), 2 * np.pi / symmetry.order
        along = np.sqrt(along**2 + across**2) * np.cos(spin - period * np.rint(spin / period))
    return bool(along + sign * dot(az, bz) - 1 > 2 * np.cos(SAME_ANGLE))
