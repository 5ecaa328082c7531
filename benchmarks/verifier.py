"""Fit the verifier to rendered cells, and show how well it holds for families left out of the fit.

Render the cells with `make_cells.py` and `more_families.py`, for seeds from 100 up. The samples
are the present verifier's own hypotheses, so fit twice after a large change.
"""

import json
from argparse import Namespace
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from benchmarks import fitting
from benchmarks.fitting import Training, averaged, save
from benchmarks.running import parser_of, refusing_bad_data
from benchmarks.verifier_samples import Sample, prism_samples, samples_of
from statrec_ros.arrays import Floats
from statrec_ros.localization import verifier
from statrec_ros.network import Network
from statrec_ros.tasks import limit_library_threads

TRAINING = Training((32, 16, 3), epochs=40, batch=256, decay=0.2)
MEMBERS = 4  # networks whose outputs are averaged
MISLABELED = 0.001  # of the samples
COVERED, CHI2_95 = 0.87, 7.815  # the share of positions to lie within the 95% region
LOOKALIKES = 0.005  # of the parts that a cell shows, at a guess; the samples have far more
BANDS = (0.0, 0.1, 0.5, 0.75, 0.9, 0.99, 1.0)
FOLDS = 3
PRISMS = (*range(4), *range(100, 110))  # seeds
PHOTOGRAPHED = ("gantry", "linemod", "machined")  # only their teaching scenes


def slopes(outputs: Floats, targets: Floats) -> Floats:
    """Return the gradient of two cross-entropies, and of a smoothed quantile loss."""
    known, targets = ~np.isnan(targets), np.nan_to_num(targets, nan=1.0)
    chances, signs = expit(outputs[:, :2]), 2 * targets[:, :2] - 1
    said = MISLABELED + (1 - 2 * MISLABELED) * (0.5 + signs * (chances - 0.5))
    by_odds = -signs * (1 - 2 * MISLABELED) * chances * (1 - chances) / said
    excess = 4 * (np.log(targets[:, 2:] / CHI2_95) - outputs[:, 2:])
    return np.hstack([by_odds, 1 - COVERED - expit(excess)]) * known


def fit(inputs: Floats, targets: Floats, members: int = MEMBERS) -> Network:
    """Return the network for inputs (N, 2, inputs), whose two versions have one target (N, 3)."""
    inputs, targets = np.float32(inputs.reshape(-1, inputs.shape[-1])), targets.repeat(2, axis=0)
    network = averaged([fitting.fit(inputs, targets, slopes, TRAINING, s) for s in range(members)])
    network.layers[-1][-1, 1] += logit(1 - np.nanmean(targets[:, 1])) - logit(LOOKALIKES)
    return network


def reliability(
    names: Floats, inputs: Floats, targets: Floats, fit: Callable[..., Network]
) -> list[str]:
    """Return a table of the probabilities, by networks that have not seen the part's family."""
    families, last = (
        np.char.partition(names, "_")[:, 0],
        inputs[:, -1] if inputs.ndim == 3 else inputs,
    )
    folds, outputs = np.unique(families, return_inverse=True)[1] % FOLDS, np.empty(targets.shape)
    for fold in range(FOLDS):
        network = fit(inputs[folds != fold], targets[folds != fold], members=1)
        outputs[folds == fold] = network(last[folds == fold])
    labeled = ~np.isnan(targets[:, 0])
    scores, right = expit(outputs[labeled, 0]), targets[labeled, 0] == 1
    counts, hits = (np.histogram(scores[kept], BANDS)[0] for kept in (slice(None), right))
    rows = zip(BANDS, BANDS[1:], counts, 100 * hits / np.maximum(counts, 1), strict=False)
    lines = [f"| {low} to {high} | {count} | {share:.1f} |" for low, high, count, share in rows]
    return ["| Probability | Hypotheses | Right, % |", "|---|---|---|", *lines]


def parse_arguments(name: str, description: str) -> Namespace:
    """Return the command line of a verifier's fit, and make its folder."""
    parser = parser_of(name, description, f"build/{name}")
    parser.add_argument("cells", type=Path, nargs="+", help="folders that make_cells.py has filled")
    arguments = parser.parse_args()
    limit_library_threads()
    arguments.out.mkdir(parents=True, exist_ok=True)
    return arguments


def gathered(jobs: Mapping[str, Future[list[Sample]]], out: Path) -> tuple[Floats, Floats, Floats]:
    """Return the parts' names, the inputs and the targets of all samples, and save them."""
    rows = [(name, each[0], each[1:]) for name, job in jobs.items() for each in job.result()]
    names, inputs, targets = (np.array(column) for column in zip(*rows, strict=True))
    np.savez(out / "samples.npz", names=names, inputs=inputs, targets=targets)
    return names, inputs, targets


@refusing_bad_data()
def main() -> None:
    """Write the package's `verifier.json`, and print the reliability table."""
    arguments = parse_arguments("verifier", __doc__)
    with ProcessPoolExecutor(2) as pool:
        jobs = {
            name: pool.submit(samples_of, cells, name, arguments.data, arguments.out)
            for cells in (*arguments.cells, *(arguments.data / name for name in PHOTOGRAPHED))
            for name in json.loads((cells / "objects.json").read_text())
        }
        jobs |= {f"prism_{s}": pool.submit(prism_samples, s, arguments.data) for s in PRISMS}
    names, inputs, targets = gathered(jobs, arguments.out)
    sets = ", ".join(sorted(cells.name for cells in arguments.cells))
    about = f"{len(names)} hypotheses of {len(jobs)} parts: the cells {sets}, prisms, and the "
    save(fit(inputs, targets), verifier, f"{about}teaching views of {', '.join(PHOTOGRAPHED)}")
    print(*reliability(names, inputs, targets, fit), sep="\n")


if __name__ == "__main__":
    main()
