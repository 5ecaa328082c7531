"""Finding and following flat and turntable models, whose poses lie in the image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statrec_ros.appearance.density import Likelihood
from statrec_ros.appearance.model import (
    ANGLE,
    DIRECTION,
    LOG_SCALE,
    PIXEL,
    AppearanceModel,
    shifted,
)
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.search import (
    STARTS,
    ScoredPlacement,
    Target,
    global_search,
    local_search,
)
from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.tasks import RunAll, run_serially

ALTERNATIVES = 3  # hypotheses that are finished for each instance wanted
FLAT_STARTS = 200  # a thin, crisp part scores poorly on the lattice until it has been refined
MIN_SEPARATION = 0.75  # radii; nearer matches explain the same features
INDIVIDUALS_SEPARATION = 1.0  # radii; their density is broad enough to fit one of them twice
MIN_TYPICAL_FRACTION = 0.15  # of the teaching images' log ratio; clutter stays below it
FOLLOW_REACH = 3  # coarse nodes that an object may move from one frame to the next


@dataclass(frozen=True, eq=False)
class Match:
    """An instance in the image of the model with that `index`.

    `pixel` is where the model's reference point lies. `angle` is counter-clockwise as displayed,
    and `turn` counts from the first turntable image, both in radians. `log_ratio` compares the
    image's density with and without the instance. It is `present` if that beats "nothing here".
    """

    index: int
    pixel: tuple[float, float]
    angle: float
    scale: float
    turn: float
    log_ratio: float
    present: bool
    placement: Floats


def best_matches(
    models: Sequence[AppearanceModel],
    observation: Observation,
    count: int = 1,
    scale_range: tuple[float, float] | None = None,
    run_all: RunAll = run_serially,
) -> list[Match]:
    """Return the `count` best matches of any of the models, best first, `present` or not."""
    matches: list[Match] = []
    for match in local_maxima(models, observation, count, scale_range, run_all):
        if not any(overlap(models, match, better) for better in matches):
            matches.append(match)
    return matches[:count]


def local_maxima(
    models: Sequence[AppearanceModel],
    observation: Observation,
    count: int = 1,
    scale_range: tuple[float, float] | None = None,
    run_all: RunAll = run_serially,
) -> list[Match]:
    """Return the candidates for `count` instances, best first. Several may overlap."""
    if not models or count < 1:
        raise InputError("There is nothing to search for", "Give a model and a count from 1.")
    targets = [Target(Likelihood(m, observation), scale_range or m.scale_range) for m in models]
    flat = any(not (model.freedom or model.upright) for model in models)
    found = global_search(targets, ALTERNATIVES * count, run_all, FLAT_STARTS if flat else STARTS)
    return [_match(targets[each.index], each.index, each) for each in found]


def follow(model: AppearanceModel, observation: Observation, previous: Match) -> Match:
    """Return the best match near that of the previous frame, by the local search."""
    target = Target(Likelihood(model, observation), model.scale_range)
    starts = shifted(previous.placement, FOLLOW_REACH * model.grids[0].spacing, 2 * FOLLOW_REACH)
    return _match(target, previous.index, local_search(target, starts))


def rejection_threshold(model: AppearanceModel, observation: Observation) -> float:
    """Return the log ratio from which an instance is more probable than nothing.

    The prior spreads over all distinguishable poses. Clutter resembles objects more often than the
    background density says, so an instance must also reach a part of its class's typical ratio.
    """
    spacing = model.grids[-1].spacing
    axes = (not model.upright) + model.freedom
    poses = np.prod(observation.shape) / spacing**2 * (2 * np.pi * model.radius / spacing) ** axes
    return float(max(np.log(poses), MIN_TYPICAL_FRACTION * model.typical_log_ratio))


def _match(target: Target, index: int, found: ScoredPlacement) -> Match:
    model, placement = target.likelihood.model, found.placement
    linear = target.likelihood.linear_parts(placement[None])[0]
    x, y = (placement[PIXEL] + linear @ model.reference).tolist()
    angle = float((np.pi - placement[ANGLE]) % (2 * np.pi) - np.pi)
    turn = float(np.arctan2(*placement[DIRECTION][1::-1]) % (2 * np.pi))
    present = found.value > rejection_threshold(model, target.likelihood.observation)
    scale = float(np.exp(placement[LOG_SCALE]))
    return Match(index, (x, y), angle, scale, turn, found.value, present, placement)


def overlap(models: Sequence[AppearanceModel], first: Match, second: Match) -> bool:
    """Return whether two matches are too near to be different instances."""
    radius = max(models[match.index].radius * match.scale for match in (first, second))
    distance = math.dist(first.placement[PIXEL], second.placement[PIXEL])
    broad = models[first.index].options.individuals
    return bool(distance < (INDIVIDUALS_SEPARATION if broad else MIN_SEPARATION) * radius)
