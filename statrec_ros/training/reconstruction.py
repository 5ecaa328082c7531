"""The states, the visual hull and the colors that taught views give, and the model of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from statrec_ros.appearance.posed import carve_visual_hull, render_hull, train_posed
from statrec_ros.appearance.surface_colors import SurfaceColors, learn_surface_colors
from statrec_ros.arrays import Floats
from statrec_ros.features.pyramid import HISTOGRAM_SHAPE, color_bins, has_color, histogram_of_colors
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.model import Model, PoseSpace
from statrec_ros.model.hand_eye import HandEye
from statrec_ros.point_mixture.aspects import SEARCH_DIAMETER
from statrec_ros.point_mixture.learning import learn_states
from statrec_ros.point_mixture.states import States
from statrec_ros.point_mixture.training_views import ViewFeatures, extract_view_features
from statrec_ros.tasks import Progress, sub_progress
from statrec_ros.training import view_checks
from statrec_ros.training.bundle_adjustment import ViewConsistency, refine_view_pose
from statrec_ros.training.pose_correction import correct, estimate_quickly, has_pointing_errors
from statrec_ros.training.segmentation import segment_part, states_near
from statrec_ros.training.symmetry import Symmetries, SymmetryTest, find_symmetries

HULL_POINTS = 2000  # enough to fill a silhouette
UNSURE = np.ones((7, 7), np.uint8)  # px around the hull's outline
SAME_CHROMA = 0.9  # overlap; a white part in a colorful room has less
TINT = 3.0  # chroma bins by which light and reflections shift a color
MOSTLY = 0.8  # of the pixels
HIDDEN = 0.2  # of the hull shows the surroundings: through gaps, and where neighbors hide it

MAX_DIAMETER = 440  # px; a box that shows larger is taught at a coarser octave
SHARP = 0.35  # repeatability; poses that are a pixel off give about 0.2, good ones 0.45 to 0.8
CRISP = 0.7  # repeatability; below it, states show in too few views to expose a common error
STEADY = 0.35  # px of scatter in the poses, below which refining them is not worth its time
EXACT = 0.25  # px; a smaller correction of the views' poses is only the fit's own noise
BETTER = 1.1  # times the repeatability; less is chance


@dataclass(frozen=True, eq=False)
class HullAndColors:
    """Points (N, 3) on the visual hull, and the color histogram unless color tells nothing."""

    surface: Floats
    palette: Floats | None = None
    layout: SurfaceColors | None = None

    @property
    def hull(self) -> Floats:
        """A sample of the surface, as a model keeps it."""
        return np.random.default_rng(0).permutation(self.surface)[:HULL_POINTS].astype(float)


def learn_hull_and_colors(views: Sequence[View], part: Part, in_color: bool) -> HullAndColors:
    """Carve the hull, and count the colors that show inside it."""
    carving = carve_visual_hull(views, part)
    colored = in_color and all(has_color(view.image) for view in views)
    if not colored or (palette := _color_histogram(carving.views, carving.surface)) is None:
        return HullAndColors(carving.surface)
    layout = learn_surface_colors(carving.views, carving.surface, part)
    return HullAndColors(carving.surface, palette, layout)


def _color_histogram(views: Sequence[View], surface: Floats) -> Floats | None:
    """None if only brightness sets the part apart, as with metal on a gray table: light changes
    that. None also for a part that is too thin to show a color of its own.
    """
    inside, outside = [], []
    for view in views:
        mask, _ = render_hull(surface, view.camera, view.camera_from_object)
        bins = color_bins(view.image)
        inside.append(bins[cv2.erode(mask, UNSURE) > 0])
        outside.append(bins[cv2.dilate(mask, UNSURE) == 0])
    own, other = (
        histogram_of_colors(np.concatenate(inside)),
        histogram_of_colors(np.concatenate(outside)),
    )
    if _overlap_in_chroma(own, other) > SAME_CHROMA or _may_mirror_table(own, other):
        return None
    own = np.maximum(own - HIDDEN * other, 0)
    return own / own.sum() if own.any() else None


def _may_mirror_table(own: Floats, other: Floats) -> bool:
    """Whether the part is about gray, on a table of one color: on another, it may take that."""
    part, table = (each.reshape(HISTOGRAM_SHAPE).sum(axis=2) for each in (own, other))
    bins = np.moveaxis(np.indices(table.shape), 0, 2)
    gray, usual = np.array(table.shape) // 2, bins.reshape(-1, 2)[table.argmax()]
    near_gray, near_usual = (np.linalg.norm(bins - at, axis=2) < TINT for at in (gray, usual))
    return bool(min(part[near_gray | near_usual].sum(), table[near_usual].sum()) > MOSTLY)


def _overlap_in_chroma(first: Floats, second: Floats) -> float:
    """The Bhattacharyya coefficient of two color histograms, with brightness left out."""
    chromas = [palette.reshape(HISTOGRAM_SHAPE).sum(axis=2) for palette in (first, second)]
    return float(np.sqrt(chromas[0] * chromas[1]).sum())


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """What is learned from views, with their poses taken as they are."""

    views: Sequence[View]
    part: Part
    carved: HullAndColors
    features: Sequence[ViewFeatures]
    states: States  # of all that is rigid, the table included
    outline: Floats | None = None  # (N, 3) where the part's states are, if that is known

    @classmethod
    def of(
        cls,
        views: Sequence[View],
        part: Part,
        progress: Progress,
        outline: Floats | None = None,
        in_color: bool = True,
    ) -> "Reconstruction":
        """At the finest octave that is taught."""
        return cls.on(views, part, learn_hull_and_colors(views, part, in_color), progress, outline)

    @classmethod
    def on(
        cls,
        views: Sequence[View],
        part: Part,
        carved: HullAndColors,
        progress: Progress,
        outline: Floats | None,
    ) -> "Reconstruction":
        """Likewise, with a hull and colors that are known."""
        features, states = _learn(views, part, carved.palette, MAX_DIAMETER, progress)
        return cls(views, part, carved, features, states, outline)

    def coarser(self, largest: float, progress: Progress) -> "Reconstruction":
        """At the octave where the box is at most that many pixels across."""
        features, states = _learn(self.views, self.part, self.carved.palette, largest, progress)
        return replace(self, features=features, states=states)

    def settled(self, views: Sequence[View], progress: Progress) -> "Reconstruction":
        """Return that of only these of its views, each with its aligned pose if that matters."""
        if self.misalignment > EXACT:
            aligned = dict(zip(self.views, self.aligned, strict=True))
            views = [replace(v, camera_from_object=aligned[v].camera_from_object) for v in views]
        return (
            self
            if views == self.views
            else Reconstruction.of(
                views, self.part, progress, self.outline, self.carved.palette is not None
            )
        )

    def model(self, progress: Progress, known: Symmetries | None = None) -> Model:
        """Return the model with both densities and the symmetries, once the views are final."""
        part, octaves, carved = self.part, [self], self.carved
        if (diameter := part.diameter / self.states.resolution) > 0.9 * SEARCH_DIAMETER:
            octaves.append(self.coarser(diameter / np.sqrt(2), sub_progress(progress, 0, 0.3)))
        distances = [float(np.linalg.norm(each.origin - part.center)) for each in self.features]
        symmetric, near, reflections, asymmetry = known or find_symmetries(
            self.features, self.own, part, carved.layout
        )
        return Model(
            part=symmetric,
            pose_space=PoseSpace.SE3,
            view_count=len(self.views),
            appearance=train_posed(
                self.views, part, carved.surface, sub_progress(progress, 0.3, 1)
            ).model,
            octaves=tuple(
                SymmetryTest(o.features, o.own, symmetric).light_invariant() for o in octaves
            ),
            palette=carved.palette,
            surface_colors=carved.layout,
            hull=carved.hull,
            appearance_box=part,
            near_symmetries=near,
            reflections=reflections,
            asymmetry=asymmetry,
            distances=(min(distances), max(distances)),
            symmetry_found=symmetric.symmetry != part.symmetry,
        )

    @cached_property
    def own(self) -> States:
        """The part's states."""
        if self.outline is not None:
            return self.states.subset(states_near(self.states, self.outline))
        return self.states.subset(segment_part(self.states, self.part))

    @cached_property
    def aligned(self) -> list[ViewFeatures]:
        """Each view, fitted to the states by itself."""
        return [
            replace(
                each_view, camera_from_object=refine_view_pose(each_view, self.states, self.part)
            )
            for each_view in self.features
        ]

    @cached_property
    def agreement(self) -> ViewConsistency:
        """Between the aligned views."""
        return ViewConsistency.of(self.aligned, self.own, self.part)

    @property
    def repeatability(self) -> float:
        """The share of a view's features that its neighbors show too."""
        return float(np.median(self.agreement.shares)) if view_checks.has_states(self.own) else 0.0

    @property
    def misalignment(self) -> float:
        """By how many pixels aligning has moved the box's center, in the median view."""
        return float(np.median(self.shifts))

    @property
    def shifts(self) -> Floats:
        """By how many pixels aligning has moved the box's center in each view (V,)."""
        sides = self.features, self.aligned
        centers = np.array(
            [[s.projection @ [*self.part.center, 1] for s in side] for side in sides]
        )
        pixels = centers[..., :2] / centers[..., 2:]
        return np.asarray(np.linalg.norm(pixels[0] - pixels[1], axis=1))


def refitted(
    model: Model,
    views: Sequence[View],
    outline: Floats,
    progress: Progress,
    known: Symmetries | None = None,
) -> Model:
    """Return the model with its densities learned from these corrected views.

    `outline` (N, 3) says where the part's states are. Its table and its range edges stay, and
    so does its lack of colors: the tables of several sides would lend metal some.
    """
    shape = Reconstruction.of(
        views,
        model.appearance_box or model.part,
        sub_progress(progress, 0, 0.4),
        outline,
        model.palette is not None,
    )
    view_checks.check_states(shape.own)
    new = shape.settled(views, sub_progress(progress, 0.4, 0.7)).model(
        sub_progress(progress, 0.7, 1), known
    )
    return new.with_circumstances_of(model)


def with_robot_corrected(
    given: Reconstruction, progress: Progress
) -> tuple[Reconstruction, HandEye | None]:
    """The reconstruction from refined poses if that is better, or else the given one.

    There is no hand-eye if the refinement has failed.
    """
    views, part = given.views, given.part
    if not _is_suspect(given):
        errors, hand_eye = estimate_quickly(views, given.features, given.states, part)
        if not hand_eye.significant and errors.shift_from(0) < STEADY * given.states.resolution:
            return given, hand_eye
    errors, hand_eye = correct(
        views, part, given.carved.palette, MAX_DIAMETER, sub_progress(progress, 0, 0.7)
    )
    refined = Reconstruction.of(
        [hand_eye.corrected(view) for view in views], part, sub_progress(progress, 0.7, 1)
    )
    if refined.repeatability <= max(given.repeatability / BETTER, view_checks.MIN_AGREEMENT):
        return given, None
    wrong = hand_eye.significant or hand_eye.earlier_wrong
    if not wrong and refined.repeatability < BETTER * given.repeatability:
        return given, replace(hand_eye, given=None, true_from_given=None)
    view_checks.check_rest(
        views, refined.agreement.of_corrections(_part_motions(refined, errors.own))
    )
    if hand_eye.significant and refined.repeatability < SHARP:  # so the fit is in a false minimum
        return refined, replace(hand_eye, correction=np.eye(4), significant=False, unexplained=True)
    return refined, hand_eye


def _is_suspect(shape: Reconstruction) -> bool:
    """Whether the states may have absorbed pose errors, which a quick estimate then misses."""
    if shape.repeatability < SHARP or shape.agreement.displaced_run():
        return True
    if shape.repeatability > CRISP:
        return False
    if shape.misalignment > STEADY and any(view.mount for view in shape.views):
        return True
    return has_pointing_errors(shape.views, shape.features, shape.part)


def _part_motions(shape: Reconstruction, errors: Floats) -> Floats:
    """The views' own errors (V, 6) as motions of the part, in meters at its rim."""
    rotations = np.array([view.camera_from_object[:3, :3] for view in shape.views])
    motions = errors.reshape(-1, 2, 3) @ rotations * [[1], [shape.part.diameter / 2]]
    return np.asarray(motions.reshape(-1, 6))


def _learn(
    views: Sequence[View], part: Part, palette: Floats | None, largest: float, progress: Progress
) -> tuple[list[ViewFeatures], States]:
    features = []
    for index, view in enumerate(views):
        progress(0.1 * index / len(views), "Finding features")
        features.append(extract_view_features(view, part, palette, largest))
    return features, learn_states(features, part, sub_progress(progress, 0.1, 1.0))
