"""The networks' fit, against finite differences and known answers."""

from itertools import pairwise

import numpy as np
import pytest
import scipy
from scipy.optimize import approx_fprime
from scipy.special import expit

from benchmarks import edge_classifier, fitting, verifier
from statrec_ros.features.edge_classifier import MIN_ERROR
from statrec_ros.network import Network


def network_of(seed):
    rng = np.random.default_rng(seed)
    layers = (rng.normal(size=(rows + 1, columns)) for rows, columns in pairwise((4, 5, 3, 2)))
    return Network(np.array([[-1.0] * 4, [1.5] * 4]), tuple(layers))


def gradient_of(cost, values):
    flat = approx_fprime(values.ravel(), lambda each: cost(each.reshape(values.shape)))
    return flat.reshape(values.shape)


def test_backpropagation_gives_the_gradient_of_each_layer():
    rng, network = np.random.default_rng(0), network_of(0)
    inputs, targets = rng.normal(size=(9, 4)), rng.normal(size=(9, 2))
    for index, found in enumerate(fitting.gradients(network, inputs, targets, np.subtract)):

        def cost(layer, index=index):
            layers = *network.layers[:index], layer, *network.layers[index + 1 :]
            return np.square(Network(network.limits, layers)(inputs) - targets).sum() / 18

        assert found == pytest.approx(gradient_of(cost, network.layers[index]), abs=1e-4)


def test_averaged_networks_give_their_mean_and_clip_their_inputs():
    members, inputs = [*map(network_of, range(3))], np.random.default_rng(0).normal(size=(9, 4))
    mean = np.mean([member(inputs.clip(-1, 1.5)) for member in members], axis=0)
    assert fitting.averaged(members)(inputs) == pytest.approx(mean)


def test_the_edge_classifier_s_slopes_are_those_of_its_mixture():
    rng = np.random.default_rng(0)
    outputs, shifts = rng.normal(0, 0.7, (8, 3)), np.r_[rng.normal(0, 1.5, 6), np.nan, np.nan]

    def cost(outputs):
        chances, errors = expit(outputs[:, 0]), MIN_ERROR + np.exp(outputs[:, 2])
        own = np.nan_to_num(scipy.stats.laplace.pdf(shifts, outputs[:, 1], errors))
        stray = edge_classifier.STRAY * np.minimum(shifts**2 / 4, 1) + 1e-3
        stray = np.nan_to_num(stray, nan=edge_classifier.ALONE)
        return -np.log(chances * own + (1 - chances) * stray).sum()

    expected = gradient_of(cost, outputs)
    assert edge_classifier.slopes(outputs, shifts) == pytest.approx(expected, abs=1e-4)


def test_a_fitted_verifier_gives_the_true_odds_and_the_true_quantile():
    rng = np.random.default_rng(0)
    x = rng.normal((5, -20), (1, 10), (6000, 2))
    present = rng.logistic(size=6000) < 2 * (x[:, 0] - 5)
    chi2 = rng.chisquare(3, 6000) * np.exp((x[:, 1] + 20) / 10)
    targets = np.c_[present, rng.random(6000) < 0.9, chi2]
    network = verifier.fit(np.stack([x, x], 1), targets, members=2)
    odds, genuine, log_variance = network(np.array([[4.0, -30.0], [6.0, -10.0]])).T
    assert odds == pytest.approx([-2, 2], abs=0.3)
    assert genuine == pytest.approx([-scipy.special.logit(verifier.LOOKALIKES)] * 2, abs=0.3)
    quantile = np.log(scipy.stats.chi2.ppf(verifier.COVERED, 3) / 7.815)
    assert log_variance == pytest.approx(quantile + np.array([-1, 1]), abs=0.3)
