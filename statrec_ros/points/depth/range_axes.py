"""The per-axis search among 3-D features (section 5.2): three axes, and no scale.

Along an axis of space, a feature's coordinate is o = r . c + t. As in `axes`, the histogram of a
region is scored against the part's 1-D density for every aspect, every r and every t by one matrix
product, and each axis is a task. The two axes across the line of sight have their r in the aspect's
plane, a quarter turn apart. The third is the line of sight, whose r is the aspect's own direction.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from statrec_ros.arrays import Floats
from statrec_ros.features.ranges import RangeFeatures
from statrec_ros.geometry.directions import look_from
from statrec_ros.geometry.poses import Pose, from_rpy, rigid
from statrec_ros.geometry.vectors import unit
from statrec_ros.points.search.aspects import ViewTemplates
from statrec_ros.points.search.axes import BACKGROUND, ROLLS
from statrec_ros.tasks import RunAll

BINS = 40  # along an axis; a sixteenth of the box's radius each
EXTENT = 1.25  # box radii on either side of the centroid
BIN_SIGMA = 0.9  # bins by which a state's density is widened, for what the grid leaves out
OFFSETS = np.arange(-3, 4)  # bins by which missing and foreign edges move the centroid
SLANTS = 3  # classes of an edge's angle with the axis, each with a density of its own
_ROLL_MATRICES = np.array(
    [from_rpy((0, 0, 0), 0, 0, 2 * np.pi * k / ROLLS)[:3, :3] for k in range(ROLLS)]
)


class RangeTable(NamedTuple):
    """A part's 1-D densities along axes of space, as log ratios to a uniform one."""

    across: Floats  # (A, ROLLS, SLANTS * BINS)
    along: Floats  # (A, 1, SLANTS * BINS) the line of sight
    rotations: Floats  # (A, 3, 3) camera_from_object
    centroids: Floats  # (A, 3) in the object frame
    pitch: float  # m a bin


def range_table(templates: ViewTemplates) -> RangeTable:
    """Return the part's 1-D densities: every aspect's states, projected on every axis."""
    pitch, centroids = 2 * EXTENT * templates.box.radius / BINS, templates.means.mean(axis=2)
    axes = np.concatenate([_ROLL_MATRICES[:, 0], [(0, 0, 1)]]) @ templates.rotations
    coordinates = axes @ (templates.means - centroids[..., None]) / pitch
    densities = scipy.ndimage.gaussian_filter1d(
        _histograms(coordinates, axes @ templates.tangents), BIN_SIGMA
    ).reshape(*axes.shape[:2], -1)
    ratios = np.log(BACKGROUND + (1 - BACKGROUND) * densities * SLANTS * BINS, dtype=np.float32)
    return RangeTable(ratios[:, :-1].copy(), ratios[:, -1:], templates.rotations, centroids, pitch)


def search_range_axes(
    region: RangeFeatures, table: RangeTable, count: int, run_all: RunAll
) -> list[Pose]:
    """Return the likeliest `camera_from_object` for a region that holds one part, best first."""
    centroid = region.points.mean(axis=0)
    axes = look_from(-unit(centroid)[None])[0]
    coordinates = axes @ (region.points - centroid).T / table.pitch
    tables = table.across, table.across, table.along
    columns = zip(coordinates, axes @ region.tangents.T, tables, strict=True)
    (x, tx), (y, ty), (z, tz) = run_all([partial(_search_axis, *column) for column in columns])
    y, ty = (np.roll(values, ROLLS // 4, axis=1) for values in (y, ty))
    sums = x + y + z
    peaks = (sums > np.roll(sums, 1, axis=1)) & (sums >= np.roll(sums, -1, axis=1))
    poses = []
    for aspect, roll in np.argwhere(peaks)[np.argsort(-sums[peaks])[:count]]:
        rotation = axes.T @ _ROLL_MATRICES[roll] @ table.rotations[aspect]
        shift = table.pitch * np.array([tx[aspect, roll], ty[aspect, roll], tz[aspect, 0]]) @ axes
        poses.append(rigid(rotation, centroid + shift - rotation @ table.centroids[aspect]))
    return poses


def _search_axis(coordinates: Floats, cosines: Floats, log_ratios: Floats) -> tuple[Floats, Floats]:
    """Return the best mean log ratio for each aspect and r, and the offset that has it."""
    histograms = _histograms(coordinates - OFFSETS[:, None], cosines).reshape(len(OFFSETS), -1)
    scores = log_ratios @ histograms.T.astype(np.float32)
    return scores.max(axis=2), OFFSETS[scores.argmax(axis=2)]


def _histograms(coordinates: Floats, cosines: Floats) -> Floats:
    """Return the shares (..., SLANTS, BINS) of points (..., N), by slant and by coordinate."""
    shape, size = coordinates.shape[:-1], SLANTS * BINS
    bins = (coordinates + BINS / 2).clip(0, BINS - 1).astype(int)
    slant = (np.abs(cosines) * SLANTS - 0.5).clip(0, SLANTS - 1.001)
    cells = size * np.arange(np.prod(shape)).reshape(*shape, 1) + BINS * slant.astype(int) + bins
    upper = np.broadcast_to(slant % 1, cells.shape).ravel()
    counts = np.bincount(cells.ravel(), 1 - upper, size * np.prod(shape))
    counts += np.bincount(cells.ravel() + BINS, upper, len(counts))
    return counts.reshape(*shape, SLANTS, BINS) / coordinates.shape[-1]
