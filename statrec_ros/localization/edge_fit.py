"""One pose's exact fit to the edges, with all that speaks for it and against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.features.lookup import INVERSE_CLUTTER, PackedFeatures
from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.silhouette import (
    EMPTY_SILHOUETTE,
    SIDE,
    Silhouette,
    cell_centers,
    dilate,
    masks_within,
    render_silhouette,
    uncovered,
    union,
)
from statrec_ros.geometry.vectors import point_bounds, transform_point
from statrec_ros.jit.decorators import kernel, short_kernel
from statrec_ros.jit.fast_math import clamped_index, quantile
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.depth_verifier import DepthEvidence
from statrec_ros.localization.hypothesis import Hypothesis
from statrec_ros.localization.mismatches import Surroundings
from statrec_ros.localization.region_statistics import RegionStatistics, region_statistics
from statrec_ros.localization.verification import RIM, EdgeStatistics, edge_statistics
from statrec_ros.localization.verifier import inputs_of
from statrec_ros.point_mixture.pose_assignment import PackedMixture
from statrec_ros.point_mixture.pose_information import pose_information
from statrec_ros.point_mixture.pose_refinement import PoseFit, log_ratios, mirror_pose

CORRELATION_LENGTH = 15.0  # px along a contour, over which features are far from independent
SUPPORT_NOISE = 0.015  # of a pose's support, by which a lead is unsure; fitted to true rivals
TINT_SIGMA = 0.2  # by which a lamp or a table shifts a chroma; another paint does by 0.8 or more
MIN_SHOWN = 0.3  # of a part's inside shows its colors, even behind something else
CLAIM_CELL = 2  # px; an edge claims its own cell and the eight around it
MAX_SHARED = 0.4  # of a hypothesis' features; two parts that touch share fewer


class Evidence(NamedTuple):
    """What the edges say about a refined pose. Pixels are those of the undistorted frame."""

    twin: Pose  # its mirror image in depth
    log_ratio: float
    silhouette: Silhouette
    statistics: EdgeStatistics
    regions: RegionStatistics
    explained: Floats  # (N, 2) the pixels of the inlier features


class RefinedPose(NamedTuple):
    """A pose after EM, with the features and the mixture that it was fitted with."""

    pose: Pose
    fit: PoseFit
    level: PyramidLevel
    scene: PackedFeatures  # the level's features that may be the part's
    mixture: PackedMixture

    @property
    def support(self) -> float:
        """The log ratio of the edges, in independent pieces."""
        return self.fit.log_ratio * pieces_per_feature(self.level)


@dataclass(frozen=True, eq=False)
class EdgeFit:
    """A refined pose's evidence, with the octave and the mixture that it was fitted with."""

    pose: Pose
    evidence: Evidence
    level: PyramidLevel
    scene: PackedFeatures  # the level's features that may be the part's
    mixture: PackedMixture
    hidden: Silhouette = EMPTY_SILHOUETTE  # where other parts lie in front of it
    colors: float = 0.0  # the log ratio of the part's surface colors
    appearance: float | None = None  # the appearance density's log ratio, if it has been asked
    depth: DepthEvidence | None = None  # if the frame has depth at the part

    @property
    def support(self) -> float:
        """The log ratio of the edges and their depths, in independent pieces, and of the colors."""
        ratio, edges = self.evidence.log_ratio, self.evidence.statistics
        ratio += self.depth.contact_log_ratio if self.depth else 0.0
        ratio += edges.hidden_share * edges.expected if len(self.hidden.rows) else 0.0  # not due
        return ratio * pieces_per_feature(self.level) + self.colors

    @property
    def temperature(self) -> float:
        """The support over which the odds against a rival grow by e."""
        return 1 + SUPPORT_NOISE * max(self.support, 0.0)

    @cached_property
    def spot(self) -> complex:
        """Where the box's center shows, at unit depth."""
        x, y, z = transform_point(self.pose, self.mixture.box.center)
        return complex(x, y) / z

    @property
    def support_to_beat(self) -> float:
        """The support that a rival needs of its edges and colors, if the depth suits it fully."""
        ratio = self.evidence.log_ratio - (self.depth.shortfall if self.depth else 0.0)
        return ratio * pieces_per_feature(self.level) + self.colors

    def supports_at(self, poses: Floats, blur: float) -> Floats:
        """Return the support by the same edges of other poses (N, 4, 4), as they are."""
        return log_ratios(self.scene, self.mixture, poses, blur) * pieces_per_feature(self.level)

    @cached_property
    def extent(self) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of the edges that it explains."""
        return point_bounds(self.evidence.explained)

    @cached_property
    def _conflicts(self) -> "WeakKeyDictionary[EdgeFit, bool]":
        return WeakKeyDictionary()

    def shares_edges_of(self, better: "EdgeFit") -> bool:
        """Return whether too many of its edges are another's. A search asks that many times."""
        if (known := self._conflicts.get(better)) is None:
            known = share_edges(better.evidence.explained, self.evidence.explained)
            self._conflicts[better] = known
        return known

    def inputs(self, known: KnownClass, if_printed: bool = False) -> Floats:
        """Return what the verifier goes by. A print would explain any foreign edges inside."""
        edges = self.evidence.statistics
        if if_printed:
            edges = edges._replace(interior_outliers=0, unexplained_contours=0, foreign_loop=0)
        measures = edges, self.evidence.regions, self.colors, self.appearance
        return inputs_of(known, self.pose, self.level.camera.fx, *measures)

    @cached_property
    def information(self) -> Floats:
        """The Fisher information (6, 6) that the edges hold about the pose."""
        return pose_information(self.scene, self.mixture, self.pose)


EdgeHypothesis = Hypothesis[EdgeFit]


def color_penalty(known: KnownClass, level: PyramidLevel, silhouette: Silhouette) -> float:
    """Return the nats against a part whose inside has to be tinted to match its colors."""
    if known.model.palette is None or not level.has_color:
        return 0.0
    gap = _chroma_gap(level.colors, float(level.downscale), silhouette, known.chroma_gaps)
    return (gap / TINT_SIGMA) ** 2 / 2


@kernel
def _chroma_gap(colors: Integers, scale: float, silhouette: Silhouette, gaps: Floats) -> float:
    """The gap that `MIN_SHOWN` of the silhouette stays within, in an image of color bins."""
    pixels = cell_centers(silhouette)
    inside = np.empty(len(pixels))
    for k in range(len(pixels)):
        row = clamped_index(pixels[k, 1] / scale, colors.shape[0])
        inside[k] = gaps[colors[row, clamped_index(pixels[k, 0] / scale, colors.shape[1])]]
    return quantile(inside, MIN_SHOWN)


def pieces_per_feature(level: PyramidLevel) -> float:
    """Return how much of an independent piece of contour one of the level's features is."""
    return level.downscale / CORRELATION_LENGTH


def occupied_by(found: Sequence[EdgeHypothesis]) -> Silhouette:
    """Return the silhouette of these parts, and of what lies just beside them."""
    return dilate(union([hypothesis.fit.evidence.silhouette for hypothesis in found]), RIM)


def scene_without(level: PyramidLevel, hidden: Silhouette) -> PackedFeatures:
    """Return the level's features, of which no state explains those where the part is hidden."""
    scene = level.scene
    if not len(hidden.rows):
        return scene
    table, free = (
        scene.table.copy(),
        uncovered(hidden, scene.features.points, float(level.downscale)),
    )
    table[INVERSE_CLUTTER, : len(free)] *= free
    return scene._replace(table=table)


def share_edges(better: Floats, worse: Floats) -> bool:
    """Return whether too many of the worse edge points (N, 2) lie on the better ones."""
    return bool(np.count_nonzero(claimed_by(better, worse)) > MAX_SHARED * len(worse))


@kernel
def gather_evidence(
    image: Image, scene: PackedFeatures, fit: PoseFit, hull: Floats, pose: Pose,
    camera: Intrinsics, around: Surroundings,
) -> Evidence:  # fmt: skip
    """Return the evidence for a pose. `camera` is the frame's, and `image` that of the scene."""
    visible, match, ratio = fit
    outline = render_silhouette(hull, visible.box.center, 2 * visible.box.radius, pose, camera)
    left, top, side = outline.grids[0, 0], outline.grids[0, 1], SIDE * outline.grids[0, 2]
    others = masks_within(around.others, left, top, left + side, top + side)
    around = Surroundings(outline, others, *around[2:])
    statistics, explained = edge_statistics(scene, match, ratio, around)
    regions = region_statistics(image, around.scale, outline, others)
    twin = mirror_pose(visible, pose, match)
    return Evidence(twin, ratio, outline, statistics, regions, explained)


@short_kernel
def claimed_by(claims: Floats, pixels: Floats) -> Flags:
    """Return which pixels (N, 2) lie on the edges whose points (M, 2) make the claims."""
    left, top, right, bottom = point_bounds(claims)
    rows, columns = int((bottom - top) / CLAIM_CELL) + 3, int((right - left) / CLAIM_CELL) + 3
    cells, claimed = np.zeros((rows, columns), np.bool_), np.zeros(len(pixels), np.bool_)
    for k in range(len(claims)):
        row = int((claims[k, 1] - top) / CLAIM_CELL)
        column = int((claims[k, 0] - left) / CLAIM_CELL)
        for i in range(3):
            for j in range(3):
                cells[row + i, column + j] = True
    for k in range(len(pixels)):
        y, x = (pixels[k, 1] - top) / CLAIM_CELL + 1, (pixels[k, 0] - left) / CLAIM_CELL + 1
        if 0 <= y < rows and 0 <= x < columns:
            claimed[k] = cells[int(y), int(x)]
    return claimed
