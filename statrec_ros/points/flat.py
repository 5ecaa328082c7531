"""Learning states that lie in one plane: a ray's depth is known, so nothing has to be swept."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.vectors import unit
from statrec_ros.points import em
from statrec_ros.points.learning import ITERATIONS
from statrec_ros.points.pairing import observations
from statrec_ros.points.seeds import seed_states
from statrec_ros.points.sightings import Sighting
from statrec_ros.points.states import SPACING, States
from statrec_ros.points.sweep import Swept

ABOVE = np.array([[0.0, 0.0, 1.0]])
LEAST_SHOWN = 0.3  # of a full state's weight; less is a glint, or the shadow of one lighting


def learn_flat_states(
    sightings: Sequence[Sighting], height: float, belongs: Callable[[Floats], Flags]
) -> States:
    """The states of the edges in the plane z = `height`, at the points (N, 3) that `belongs` takes.

    At least two sightings have to show a state.
    """
    edges = [s.subset(s.features.is_edge & belongs(_hits(s, height))) for s in sightings]
    swept = Swept(
        points=np.concatenate([_hits(sighting, height) for sighting in edges]),
        tangents=unit(np.cross(np.concatenate([sighting.planes for sighting in edges]), ABOVE)),
        votes=np.concatenate([sighting.features.weights for sighting in edges]),
        views=np.repeat(np.arange(len(edges)), [len(sighting.rays) for sighting in edges]),
    )
    basis = np.ones((len(edges), 1))
    states = seed_states(swept, edges[0].resolution, basis, ABOVE)
    if not len(states.means):
        return states
    data, weights = observations(edges, states, basis), states.weights.T.copy()
    mixture = em.Mixture(
        states.means, states.covariances, weights, em.starting_background(data, weights)
    )
    for _ in range(ITERATIONS):
        mixture = em.iterate(data, mixture)
    means = np.column_stack([mixture.means[:, :2], states.means[:, 2]])
    states = replace(
        states, means=means, covariances=mixture.covariances, weights=mixture.weights.T
    )
    return states.subset(mixture.weights[0] > LEAST_SHOWN * SPACING)


def _hits(sighting: Sighting, height: float) -> Floats:
    """Where the features' rays meet the plane."""
    origin, rays = sighting.origin, sighting.rays
    return np.asarray(origin + rays * (height - origin[2]) / rays[:, 2:])
