"""Fit the verification's weights, and show how well they hold for objects left out of the fit.

Samples are the hypotheses that win their features in each frame, whatever their odds. The scorer
tells which are near a true instance. The data sets hold few strangers that resemble a part, so
rendered prisms, which are all much alike, are searched for in each other's frames as well.
"""

import json
import runpy
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.data import Data, Run, trained
from benchmarks.running import parser_of, refusing_bad_data
from statrec_ros.appearance.posed import log_ratio
from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import to_quaternion
from statrec_ros.localization.classes import FrameFeatures, KnownClass
from statrec_ros.localization.edge_scorer import WEIGHTS, EdgeHypothesis, EdgeScorer
from statrec_ros.localization.recipes import RECIPES
from statrec_ros.localization.search import Search
from statrec_ros.model import Model, PoseSpace
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import WORKPLACE, looking_at, take_frame, teaching_views
from statrec_ros.simulation.solids import ANVIL, CROSS, ELBOW, RAMP
from statrec_ros.tasks import RunAll, limit_library_threads, thread_pool

RUNS = (
    *(Run(f"machined/{scene}") for scene in ("plain", "cluttered", "absent")),
    *(Run(f"gantry/{scene}") for scene in ("plain", "pasted")),
    *(Run(f"linemod/{scene}", ("cat",)) for scene in ("cat_same_room", "cat_pasted")),
    *(Run(f"linemod/{scene}") for scene in ("occluded", "absent")),
)
PRISMS, RENDERED = (ELBOW, RAMP, ANVIL, CROSS), 40  # frames of each
MIN_ODDS = -8.0  # log odds; the hopeless say nothing about the threshold
RIDGE = 0.1  # on the weights of standardized terms
MISLABELED = 0.002  # of the samples; the photographs' truth has errors of its own
BANDS = (0.0, 0.1, 0.5, 0.9, 0.99, 1.0)
RECIPE = RECIPES[PoseSpace.SE3, "auto"]


def prepare(models: list[Model]) -> list[KnownClass]:
    """The models' classes, with equal priors."""
    return [RECIPE.space.prepare(model, LocalizerSettings(), 0.0) for model in models]


def samples(data: Data, run: Run, run_all: RunAll) -> Iterator[tuple[str, bool, Floats]]:
    """Each winner's class, whether it is right, and its terms."""
    claim = runpy.run_path(str(data.tools / "score.py"))["claim"]
    truth = json.loads((data.folder / run.scene / "scene_gt.json").read_text())
    classes, objects = prepare(data.models(run)), data.objects(run)
    for frame in data.frames(run):
        for best in _winners(frame, classes, run_all):
            name, pose = best.known.part.name, best.fit.pose
            shown = truth[str(int(frame.name))]
            own = [
                each | {"visib_fract": 1} for each in shown if each["obj_id"] == objects[name]["id"]
            ]
            found = {"position": pose[:3, 3].tolist(), "orientation": to_quaternion(pose).tolist()}
            yield (
                name,
                claim(objects[name], frame.camera.matrix, own, found) is not None,
                EdgeScorer.terms(best.known, best.fit),
            )


def strangers(run_all: RunAll) -> Iterator[tuple[str, bool, Floats]]:
    """The same, of rendered frames in which the class is not the one that is searched for."""
    models = [trained(teaching_views(solid), solid.part) for solid in PRISMS]
    classes, rng = prepare(models), np.random.default_rng(1)
    for solid, seed in product(PRISMS, range(RENDERED)):
        camera = looking_at(
            (*WORKPLACE, 0.02), *rng.uniform((0, 0.6, 0.3, 0), (6.3, 1.5, 0.55, 6.3))
        )
        resting = solid.resting(*rng.normal((*WORKPLACE, 0), (0.02, 0.02, 2)))
        frame = take_frame([(solid, resting)], camera, seed, (*rng.normal(0, 0.4, 2), 1))
        for known in (known for known in classes if known.part.name != solid.name):
            yield from (
                (known.part.name, False, EdgeScorer.terms(known, h.fit))
                for h in _winners(frame, [known], run_all)
            )


def _winners(frame: Frame, classes: list[KnownClass], run_all: RunAll) -> list[EdgeHypothesis]:
    """Each with its appearance term, which the search computes only where the edges leave doubt."""
    scorer = EdgeScorer(frame, FrameFeatures(frame), classes, run_all)
    hypotheses = Search(scorer).run(RECIPE.proposers, RECIPE.crowd)
    seen, winners = (scorer.edges.observation, scorer.edges.camera), []
    for best, *_ in scorer.conflict_groups(h for h in hypotheses if h.log_odds > MIN_ODDS):
        appearance = log_ratio(best.known.model.posed_appearance, *seen, best.pose)
        winners.append(replace(best, fit=replace(best.fit, appearance=appearance)))
    return winners


def fit(terms: Floats, right: Flags) -> Floats:
    """Logistic regression with a few wrong labels. The first term is the constant."""
    penalty = RIDGE * terms.var(axis=0)

    def cost(weights: Floats) -> tuple[float, Floats]:
        chances = expit(terms @ weights)
        said = MISLABELED + (1 - 2 * MISLABELED) * np.where(right, chances, 1 - chances)
        slopes = np.where(right, 1, -1) * (1 - 2 * MISLABELED) * chances * (1 - chances) / said
        return penalty @ weights**2 - np.log(said).sum(), 2 * penalty * weights - terms.T @ slopes

    return minimize(cost, np.zeros(terms.shape[1]), jac=True, method="BFGS").x


@refusing_bad_data()
def main() -> None:
    """Print the weights to paste, and the reliability table."""
    parser = parser_of("calibration", __doc__)
    arguments = parser.parse_args()
    limit_library_threads()
    data = Data(arguments.data, arguments.out)
    with thread_pool(2) as run_all:
        rows = [row for run in RUNS for row in samples(data, run, run_all)]
        rows += strangers(run_all)
    names, right, terms = (np.array(column) for column in zip(*rows, strict=True))
    np.savez(data.out / "calibration.npz", names=names, right=right, terms=terms)
    print(
        json.dumps(dict(zip(WEIGHTS, fit(terms, right).round(1).tolist(), strict=True)), indent=4)
    )
    scores = np.empty(len(right))
    for name in set(names):
        scores[names == name] = expit(
            terms[names == name] @ fit(terms[names != name], right[names != name])
        )
    print("| Probability, by weights fitted to the other objects | Hypotheses | Right, % |")
    print("|---|---|---|")
    counts, hits = (np.histogram(scores[kept], BANDS)[0] for kept in (slice(None), right))
    for low, high, count, hit in zip(BANDS, BANDS[1:], counts, hits, strict=False):
        print(f"| {low} to {high} | {count} | {100 * hit / max(count, 1):.1f} |")


if __name__ == "__main__":
    main()
