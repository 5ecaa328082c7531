"""One pose's exact fit to the edges, with all that speaks for it and against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.features.lookup import INVERSE_CLUTTER, PackedFeatures, point_bounds
from statrec_ros.features.pyramid import PyramidLevel, color_bins
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.silhouette import (
    EMPTY_SILHOUETTE,
    Silhouette,
    cell_centers,
    dilate,
    render_silhouette,
    uncovered,
    union,
)
from statrec_ros.jit.decorators import kernel, short_kernel
from statrec_ros.jit.fast_math import quantile
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.depth_verifier import DepthEvidence
from statrec_ros.localization.hypothesis import Hypothesis
from statrec_ros.localization.mismatches import Surroundings
from statrec_ros.localization.region_statistics import RegionStatistics, region_statistics
from statrec_ros.localization.verification import RIM, EdgeStatistics, edge_statistics
from statrec_ros.localization.verifier import inputs_of
from statrec_ros.point_mixture.pose_assignment import (
    Assignment,
    PackedMixture,
    VisibleStates,
    assign,
    empty_assignment,
    log_ratio,
)
from statrec_ros.point_mixture.pose_information import pose_information
from statrec_ros.point_mixture.pose_refinement import (
    fit_pose,
    log_ratios,
    mirror_pose,
    visible_states,
)

CORRELATION_LENGTH = 15.0  # px along a contour, over which features are far from independent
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


@dataclass(frozen=True, eq=False)
class EdgeFit:
    """A refined pose's evidence, with the octave and the mixture that it was fitted with."""

    pose: Pose
    evidence: Evidence
    level: PyramidLevel
    mixture: PackedMixture
    hidden: Silhouette = EMPTY_SILHOUETTE  # where other parts lie in front of it
    colors: float = 0.0  # the log ratio of the part's surface colors
    appearance: float | None = None  # the appearance density's log ratio, if it has been asked
    depth: DepthEvidence | None = None  # if the frame has depth at the part

    @cached_property
    def scene(self) -> PackedFeatures:
        """The level's features that may be the part's."""
        return scene_without(self.level, self.hidden)

    @property
    def support(self) -> float:
        """The log ratio of the edges and their depths, in independent pieces, and of the colors."""
        ratio, edges = self.evidence.log_ratio, self.evidence.statistics
        ratio += self.depth.contact_log_ratio if self.depth else 0.0
        ratio += edges.hidden_share * edges.expected if len(self.hidden.rows) else 0.0  # not due
        return ratio * self.level.downscale / CORRELATION_LENGTH + self.colors

    def supports_at(self, poses: Floats, blur: float) -> Floats:
        """Return the support by the same edges of other poses (N, 4, 4), as they are."""
        ratios = log_ratios(self.scene, self.mixture, poses, blur)
        return ratios * self.level.downscale / CORRELATION_LENGTH

    def color_penalty(self, known: KnownClass) -> float:
        """Return the nats against a part whose inside has to be tinted to match its colors."""
        if not self.level.color_likelihood.size:
            return 0.0
        pixels = cell_centers(self.evidence.silhouette) / self.level.downscale
        x, y = pixels.clip(0, np.array(self.level.image.shape[1::-1]) - 1).astype(int).T
        gap = quantile(known.chroma_gaps[color_bins(self.level.image[None, y, x])[0]], MIN_SHOWN)
        return float(gap / TINT_SIGMA) ** 2 / 2

    def inputs(self, known: KnownClass) -> Floats:
        """Return what the verifier goes by."""
        measures = self.evidence.statistics, self.evidence.regions, self.colors, self.appearance
        return inputs_of(known, self.pose, self.level.camera.fx, *measures)

    @cached_property
    def information(self) -> Floats:
        """The Fisher information (6, 6) that the edges hold about the pose."""
        return pose_information(self.scene, self.mixture, self.pose)


EdgeHypothesis = Hypothesis[EdgeFit]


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
def fit_and_measure(
    image: Image,
    scene: PackedFeatures,
    mixture: PackedMixture,
    hull: Floats,
    pose: Pose,
    camera: Intrinsics,
    around: Surroundings,
) -> Evidence:
    """Refine the pose in place. It is one call, since threads wait for each other between calls."""
    visible, match = fit_pose(scene, mixture, pose)
    return _evidence(image, scene, visible, match, hull, pose, camera, around)


@kernel
def measure_at(
    image: Image, scene: PackedFeatures, mixture: PackedMixture, hull: Floats, pose: Pose,
    camera: Intrinsics, around: Surroundings, blur: float,
) -> Evidence:  # fmt: skip
    """Return the evidence for a pose as it is, with `blur` px added to every state's spread."""
    visible = visible_states(mixture, pose)
    match = empty_assignment(scene, visible)
    assign(scene, visible, pose, blur, match)
    return _evidence(image, scene, visible, match, hull, pose, camera, around)


@kernel
def _evidence(
    image: Image, scene: PackedFeatures, visible: VisibleStates, match: Assignment, hull: Floats,
    pose: Pose, camera: Intrinsics, around: Surroundings,
) -> Evidence:  # fmt: skip
    outline = render_silhouette(hull, visible.box.center, 2 * visible.box.radius, pose, camera)
    ratio = log_ratio(scene, match)
    statistics, explained = edge_statistics(scene, match, ratio, Surroundings(outline, *around[1:]))
    regions = region_statistics(image, around.scale, outline, around.others)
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
