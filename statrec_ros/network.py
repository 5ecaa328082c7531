"""The small neural networks that the package comes with, as arrays in JSON files."""

import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats


class Network(NamedTuple):
    """A multilayer perceptron with rectified hidden units. It clips inputs to those of its fit."""

    limits: Floats  # (2, inputs)
    layers: tuple[Floats, ...]  # each (inputs + 1, outputs), with the biases in its last row

    def __call__(self, inputs: Floats) -> Floats:
        """Return the outputs (..., O) for the inputs (..., I)."""
        return self.activations(inputs)[-1]

    def activations(self, inputs: Floats) -> list[Floats]:
        """Return the clipped inputs, and then each layer's outputs."""
        clipped = np.maximum(inputs, self.limits[0], dtype=self.layers[0].dtype)
        values = [np.minimum(clipped, self.limits[1], out=clipped)]
        for layer in self.layers:
            sums = values[-1] @ layer[:-1]
            sums += layer[-1]
            values.append(sums if layer is self.layers[-1] else np.maximum(sums, 0, out=sums))
        return values


@cache
def fitted_network(module: str) -> Network:
    """Return the network in the JSON file beside this module, which names what it was fitted on."""
    package, _, name = module.rpartition(".")
    stored = json.loads(files(package).joinpath(f"{name}.json").read_text())
    limits, *layers = (np.array(each, np.float32) for each in (stored["limits"], *stored["layers"]))
    return Network(limits, tuple(layers))
