"""Fit the flat verification's weights, on random plates and toys that no experiment uses.

Samples are the fit from the true pose, and the search's hypotheses that lie elsewhere: on clutter,
or on another plate. The face is also shown its mirror image, as of a part that lies face down.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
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
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.virtual_camera import (
    Similarity,
    pose_from_similarity,
    weak_perspective_camera,
)
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import EdgeHypothesis
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.face_profiles import PROFILE_WEIGHTS, Placement, profile_terms
from statrec_ros.localization.flat_face import FACE_WEIGHTS, HIDDEN
from statrec_ros.localization.flat_proposers import (
    FaceProposer,
    FlatAxisProposer,
    FlatTemplateProposer,
)
from statrec_ros.localization.flat_scorer import BY_FACE, WEIGHTS, FlatScorer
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
OCCLUDED = 0.6  # share of the scenes in which a quarter of the part is
SEED = 1995
RECIPE = RECIPES[PoseSpace.IMAGE, "points"]
SHIFTS = (0, 2, 2.5j, -8 + 8j, 20 + 5j, -90 + 30j)  # px from the true pose
MIRRORED_FROM = np.pi / 2  # the angle of the scenes, a quarter, that are also shown mirrored
RIVALS = 6  # of the best matches to the smooth regions' borders

Samples = Iterator[tuple[bool, Sequence[float]]]
"""Whether each is right, and its terms."""


class EdgesOnly(FlatScorer):
    """Leaves the face's gray values aside."""

    fit = EdgeScorer.fit


def training_cases(data: Path) -> Iterator[tuple[Image, list[Scene]]]:
    """Each part's teaching image, and its scenes."""
    rng, clutter = np.random.default_rng(SEED), photographs(data)

    def any_photograph() -> Image:
        return clutter[rng.integers(len(clutter))]

    def behind() -> Image:
        return placed(random_plate(rng), any_photograph(), rng).image

    def before() -> Image | None:
        return any_photograph() if rng.random() < OCCLUDED else None

    for cover in (random_plate(rng) for _ in range(PLATES)):
        yield teaching_image(cover), [placed(cover, behind(), rng, before()) for _ in range(SCENES)]
    for view in (coil(data, "unprocessed", number)[0] for number in TOYS):
        yield view, [paste(view, behind(), rng, True, before()) for _ in range(SCENES)]


def true_pose(known: KnownClass, scene: Scene) -> Pose:
    """Before the scene's weak-perspective camera."""
    (x, y), model = scene.pixel, known.model
    seen = Similarity((x, y), scene.angle, scene.scale / model.resolution)
    return pose_from_similarity(seen, model.reference, weak_perspective_camera(scene.image.shape))


def edge_samples(known: KnownClass, scene: Scene) -> Samples:
    """The terms of fits to the edges."""
    scorer = _scorer(EdgesOnly, known, scene)
    true = scorer.fit(known, true_pose(known, scene), "truth")
    yield True, scorer.terms(known, true.fit)
    found = Search(scorer).run((FlatAxisProposer, FlatTemplateProposer), RECIPE.crowd)
    for each in _elsewhere(scorer, true, found):
        yield False, scorer.terms(known, each.fit)


def profile_samples(known: KnownClass, scene: Scene) -> Samples:
    """The terms of the states' profiles at the true pose, and at ones that are shifted."""
    if face := known.face:
        camera = weak_perspective_camera(scene.image.shape)
        origin, factor = Placement.of(true_pose(known, scene), known.model, camera)
        for shift in SHIFTS:
            moved = Placement(origin + shift, factor)
            terms = profile_terms(scene.image, face.points, face.normals, moved, 0)[0]
            yield from ((not shift, each) for each in terms[:, 0])


def face_samples(known: KnownClass, scene: Scene) -> Samples:
    """The terms of fits to the gray values."""
    if known.face:
        scorer, start = _scorer(FlatScorer, known, scene), true_pose(known, scene)
        yield True, scorer.fit_face(known, start)[1].terms
        groups = FaceProposer(Search(scorer)).coarse_candidates()
        found = [
            scorer.fit(known, each.pose, BY_FACE) for group in groups for each in group[:RIVALS]
        ]
        found += Search(scorer).run(RECIPE.proposers, RECIPE.crowd)
        for each in _elsewhere(scorer, scorer.fit(known, start, BY_FACE), found):
            yield False, scorer.fit_face(known, each.pose)[1].terms
        if scene.angle > MIRRORED_FROM:
            scorer = _scorer(FlatScorer, known, replace(scene, image=scene.image[::-1].copy()))
            found = Search(scorer).run(RECIPE.proposers, RECIPE.crowd)
            for each in sorted(found, key=lambda each: -each.log_odds)[:1]:
                yield False, scorer.fit_face(known, each.pose)[1].terms


def _scorer(kind: type[FlatScorer], known: KnownClass, scene: Scene) -> FlatScorer:
    frame = Frame(scene.image, weak_perspective_camera(scene.image.shape))
    return kind(frame, FrameFeatures(frame), [known], run_serially)


def _elsewhere(
    scorer: FlatScorer, true: EdgeHypothesis, found: list[EdgeHypothesis]
) -> list[EdgeHypothesis]:
    distinct = scorer.suppress_duplicates(found)
    return [each for each in distinct if len(scorer.conflict_groups([true, each])) > 1]


def fit(terms: Floats, right: Flags) -> Floats:
    """Logistic regression with a few wrong labels. The first term is the constant."""
    penalty = RIDGE * terms.var(axis=0)

    def cost(weights: Floats) -> tuple[float, Floats]:
        chances = expit(terms @ weights)
        said = MISLABELED + (1 - 2 * MISLABELED) * np.where(right, chances, 1 - chances)
        slopes = np.where(right, 1, -1) * (1 - 2 * MISLABELED) * chances * (1 - chances) / said
        return penalty @ weights**2 - np.log(said).sum(), 2 * penalty * weights - terms.T @ slopes

    return minimize(cost, np.zeros(terms.shape[1]), jac=True, method="BFGS").x


def fit_ratio(terms: Floats, right: Flags) -> Floats:
    """The weights of a log likelihood ratio, where some right samples look like wrong ones."""
    prior = right.sum() / (~right).sum()

    def cost(weights: Floats) -> tuple[float, Floats]:
        shown = np.log(1 - HIDDEN) + terms @ weights
        ratios = np.logaddexp(np.log(HIDDEN), shown)
        odds = ratios + np.log(prior)
        slopes = (expit(odds) - right) * np.exp(shown - ratios)
        return np.logaddexp(0, np.where(right, -odds, odds)).mean(), terms.T @ slopes / len(right)

    return minimize(cost, np.zeros(terms.shape[1]), jac=True, method="BFGS").x


@refusing_bad_data()
def main() -> None:
    """Print the weights to paste, and the errors that they leave."""
    parser = parser_of("papers.flat_calibration", __doc__, out=None)
    cases = [
        (RECIPE.space.prepare(model, LocalizerSettings(), 0.0), scenes)
        for image, scenes in training_cases(parser.parse_args().data)
        if (model := flat_model("part", image)).octaves
    ]
    for title, table, samples in (
        ("PROFILE_WEIGHTS", PROFILE_WEIGHTS, profile_samples),
        ("FACE_WEIGHTS", FACE_WEIGHTS, face_samples),
        ("WEIGHTS", WEIGHTS, edge_samples),
    ):
        rows = [row for known, scenes in cases for scene in scenes for row in samples(known, scene)]
        right, terms = (np.array(column) for column in zip(*rows, strict=True))
        weights = (fit_ratio if table is PROFILE_WEIGHTS else fit)(terms, right).round(1)
        table.update(zip(table, weights.tolist(), strict=True))  # the next samples depend on them
        print(title, "=", json.dumps(table, indent=4))
        for name, least in (("3", MIN_REPORTED), ("99", np.log(99))):
            true, false = (int(np.sum(terms[kind] @ weights > least)) for kind in (right, ~right))
            print(f"Over odds of {name}: {true} of {right.sum()} true samples, and {false} false.")


if __name__ == "__main__":
    main()
