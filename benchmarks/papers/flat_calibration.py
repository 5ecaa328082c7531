"""Fit the flat verification's weights, on random plates and toys that no experiment uses.

Samples are the fit from the true pose, and the search's hypotheses that lie elsewhere: on clutter,
or on another plate.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.papers.compose import Scene, coil, paste, photographs
from benchmarks.papers.flat import flat_model
from benchmarks.papers.flat_scenes import placed, random_plate, teaching_image
from benchmarks.running import parser_of, refusing_bad_data
from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.virtual_camera import (
    Similarity,
    pose_from_similarity,
    weak_perspective_camera,
)
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.flat_scorer import WEIGHTS, FlatScorer
from statrec_ros.localization.frame_features import FrameFeatures
from statrec_ros.localization.hypothesis import MIN_REPORTED
from statrec_ros.localization.recipes import RECIPES
from statrec_ros.localization.search import Search
from statrec_ros.model import PoseSpace
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import run_serially

RIDGE = 0.1  # on the weights of standardized terms
MISLABELED = 0.002  # of the samples
PLATES, TOYS, SCENES = 40, (1, 2, 4, 5), 16
HIDDEN = 0.6  # share of the scenes in which a quarter of the part is
SEED = 1995
RECIPE = RECIPES[PoseSpace.IMAGE, "points"]


def training_cases(data: Path) -> Iterator[tuple[Image, list[Scene]]]:
    """Each part's teaching image, and its scenes."""
    rng, clutter = np.random.default_rng(SEED), photographs(data)

    def any_photograph() -> Image:
        return clutter[rng.integers(len(clutter))]

    def behind() -> Image:
        return placed(random_plate(rng), any_photograph(), rng).image

    def before() -> Image | None:
        return any_photograph() if rng.random() < HIDDEN else None

    for cover in (random_plate(rng) for _ in range(PLATES)):
        yield teaching_image(cover), [placed(cover, behind(), rng, before()) for _ in range(SCENES)]
    for view in (coil(data, "unprocessed", number)[0] for number in TOYS):
        yield view, [paste(view, behind(), rng, True, before()) for _ in range(SCENES)]


def samples(known: KnownClass, scene: Scene) -> Iterator[tuple[bool, tuple[float, ...]]]:
    """Whether each is right, and its terms."""
    camera, (x, y) = weak_perspective_camera(scene.image.shape), scene.pixel
    frame = Frame(scene.image, camera)
    scorer = FlatScorer(frame, FrameFeatures(frame), [known], run_serially)
    seen = Similarity((x, y), scene.angle, scene.scale / known.model.resolution)
    start = pose_from_similarity(seen, known.model.reference, camera)
    true = scorer.fit(known, start, "truth")
    yield True, scorer.terms(known, true.fit)
    for hypothesis in Search(scorer).run(RECIPE.proposers, RECIPE.crowd):
        if len(scorer.conflict_groups([true, hypothesis])) > 1:
            yield False, scorer.terms(known, hypothesis.fit)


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
    """Print the weights to paste, and the errors that they leave."""
    parser = parser_of("papers.flat_calibration", __doc__, out=None)
    rows = []
    for image, scenes in training_cases(parser.parse_args().data):
        if (model := flat_model("part", image)).octaves:
            known = RECIPE.space.prepare(model, LocalizerSettings(), 0.0)
            rows += [row for scene in scenes for row in samples(known, scene)]
    right, terms = (np.array(column) for column in zip(*rows, strict=True))
    weights = fit(terms, right).round(1)
    print(json.dumps(dict(zip(WEIGHTS, weights.tolist(), strict=True)), indent=4))
    for name, least in (("reported", MIN_REPORTED), ("pickable", np.log(99))):
        true, false = (int(np.sum(terms[kind] @ weights > least)) for kind in (right, ~right))
        print(f"In {right.sum()} scenes, {true} true and {false} false parts would be {name}.")


if __name__ == "__main__":
    main()
