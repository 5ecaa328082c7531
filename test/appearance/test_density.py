"""The kernels against the paper's formulas, summed over all assignments by brute force."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import cauchy, multivariate_normal, norm

from statrec_ros.appearance import density
from statrec_ros.appearance.density import MixtureParameters, grid_log_ratios
from statrec_ros.appearance.model import Options
from statrec_ros.appearance.observation import ArbitraryBackground

BACKGROUND = ArbitraryBackground((2.0, 4.0), (0.6, 0.4))
quick = settings(max_examples=6, deadline=None, derandomize=True)


def tiny_grid(seed, static=False):
    """3 x 4 nodes of two features, whose first row and column are outside the object."""
    rng = np.random.default_rng(seed)
    shape = (3, 4, 2)
    means, support = rng.normal(BACKGROUND.mean, 0.3, shape), rng.uniform(0.1, 1, (3, 4, 1))
    support[0] = support[:, 0] = 0
    nodes = np.dstack(
        [means, rng.uniform(0.05, 0.2, shape), rng.uniform(0.01, 0.1, shape), support]
    )
    change = rng.uniform(0.05, 0.95, (3, 4, 1)) if static else -np.ones((3, 4, 1))
    samples = np.dstack([rng.normal(means, 0.2), rng.uniform(0.05, 0.3, shape), change])
    return nodes.astype(np.float32), samples.astype(np.float32)


def compiled(nodes, samples, options):
    values = np.pad(samples, ((0, 1), (0, 1), (0, 0)))
    mixture = MixtureParameters.of(BACKGROUND, options)
    weights = np.array([0.5, 0.5] if options.dependent else [1.0], np.float32)
    return grid_log_ratios(
        values, nodes[None], np.zeros(1, int), np.eye(2, 3)[None], weights, mixture
    )[0]


def link_ratio(nodes, samples, a, b, dependent):
    """p(c_m, b | c_m-1, a) / p(c_m | c_m-1, background) for a pair of nodes."""
    c, mean, shared = samples[:, :2], nodes[:, :2], nodes[:, 2:4]
    variance = shared + nodes[:, 4:6]
    first, second = density.VISIBILITY * nodes[:, 6]
    on = norm.pdf(c, mean, np.sqrt(variance)).prod(axis=1)
    off = norm.pdf(c[1], BACKGROUND.mean, np.sqrt(BACKGROUND.variance)).prod()
    hidden, showing = samples[1, 4], 1 - samples[1, 4]

    def scene(prior):
        return 1.0 if hidden < 0 else prior * hidden + (1 - prior) * showing

    beside, covered = scene(density.HIDDEN_BESIDE), scene(1.0)
    if not dependent:
        return second * on[1] * covered / (off * beside) if b else 1 - second
    both = density.PERSISTENCE * min(first, second) + (1 - density.PERSISTENCE) * first * second
    joint = np.array([[1 - first - second + both, second - both], [first - both, both]])
    pair = 1.0
    for n, covariance in enumerate(shared.min(axis=0)):
        matrix = [[variance[0, n], covariance], [covariance, variance[1, n]]]
        pair *= multivariate_normal.pdf(c[:, n], mean[:, n], matrix)
    before = samples[0, 4]
    alone = cauchy.pdf(c[1], c[0], samples[1, 2:4]).prod() * scene(
        before * density.HIDDEN_AFTER_HIDDEN + (1 - before) * density.HIDDEN_AFTER_SCENE
    )
    emission = [[alone, on[1] * covered], [off * beside, pair / on[0] * covered]]
    return joint[a, b] / joint[a].sum() * emission[a][b] / alone


def enumerated(nodes, samples, dependent):
    """log p(c) and E(log p(c, zeta) | c), from every assignment of the grid's rows."""
    inner = list(product(range(1, nodes.shape[0]), range(1, nodes.shape[1])))
    terms = {
        (i, j, a, b): link_ratio(
            nodes[i, j - 1 : j + 1], samples[i, j - 1 : j + 1], a, b, dependent
        )
        for (i, j), a, b in product(inner, (0, 1), (0, 1))
        if j > 1 or a == 0
    }
    joints = []
    for assignment in product((0, 1), repeat=len(inner)):
        zeta = dict(zip(inner, assignment, strict=True))
        joints.append(np.prod([terms[i, j, zeta.get((i, j - 1), 0), zeta[i, j]] for i, j in inner]))
    joints = np.array(joints)
    return np.array([np.log(joints.sum()), np.average(np.log(joints), weights=joints)])


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("dependent", [False, True])
@quick
@given(seed=st.integers(0, 10**6))
def test_density_and_expectation_are_sums_over_all_assignments(dependent, static, seed):
    nodes, samples = tiny_grid(seed, static)
    expected = enumerated(nodes.astype(float), samples.astype(float), dependent)
    if dependent:
        columns = (array.transpose(1, 0, 2).astype(float) for array in (nodes, samples))
        expected = (expected + enumerated(*columns, dependent)) / 2
    found = [
        compiled(nodes, samples, Options(dependent=dependent, expectation=e)) for e in (False, True)
    ]
    assert found == pytest.approx(expected, abs=1e-3)
    assert found[1] <= found[0]  # they differ by the assignment's entropy


@quick
@given(seed=st.integers(0, 10**6))
def test_without_the_mixture_it_is_the_single_object_density(seed):
    nodes, samples = tiny_grid(seed)
    on = nodes[..., 6] > 0.5
    c, mean, sigma = samples[on, :2], nodes[on, :2], np.sqrt(nodes[on, 2:4] + nodes[on, 4:6])
    expected = norm.logpdf(c, mean, sigma) - norm.logpdf(
        c, BACKGROUND.mean, np.sqrt(BACKGROUND.variance)
    )
    found = compiled(nodes, samples, Options(dependent=False, mixture=False))
    assert found == pytest.approx(expected.sum(), abs=1e-3)


@quick
@given(seed=st.integers(0, 10**6))
def test_individuals_compare_normal_steps(seed):
    nodes, samples = tiny_grid(seed, static=True)
    nodes[..., 4:6] = 0.05
    sigma = np.sqrt([0.1, 0.1, density.CHANGE_STEP_VARIANCE])
    expected = 0.0
    for axis in (0, 1):
        steps, means = (
            np.diff(samples[..., [0, 1, 4]], axis=axis),
            np.diff(nodes[..., [0, 1, 6]], axis=axis),
        )
        ratios = norm.logpdf(steps, means, sigma) - norm.logpdf(steps, 0, sigma)
        hidden = np.maximum(*(np.delete(samples[..., 4:], end, axis) for end in (0, -1)))
        expected += (np.sum(hidden * ratios[..., :2]) + np.sum(ratios[..., 2])) / 2
    assert compiled(nodes, samples, Options(individuals=True)) == pytest.approx(expected, abs=1e-2)
