"""A class as the localizer holds it: its model, and the tables derived from that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.part import Part
from statrec_ros.points.pose.body import Stock
from statrec_ros.points.search.aspects import SEARCH_DIAMETER, Aspects, aspects_of
from statrec_ros.points.search.axes import ProfileTable, profile_table
from statrec_ros.points.search.joint import Templates, ladder, templates_of
from statrec_ros.points.search.winnowing import Bar
from statrec_ros.recognition.flat.model import FlatModel
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.settings import LocalizerSettings

BEYOND_TAUGHT = (0.7, 1.5)  # times the nearest and the farthest taught distance
REPEATABILITY = (0.4, 0.75)  # of a smooth toy taught in clutter, and of a machined part
LEAST_GAIN, LEAST_COVERAGE = (0.25, 0.9), (0.0, 0.6)  # likewise
FLAT_BAR = Bar(0.35, 0.3)  # what is left of a crisp part's if over half of it is hidden
MOST_CLASSES = 100


@dataclass(frozen=True, eq=False)
class KnownClass:
    """One class, ready for searching."""

    taught: ObjectModel | FlatModel
    octaves: tuple[Stock, ...]
    hull: Floats
    aspects: Aspects
    profiles: ProfileTable
    templates: Templates
    ladder: list[float]  # the cells of the charts that it is searched for in
    distances: tuple[float, float]  # m, within which it is searched for
    log_prior: float  # 0 for a class as common as the average

    @property
    def model(self) -> ObjectModel:
        """That of a 3-D part."""
        if isinstance(self.taught, FlatModel):
            raise TypeError(f"{self.part.name} is flat, and has no posed appearance")
        return self.taught

    @property
    def flat(self) -> FlatModel:
        """That of a flat part."""
        if not isinstance(self.taught, FlatModel):
            raise TypeError(f"{self.part.name} is not flat")
        return self.taught

    @property
    def part(self) -> Part:
        """The model's."""
        return self.taught.part

    @cached_property
    def crispness(self) -> float:
        """1 for a part whose edges show alike in neighbouring views, and 0 for a smooth one."""
        if isinstance(self.taught, FlatModel):
            return 1.0
        return float(np.interp(self.taught.repeatability, REPEATABILITY, (0, 1)))

    def between(self, values: tuple[float, float]) -> float:
        """This class's value of something, given those of a soft part and of a crisp one."""
        return values[0] + self.crispness * (values[1] - values[0])

    @cached_property
    def bar(self) -> Bar:
        """What a pose has to reach in the heats, to be worth an exact fit."""
        if isinstance(self.taught, FlatModel):
            return FLAT_BAR
        return Bar(self.between(LEAST_GAIN), self.between(LEAST_COVERAGE))

    @property
    def is_soft(self) -> bool:
        """Whether its edges are nearer to a smooth toy's than to a machined part's."""
        return self.crispness < 0.5

    @property
    def usual_distance(self) -> float:
        """The middle of the searched distances."""
        return math.sqrt(self.distances[0] * self.distances[1])

    def search_level(self, full: Level) -> Level:
        """The octave in which the part is searched for."""
        return full.at_most(SEARCH_DIAMETER * self.usual_distance / self.part.diameter)


def prepare(models: Sequence[ObjectModel], settings: LocalizerSettings) -> list[KnownClass]:
    """Derive each model's tables."""
    names = [model.part.name for model in models]
    if len(names) > MOST_CLASSES:
        raise InputError(
            f"There are {len(names)} models", f"Load at most {MOST_CLASSES} at a time."
        )
    if doubled := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"Several models are named {doubled[0]!r}", "Load one model for each class."
        )
    classes = []
    for model, log_prior in zip(models, log_priors(names, settings), strict=True):
        (near, far), distances = model.distances, settings.distance_range
        if not any(distances):
            distances = (BEYOND_TAUGHT[0] * near, BEYOND_TAUGHT[1] * far)
        classes.append(known_class(model, distances, (near + far) / 2, log_prior))
    return classes


def log_priors(names: Sequence[str], settings: LocalizerSettings) -> list[float]:
    """Of these classes, each against their average."""
    weights = [settings.priors.get(name, 1.0) for name in names]
    return [float(np.log(weight / np.mean(weights))) for weight in weights]


def known_class(
    model: ObjectModel | FlatModel, distances: tuple[float, float], usual: float, log_prior: float
) -> KnownClass:
    """For a search within these distances, with aspects as they look from the `usual` one."""
    part, hull = model.part, np.require(model.hull, float, ["C", "W"])
    flat = isinstance(model, FlatModel)
    aspects = aspects_of(model.points.octaves[-1], hull, part, usual, flat)
    return KnownClass(
        taught=model,
        octaves=tuple(Stock.of(states, part, flat) for states in model.points.octaves),
        hull=hull,
        aspects=aspects,
        profiles=profile_table(aspects),
        templates=templates_of(aspects),
        ladder=ladder(part.diameter, distances),
        distances=(float(distances[0]), float(distances[1])),
        log_prior=log_prior,
    )
