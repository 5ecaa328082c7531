"""The part as the global searches see it: from a fixed set of directions, with few states each."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.directions import angles, look_from, sphere, thinned
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import rigid
from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.geometry.symmetry import direction_angles
from statrec_ros.geometry.vectors import unit
from statrec_ros.geometry.virtual_camera import facing
from statrec_ros.points.states import States, Visible

SPACING = np.radians(12.0)  # refinement converges from half of it, with room to spare
BEYOND_TAUGHT = np.radians(16.0)  # from the nearest taught direction, up to which weights hold
INSIDES, RING = 32, 24  # points of an aspect at which colours are read
SEARCH_DIAMETER = 260  # px; a box that shows larger is searched for at a coarser octave
SAMPLES = 96  # states of an aspect


class Placements(NamedTuple):
    """Coarse poses, as a search gives them."""

    aspects: Integers  # (N,)
    rolls: Floats  # (N,) about the line of sight
    centres: Floats  # (N, 3) of the box


@dataclass(frozen=True, eq=False)
class Aspects:
    """Edge states, drawn in proportion to their weights, and how they look from each direction.

    `points` are in the image plane, as metres at the box's centre, seen from the usual distance.
    """

    rotations: Floats  # (A, 3, 3) camera_from_object
    states: Visible  # each column with an extra first axis: (A, SAMPLES, ...)
    points: Floats  # (A, SAMPLES, 2)
    normals: Floats  # (A, SAMPLES, 2)
    insides: (
        Floats  # (A, INSIDES + RING, 3) points that show the part's inside, then its surroundings
    )
    resolution: float  # m/px at which the weights hold

    @cached_property
    def sights(self) -> Floats:
        """The lines of sight (A, 3), in the object frame."""
        return np.ascontiguousarray(self.rotations[:, 2])

    def poses(self, placements: Placements, centre: Floats) -> Floats:
        """`camera_from_object` (N, 4, 4), for a box with this centre in the object frame."""
        poses = np.tile(np.eye(4), (len(placements.rolls), 1, 1))
        turn = np.exp(1j * placements.rolls)
        poses[:, 0, 0], poses[:, 0, 1] = turn.real, -turn.imag
        poses[:, 1, 0], poses[:, 1, 1] = turn.imag, turn.real
        sight = facing(placements.centres).transpose(0, 2, 1)
        poses[:, :3, :3] = sight @ poses[:, :3, :3] @ self.rotations[placements.aspects]
        poses[:, :3, 3] = placements.centres - poses[:, :3, :3] @ centre
        return poses


def aspects_of(states: States, hull: Floats, part: Part, distance: float) -> Aspects:
    """The aspects that cover the taught directions, once for each set of symmetric ones."""
    edges = states.subset(states.is_edge)
    seen = [(d, edges.seen_from(d)) for d in _directions(states.directions, part.symmetry)]
    seen = [(direction, visible) for direction, visible in seen if len(visible.weights) > 3]
    rotations = look_from(np.array([direction for direction, _ in seen]))
    drawn = Visible._make(map(np.array, zip(*(_draw(visible) for _, visible in seen), strict=True)))
    places = (drawn.means - part.center) @ rotations.transpose(0, 2, 1)
    tangents = drawn.tangents @ rotations.transpose(0, 2, 1)
    slopes = places[..., :2] / (distance + places[..., 2:])
    along = unit(tangents[..., :2] - tangents[..., 2:] * slopes)
    insides = np.array([_insides(hull, part, rotation, distance) for rotation in rotations])
    return Aspects(
        rotations, drawn, distance * slopes, along[..., ::-1] * [1, -1], insides, states.resolution
    )


def _directions(taught: Floats, symmetry: int) -> Floats:
    """An even grid near the taught directions; of symmetric ones, the best taught."""
    grid = sphere(round(4 * np.pi / SPACING**2))
    gaps = angles(grid, taught).min(axis=1)
    near = grid[np.argsort(gaps)[: np.sum(gaps < BEYOND_TAUGHT)]]
    return near[thinned(direction_angles(near, near, symmetry), 0.7 * SPACING)]


def _insides(hull: Floats, part: Part, rotation: Floats, distance: float) -> Floats:
    """Points in the plane through the box's centre, spread over the silhouette and around it."""
    pose = rigid(rotation, [0, 0, distance] - rotation @ part.center)
    outline = Silhouette.of(hull, part, pose, Camera(1, 1, distance, distance, 0, 0))
    inner = outline.grown(-2) if outline.grown(-2).mask.any() else outline
    chosen = []
    for area, count in ((inner, INSIDES), (outline.grown(3).without(outline.grown(2)), RING)):
        pixels = area.pixels
        chosen.append(pixels[((np.arange(count) + 0.5) * len(pixels) / count).astype(int)])
    return np.asarray(np.concatenate(chosen) @ rotation[:2] + part.center)


def _draw(visible: Visible) -> Visible:
    """Systematic sampling along a path through space, in an order whose every start is even too."""
    cells = np.floor(
        4 * (visible.means - visible.means.min(0)) / np.ptp(visible.means, axis=0).max()
    )
    path = np.lexsort([visible.means.sum(axis=1), *cells.T])
    total = np.cumsum(visible.weights[path])
    golden = np.argsort(np.argsort(np.arange(SAMPLES) * (np.sqrt(5) - 1) / 2 % 1))
    chosen = path[np.searchsorted(total, (golden + 0.5) / SAMPLES * total[-1])]
    drawn = Visible._make(column[chosen] for column in visible)
    return drawn._replace(weights=np.full(SAMPLES, total[-1] / SAMPLES))
