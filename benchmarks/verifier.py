"""Fit the verifier to rendered cells, and show how well it holds for families left out of the fit.

Render the cells with `make_cells.py --seed N`, for N from 100 up. The samples are the present
verifier's own hypotheses, so fit twice after a large change.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from benchmarks.running import parser_of, refusing_bad_data
from benchmarks.verifier_samples import prism_samples, samples_of
from statrec_ros.arrays import Floats
from statrec_ros.localization import verifier
from statrec_ros.localization.verifier import Network
from statrec_ros.tasks import limit_library_threads

UNITS, MEMBERS = 6, 4  # hidden units in each of the networks whose outputs are averaged
DECAY = (40.0, 8.0)  # on the hidden layer's standardized weights, and on the linear path's
MISLABELED = 0.001  # of the samples
COVERED, CHI2_95 = 0.87, 7.815  # the share of positions to lie within the 95% region
LOOKALIKES = 0.005  # of the parts that a cell shows, at a guess; the samples have far more
BANDS = (0.0, 0.1, 0.5, 0.75, 0.9, 0.99, 1.0)
FOLDS = 3
PRISMS = (*range(4), *range(100, 114))  # seeds
PHOTOGRAPHED = ("gantry", "linemod", "machined")  # only their teaching scenes


def losses(outputs: Floats, targets: Floats) -> tuple[float, Floats]:
    """Return the cost and its gradient: two cross-entropies, and a smoothed quantile loss."""
    known, targets = ~np.isnan(targets), np.nan_to_num(targets, nan=1.0)
    chances, signs = expit(outputs[:, :2]), 2 * targets[:, :2] - 1
    said = MISLABELED + (1 - 2 * MISLABELED) * (0.5 + signs * (chances - 0.5))
    slopes = -signs * (1 - 2 * MISLABELED) * chances * (1 - chances) / said
    excess = 4 * (np.log(targets[:, 2:] / CHI2_95) - outputs[:, 2:])
    costs = np.hstack([-np.log(said), (np.logaddexp(0, excess) - (1 - COVERED) * excess) / 4])
    return float((costs * known).sum()), np.hstack([slopes, 1 - COVERED - expit(excess)]) * known


def fit_member(inputs: Floats, targets: Floats, seed: int) -> tuple[Floats, Floats]:
    """Return the hidden and the output weights, for standardized inputs that end in a 1."""
    count = inputs.shape[1]
    decays = np.repeat([DECAY[0], DECAY[1], DECAY[0] / 10], [count * UNITS, count * 3, UNITS * 3])

    def split(weights: Floats) -> tuple[Floats, Floats]:
        return weights[: count * UNITS].reshape(count, UNITS), weights[count * UNITS :].reshape(
            -1, 3
        )

    def cost(weights: Floats) -> tuple[float, Floats]:
        hidden, output = split(weights)
        layer = np.hstack([inputs, units := np.tanh(inputs @ hidden)])
        loss, slopes = losses(layer @ output, targets)
        back = inputs.T @ (slopes @ output[count:].T * (1 - units**2))
        gradient = np.r_[back.ravel(), (layer.T @ slopes).ravel()]
        return loss + decays @ weights**2 / 2, gradient + decays * weights

    start = np.random.default_rng(seed).normal(0, 0.1, len(decays))
    return split(minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}).x)


def fit(inputs: Floats, targets: Floats, members: int = MEMBERS) -> Network:
    """Return the network for inputs (N, 2, inputs), whose two versions have one target (N, 3)."""
    inputs, targets = inputs.reshape(-1, inputs.shape[-1]), targets.repeat(2, axis=0)
    limits = np.quantile(inputs, [0.002, 0.998], axis=0)
    inputs = np.column_stack([inputs.clip(*limits), np.ones(len(inputs))])
    count, standardize = inputs.shape[1], np.diag(1 / np.r_[inputs.std(axis=0)[:-1], 1])
    standardize[-1, :-1] = -(inputs @ standardize).mean(axis=0)[:-1]
    fits = [fit_member(inputs @ standardize, targets, seed) for seed in range(members)]
    linear = standardize @ sum(output[:count] for _, output in fits)
    output = np.vstack([linear, *(output[count:] for _, output in fits)]) / members
    output[count - 1, 1] += logit(1 - np.nanmean(targets[:, 1])) - logit(LOOKALIKES)
    return Network(limits, standardize @ np.hstack([hidden for hidden, _ in fits]), output)


def reliability(families: Floats, inputs: Floats, targets: Floats) -> list[str]:
    """Return a table of the probabilities, by networks that have not seen the family."""
    folds, outputs = np.unique(families, return_inverse=True)[1] % FOLDS, np.empty(targets.shape)
    for fold in range(FOLDS):
        network = fit(inputs[folds != fold], targets[folds != fold], members=1)
        outputs[folds == fold] = network(inputs[folds == fold, 1])
    labeled = ~np.isnan(targets[:, 0])
    scores, right = expit(outputs[labeled, 0]), targets[labeled, 0] == 1
    counts, hits = (np.histogram(scores[kept], BANDS)[0] for kept in (slice(None), right))
    rows = zip(BANDS, BANDS[1:], counts, 100 * hits / np.maximum(counts, 1), strict=False)
    lines = [f"| {low} to {high} | {count} | {share:.1f} |" for low, high, count, share in rows]
    return ["| Probability | Hypotheses | Right, % |", "|---|---|---|", *lines]


@refusing_bad_data()
def main() -> None:
    """Write the package's `verifier.json`, and print the reliability table."""
    parser = parser_of("verifier", __doc__, "build/verifier")
    parser.add_argument("cells", type=Path, nargs="+", help="folders that make_cells.py has filled")
    arguments = parser.parse_args()
    limit_library_threads()
    arguments.out.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(2) as pool:
        jobs = {
            name: pool.submit(samples_of, cells, name, arguments.data, arguments.out)
            for cells in (*arguments.cells, *(arguments.data / name for name in PHOTOGRAPHED))
            for name in json.loads((cells / "objects.json").read_text())
        }
        jobs |= {f"prism_{s}": pool.submit(prism_samples, s, arguments.data) for s in PRISMS}
    rows = [(name, each[0], each[1:]) for name, job in jobs.items() for each in job.result()]
    names, inputs, targets = (np.array(column) for column in zip(*rows, strict=True))
    np.savez(arguments.out / "samples.npz", names=names, inputs=inputs, targets=targets)
    weights = {
        key: value.round(5).tolist() for key, value in fit(inputs, targets)._asdict().items()
    }
    sets = [cells.name for cells in arguments.cells]
    about = {
        "fitted_on": f"{len(names)} hypotheses of {len(jobs)} parts: the cells "
        f"{', '.join(sorted(sets))}, prisms, and the teaching views of {', '.join(PHOTOGRAPHED)}"
    }
    Path(verifier.__file__).with_suffix(".json").write_text(json.dumps(about | weights) + "\n")
    print(*reliability(np.char.partition(names, "_")[:, 0], inputs, targets), sep="\n")


if __name__ == "__main__":
    main()
