"""The part as the global searches see it: from a fixed set of directions, with few states each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.geometry.directions import (
    MAX_EXTRAPOLATION,
    blend_weights,
    look_at_rotations,
    pairwise_angles,
    spaced_directions,
    thin_out,
)
from statrec_ros.geometry.part import Part, direction_angles
from statrec_ros.geometry.poses import rigid
from statrec_ros.geometry.silhouette import cell_centers, dilate, outline_band, render_silhouette
from statrec_ros.geometry.vectors import (
    Triple,
    cayley_rotate,
    cayley_to_ray,
    rotate_vector,
    unit_vectors,
)
from statrec_ros.jit.decorators import kernel
from statrec_ros.jit.simd import aligned_copy
from statrec_ros.point_mixture.pose_assignment import PackedBox
from statrec_ros.point_mixture.states import BLEND_WIDTH, MIN_WEIGHT, States

DIRECTION_SPACING = np.radians(12.0)  # refinement converges from half of it, with room to spare
INNER_PROBES, OUTER_PROBES = 32, 24  # points of an aspect at which colors are read
SEARCH_DIAMETER = 260  # px; a box that shows larger is searched for at a coarser octave
SAMPLES = 96  # states of an aspect; six SIMD registers
MIN_VISIBLE_STATES = 4  # that have to show in an aspect; any three fit some pose


class Placements(NamedTuple):
    """Coarse poses, as a search gives them."""

    aspects: Integers  # (N,)
    rolls: Floats  # (N,) about the line of sight
    centers: Floats  # (N, 3) of the box
    scores: Floats  # (N,)

    def subset(self, keep: Flags | Integers) -> "Placements":
        """Return the chosen placements."""
        return Placements._make(values[keep] for values in self)


class ViewTemplates(NamedTuple):
    """For each aspect, edge states that are sampled in proportion to their weights."""

    rotations: Floats  # (A, 3, 3) camera_from_object
    means: Floats  # (A, 3, SAMPLES)
    tangents: Floats  # (A, 3, SAMPLES)
    lengths: Floats  # (A,) m of all edges that show
    color_probes: Floats  # (A, probes, 3) points that show the part, then its surroundings
    box: PackedBox


@dataclass(frozen=True, eq=False)
class Aspects:
    """A part's view templates, and their states in the image plane, in m at the box's center."""

    view_templates: ViewTemplates
    points: Floats  # (A, SAMPLES, 2)
    normals: Floats  # (A, SAMPLES, 2)


def build_aspects(
    states: States, hull: Floats, part: Part, distance: float, flat: bool = False
) -> Aspects:
    """Return the aspects that cover the taught directions, one for each set of symmetric ones.

    A `flat` part has only the one that it was taught in.
    """
    edges = states.subset(states.is_edge)
    directions = states.directions if flat else _aspect_directions(states.directions, part)
    weights = blend_weights(directions, edges.directions, BLEND_WIDTH) @ edges.weights.T
    weights *= weights > MIN_WEIGHT
    seen = np.count_nonzero(weights, axis=1) >= MIN_VISIBLE_STATES
    rotations, drawn = (
        look_at_rotations(directions[seen]),
        _sample_states(edges.means, weights[seen]),
    )
    means, tangents, box = edges.means[drawn], edges.tangents[drawn], PackedBox.of(part, flat)
    templates = ViewTemplates(
        rotations,
        aligned_copy(means.transpose(0, 2, 1).astype(np.float32)),
        aligned_copy(tangents.transpose(0, 2, 1).astype(np.float32)),
        weights[seen].sum(axis=1) * states.resolution,
        np.array([_color_probes(hull, box, rotation, distance) for rotation in rotations]),
        box,
    )
    points, tangents = (v @ rotations.transpose(0, 2, 1) for v in (means - part.center, tangents))
    slopes = points[..., :2] / (distance + points[..., 2:])
    along = unit_vectors(tangents[..., :2] - tangents[..., 2:] * slopes)
    return Aspects(templates, distance * slopes, along[..., ::-1] * [1, -1])


@kernel
def empty_placements(count: int) -> Placements:
    """Allocate the arrays of `count` placements."""
    aspects, centers = np.empty(count, np.int32), np.empty((count, 3))
    return Placements(aspects, np.empty(count), centers, np.empty(count))


@kernel
def placement_poses(
    templates: ViewTemplates, placements: Placements, order: Integers, cayley: Triple
) -> Floats:
    """Return `camera_from_object` (N, 4, 4) of placements that a rotated camera found."""
    poses = np.zeros((len(order), 4, 4))
    for i, k in enumerate(order):
        cosine, sine = np.cos(placements.rolls[k]), np.sin(placements.rolls[k])
        pose, sight = poses[i], cayley_to_ray(placements.centers[k])
        for column in range(3):
            x, y, z = templates.rotations[placements.aspects[k], :, column]
            axis = cayley_rotate(sight, (cosine * x - sine * y, sine * x + cosine * y, z))
            pose[0, column], pose[1, column], pose[2, column] = cayley_rotate(cayley, axis)
        center, offset = (
            cayley_rotate(cayley, placements.centers[k]),
            rotate_vector(pose, templates.box.center),
        )
        for row in range(3):
            pose[row, 3] = center[row] - offset[row]
        pose[3, 3] = 1.0
    return poses


def _aspect_directions(taught: Floats, part: Part) -> Floats:
    """Return an even grid near the taught directions; of symmetric ones, the best taught."""
    grid = spaced_directions(DIRECTION_SPACING)
    gaps = pairwise_angles(grid, taught).min(axis=1)
    near = grid[np.argsort(gaps)[: np.sum(gaps < MAX_EXTRAPOLATION)]]
    return near[thin_out(direction_angles(near, near, part), 0.7 * DIRECTION_SPACING)]


def _color_probes(hull: Floats, box: PackedBox, rotation: Floats, distance: float) -> Floats:
    """Return points in the plane through the box's center, over the silhouette and around it."""
    pose = rigid(rotation, [0, 0, distance] - rotation @ box.center)
    outline = render_silhouette(
        hull, box.center, 2 * box.radius, pose, (distance, distance, 0.0, 0.0)
    )
    inner = dilate(outline, -2)
    chosen = []
    for area, count in (
        (inner if inner.rows.any() else outline, INNER_PROBES),
        (outline_band(outline, 2, 3), OUTER_PROBES),
    ):
        pixels = cell_centers(area)
        chosen.append(pixels[((np.arange(count) + 0.5) * len(pixels) / count).astype(int)])
    return np.asarray(np.concatenate(chosen) @ rotation[:2] + box.center)


def _sample_states(means: Floats, weights: Floats) -> Integers:
    """Return states (A, SAMPLES) for weights (A, L), by systematic sampling along a 3-D path.

    They come in an order whose every start is evenly spread too.
    """
    cells = np.floor(4 * (means - means.min(0)) / np.ptp(means, axis=0).max())
    path = np.lexsort([means.sum(axis=1), *cells.T])
    golden = np.argsort(np.argsort(np.arange(SAMPLES) * (np.sqrt(5) - 1) / 2 % 1))
    totals = np.cumsum(weights[:, path], axis=1)
    return path[[np.searchsorted(total, (golden + 0.5) / SAMPLES * total[-1]) for total in totals]]
