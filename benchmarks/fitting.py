"""Fitting the package's networks by Adam (Kingma and Ba, 2015), and storing them."""

import json
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
import scipy

from statrec_ros.arrays import Floats
from statrec_ros.network import Network

CLIPPED = 0.001  # of the samples at either end of each input
LEARNING_RATE, WARM_UP = 4e-3, 200  # and steps
MOMENTS = (0.1, 0.01)  # one less each of Adam's betas

Slopes = Callable[[Floats, Floats], Floats]
"""The loss's gradient (N, O) by the outputs (N, O), given those and the targets."""


class Training(NamedTuple):
    """A network's shape, and how it is fitted."""

    widths: Sequence[int]  # of its layers' outputs
    epochs: float
    batch: int
    decay: float  # of the weights, relative to the learning rate


def fit(inputs: Floats, targets: Floats, slopes: Slopes, how: Training, seed: int = 0) -> Network:
    """Return the network that maps the inputs (N, I) to outputs of the least loss."""
    rng = np.random.default_rng(seed)
    order, limits = rng.permutation(len(inputs)), np.empty((2, inputs.shape[1]), np.float32)
    limits[:] = np.quantile(sample := inputs[order[:200_000]], [CLIPPED, 1 - CLIPPED], axis=0)
    sample = sample.clip(*limits)
    mean, sigma = sample.mean(axis=0), sample.std(axis=0) + 1e-3
    layers = tuple(
        rng.normal(0, rows**-0.5, (rows + 1, columns)).astype(np.float32)
        for rows, columns in pairwise([len(mean), *how.widths])
    )
    network, steps = Network((limits - mean) / sigma, layers), how.epochs * len(order) / how.batch
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    for step in range(round(steps)):
        batch = order[rng.integers(len(order) - how.batch) :][: how.batch]
        found = gradients(network, (inputs[batch] - mean) / sigma, targets[batch], slopes)
        rate = LEARNING_RATE * min(step / WARM_UP, 1) * (1 - step / steps)
        for layer, gradient, (first, second) in zip(layers, found, moments, strict=True):
            first += MOMENTS[0] * (gradient - first)
            second += MOMENTS[1] * (gradient**2 - second)
            layer -= rate * first / (np.sqrt(second) + 1e-7)
            layer[:-1] *= 1 - rate * how.decay
    layers[0][:-1] /= sigma[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return Network(limits, layers)


def gradients(network: Network, inputs: Floats, targets: Floats, slopes: Slopes) -> list[Floats]:
    """Return the mean loss's gradient for each layer, by backpropagation."""
    *values, outputs = network.activations(inputs)
    errors, found = slopes(outputs, targets).astype(np.float32) / len(inputs), []
    for layer, below in zip(network.layers[::-1], values[::-1], strict=True):
        found.append(np.vstack([below.T @ errors, errors.sum(axis=0)]))
        errors = errors @ layer[:-1].T * (below > 0) if below is not values[0] else errors
    return found[::-1]


def averaged(members: Sequence[Network]) -> Network:
    """Return one network that gives the mean output of several, each with hidden layers."""
    first, *middle, last = zip(*(member.layers for member in members), strict=True)
    stacked = [np.hstack(first)]
    for layers in middle:
        weights = scipy.linalg.block_diag(*(layer[:-1] for layer in layers))
        stacked.append(np.vstack([weights, np.hstack([layer[-1] for layer in layers])]))
    rows = [*(layer[:-1] for layer in last), sum(layer[-1] for layer in last)]
    return Network(members[0].limits, (*stacked, np.vstack(rows) / len(members)))


def save(network: Network, module: ModuleType, fitted_on: str) -> None:
    """Write the file from which the module takes its network."""
    limits, *layers = (each.astype(float).round(5).tolist() for each in (network[0], *network[1]))
    stored = {"fitted_on": fitted_on, "limits": limits, "layers": layers}
    Path(str(module.__file__)).with_suffix(".json").write_text(json.dumps(stored) + "\n")
