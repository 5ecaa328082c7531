"""The one table that says which proposers and which scorer serve a pose space and a method."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from statrec_ros.localization import warm_up
from statrec_ros.localization.appearance_search import AppearanceProposer, AppearanceScorer
from statrec_ros.localization.axis_proposer import AxisProposer, UnfilteredAxisProposer
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.depth_scorers import DepthScorer, RgbdScorer
from statrec_ros.localization.flat_proposers import (
    FLAT_CROWD,
    FaceProposer,
    FlatAxisProposer,
    FlatTemplateProposer,
)
from statrec_ros.localization.flat_scorer import FlatScorer, PlaneScorer
from statrec_ros.localization.hypothesis import Scorer
from statrec_ros.localization.range_proposer import RangeAxisProposer
from statrec_ros.localization.search import MAX_INSTANCES, Proposer
from statrec_ros.localization.spaces import GridSpace, ImageSpace, PlaneSpace, Space
from statrec_ros.localization.template_proposer import TemplateProposer, UnfilteredTemplateProposer
from statrec_ros.localization.wavelet_proposer import LastResortProposer, WaveletProposer
from statrec_ros.model import Model, PoseSpace
from statrec_ros.settings import LocalizerSettings

SIMILAR_RADIUS = 0.5  # in its logarithm; the searched scales of such parts overlap
NEVER = MAX_INSTANCES  # as a `crowd`: the proposer finds all parts in one round


class Recipe(NamedTuple):
    """How some classes are searched for. The proposers run in order, cheapest first."""

    space: Space
    proposers: tuple[type[Proposer[Any]], ...]
    scorer: type[Scorer[Any]]
    warm_up: Callable[[Sequence[KnownClass], warm_up.WarmUpOptions], None]
    crowd: int = 8  # parts, whose candidates may have displaced all of another's


_BY_EDGES = AxisProposer, TemplateProposer, UnfilteredAxisProposer, UnfilteredTemplateProposer
_BY_DEPTH = RangeAxisProposer, AxisProposer, TemplateProposer
_FLAT = FlatAxisProposer, FlatTemplateProposer, FaceProposer
_SE3, _PLANE, _IMAGE = PoseSpace.SE3, PoseSpace.PLANE, PoseSpace.IMAGE

RECIPES = {
    (_SE3, "auto"): Recipe(Space(), (*_BY_EDGES, LastResortProposer), RgbdScorer, warm_up.posed),
    (_SE3, "points"): Recipe(Space(), _BY_EDGES, RgbdScorer, warm_up.posed),
    (_SE3, "appearance"): Recipe(Space(), (WaveletProposer,), RgbdScorer, warm_up.filters, 5),
    (_SE3, "depth"): Recipe(Space(), _BY_DEPTH, DepthScorer, warm_up.depth),
    (_PLANE, "points"): Recipe(PlaneSpace(), _FLAT, PlaneScorer, warm_up.flat, FLAT_CROWD),
    (_IMAGE, "points"): Recipe(ImageSpace(), _FLAT, FlatScorer, warm_up.flat, FLAT_CROWD),
    (_IMAGE, "appearance"): Recipe(
        GridSpace(), (AppearanceProposer,), AppearanceScorer, warm_up.appearance, NEVER
    ),
}
WITHOUT_PLANE = RECIPES[_IMAGE, "points"]
"""For the classes of `PoseSpace.PLANE`, in a frame whose camera does not look down on a plane."""


def recipe_for(model: Model, models: Sequence[Model], settings: LocalizerSettings) -> Recipe:
    """Return the recipe of one of the models that are searched for together."""
    if model.is_posed:
        return RECIPES[_SE3, "depth" if settings.depth == "only" else settings.method]
    if not model.octaves or settings.method == "appearance":
        return RECIPES[_IMAGE, "appearance"]
    if settings.method == "auto" and not model.is_metric and _resembles_shaded(model, models):
        return RECIPES[_IMAGE, "appearance"]
    return RECIPES[model.pose_space, "points"]


def _resembles_shaded(model: Model, models: Sequence[Model]) -> bool:
    """Whether it is, or may be taken for, a shaded flat part: one density tells those apart."""
    flat = (m for m in models if not (m.is_metric or m.has_turntable_angle or m.has_individuals))
    radii = (other.appearance.radius for other in flat if not other.crisp)
    return any(abs(math.log(model.appearance.radius / r)) <= SIMILAR_RADIUS for r in radii)
