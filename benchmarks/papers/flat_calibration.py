"""Fit the flat verification's weights, on random plates and toys that no experiment uses.

Samples are the fit from the true pose, and the search's hypotheses that lie elsewhere: on clutter,
or on another plate.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from statrec_ros.recognition.decision.identification import REPORTED, rivalries
from statrec_ros.recognition.flat.search import at_scales, search_flat
from statrec_ros.recognition.flat.verification import WEIGHTS, FlatHypothesis
from statrec_ros.recognition.search.picture import Picture

from benchmarks.calibration import fit
from benchmarks.papers.compose import Scene, coil, paste, photographs
from benchmarks.papers.flat_scenes import placed, random_plate, teaching_image
from benchmarks.running import parser_of, refusing_bad_data
from statrec_ros.appearance.model import DEFAULT_SCALE_RANGE
from statrec_ros.appearance.teaching import align_with_first
from statrec_ros.arrays import Image
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.silhouette import EMPTY_SILHOUETTE
from statrec_ros.geometry.virtual_camera import (
    Similarity,
    pose_from_similarity,
    weak_perspective_camera,
)
from statrec_ros.localization.classes import KnownClass
from statrec_ros.tasks import ignore_progress, run_serially
from statrec_ros.training.images import learn_flat

PLATES, TOYS, SCENES = 40, (1, 2, 4, 5), 16
HIDDEN = 0.6  # share of the scenes in which a quarter of the part is
SEED = 1995


def lessons(data: Path) -> Iterator[tuple[Image, list[Scene]]]:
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
    picture = Picture(Frame(scene.image, camera), [known], None)
    seen = Similarity((x, y), scene.angle, scene.scale / known.flat.resolution)
    start = pose_from_similarity(seen, known.flat.reference, camera)
    true = FlatHypothesis.fitted(known, picture, start, "truth", EMPTY_SILHOUETTE)
    yield True, true.terms
    for hypothesis in search_flat(picture, run_serially):
        if len(rivalries([true, hypothesis])) > 1:
            yield False, hypothesis.terms


@refusing_bad_data()
def main() -> None:
    """Print the weights to paste, and the errors that they leave."""
    parser = parser_of("papers.flat_calibration", __doc__, out=None)
    rows = []
    for image, scenes in lessons(parser.parse_args().data):
        if model := learn_flat("part", *align_with_first([image], ignore_progress)):
            known = at_scales(model, DEFAULT_SCALE_RANGE)
            rows += [row for scene in scenes for row in samples(known, scene)]
    right, terms = (np.array(column) for column in zip(*rows, strict=True))
    weights = fit(terms, right).round(1)
    print(json.dumps(dict(zip(WEIGHTS, weights.tolist(), strict=True)), indent=4))
    for name, least in (("reported", REPORTED), ("pickable", np.log(99))):
        true, false = (int(np.sum(terms[kind] @ weights > least)) for kind in (right, ~right))
        print(f"In {right.sum()} scenes, {true} true and {false} false parts would be {name}.")


if __name__ == "__main__":
    main()
