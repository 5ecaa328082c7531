"""A class as the localizer holds it: its model, and the tables derived from that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.points.aspects import aspects_of
from statrec_ros.points.axes import ProfileTable, profile_table
from statrec_ros.points.fitting import Fitter
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.settings import LocalizerSettings

BEYOND_TAUGHT = (0.7, 1.5)  # times the nearest and the farthest taught distance
MOST_CLASSES = 100


@dataclass(frozen=True, eq=False)
class KnownClass:
    """One class, ready for searching."""

    model: ObjectModel
    fitter: Fitter
    profiles: ProfileTable
    distances: tuple[float, float]  # m, within which it is searched for
    log_prior: float  # 0 for a class as common as the average

    @property
    def usual_distance(self) -> float:
        """The middle of the searched distances."""
        return float(np.sqrt(self.distances[0] * self.distances[1]))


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
    weights = [settings.priors.get(name, 1.0) for name in names]
    classes = []
    for model, weight in zip(models, weights, strict=True):
        aspects = aspects_of(model.points.states, model.part, float(np.mean(model.distances)))
        near, far = np.multiply(model.distances, BEYOND_TAUGHT)
        distances = settings.distance_range if any(settings.distance_range) else (near, far)
        fitter, log_prior = (
            Fitter(model.points, model.part, aspects),
            np.log(weight / np.mean(weights)),
        )
        profiles = profile_table(aspects, model.points.resolution)
        classes.append(KnownClass(model, fitter, profiles, distances, log_prior))
    return classes
