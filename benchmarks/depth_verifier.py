"""Fit the depth verifier to rendered bins, and show how well it holds for families left out.

Each bin is searched with its image and without, and also as a worse sensor would give it. Bins of
other parts hold nothing to find. The samples are the present verifier's own hypotheses, so fit
twice after a large change.
"""

import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import fitting
from benchmarks.augmentation import Augmenter
from benchmarks.data import part_of, trained
from benchmarks.fitting import Training, averaged, save
from benchmarks.running import refusing_bad_data
from benchmarks.verifier import MEMBERS, gathered, parse_arguments, reliability, slopes
from benchmarks.verifier_samples import Labeler, Sample, Truth
from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import Frame
from statrec_ros.io.bop import Scene
from statrec_ros.io.models import load_model, save_model
from statrec_ros.localization import depth_verifier
from statrec_ros.localization.depth_scale import DepthScale
from statrec_ros.localization.frame_features import FrameFeatures
from statrec_ros.localization.recipes import RECIPES
from statrec_ros.localization.spaces import Space
from statrec_ros.localization.verifier import judge
from statrec_ros.model import Model, PoseSpace
from statrec_ros.network import Network
from statrec_ros.point_mixture.states import States
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import run_serially

TRAINING = Training((24, 12, 3), epochs=80, batch=128, decay=0.3)
STRANGERS = 4  # bins of other parts, for each part
ROUGHNESS = (6.0, 1.0)  # px by which a quarter of a rough model's states are off, and the others
BIASES = {"points": 0.03, "depth": 0.005}  # of a worse sensor's scale, for each recipe


def samples_of(cells: Path, name: str, data: Path, out: Path) -> list[Sample]:
    """Return the samples of one part, taught from all its sides. `out` keeps its model."""
    objects = json.loads((cells / "objects.json").read_text())
    if not (file := out / f"{name}.statrec").exists():
        first, *later = (
            Scene(cells / s) for s in (objects[name]["teach"], *objects[name]["sides"])
        )
        sides = {str(i): side.views(objects[name]["id"]) for i, side in enumerate(later, 2)}
        part = part_of(name, objects[name])
        save_model(trained(first.views(objects[name]["id"]), part, sides), file)
    change, labeler, samples = Augmenter(data, name), Labeler(objects[name], data), []
    model = load_model(file)
    classes = [Space().prepare(m, LocalizerSettings(), 0.0) for m in (model, _rough(model, change))]
    for method, bias in BIASES.items():
        recipe = RECIPES[PoseSpace.SE3, method]
        for frame, truth in _cases(cells, objects, name, change, bias):
            known, features = (
                classes[change.chance(0.4)],
                FrameFeatures(frame, None, DepthScale(0.0)),
            )
            scorer = recipe.scorer(frame, features, [known], run_serially)
            for best, (present, _, chi2) in labeler.winners(scorer, recipe, "plain", truth):
                if best.fit.depth:
                    by_image = None if method == "depth" else judge(best.fit.inputs(known)).present
                    inputs = depth_verifier.depth_inputs(best.fit.depth, by_image)
                    samples.append(Sample(inputs, present, np.nan, np.nan if by_image else chi2))
    return samples


def _rough(model: Model, change: Augmenter) -> Model:
    """The model with misplaced states, as photographs in clutter give them."""

    def shaken(states: States) -> States:
        sigmas = np.where(change.rng.random((len(states.means), 1)) < 0.25, *ROUGHNESS)
        offsets = states.resolution * sigmas * change.rng.standard_normal(states.means.shape)
        return replace(states, means=states.means + offsets)

    return replace(model, octaves=tuple(map(shaken, model.octaves)))


def _cases(
    cells: Path, objects: dict, name: str, change: Augmenter, bias: float
) -> Iterator[tuple[Frame, Truth]]:
    """The part's bins, and strangers' at about its size."""
    truths, rng = json.loads((cells / f"bin_{name}" / "scene_gt.json").read_text()), change.rng
    for index, frame in enumerate(Scene(cells / f"bin_{name}")):
        truth = [each | {"visib_fract": 1} for each in truths[str(index)]]
        yield change.sensed(frame, rng.uniform(1 - bias, 1 + bias)), truth
        if index % 2:
            yield frame, truth
    for other in rng.choice(sorted(objects.keys() - {name}), STRANGERS, replace=False):
        frames = list(Scene(cells / f"bin_{other}"))
        scale = objects[name]["diameter_mm"] / objects[other]["diameter_mm"]
        yield change.sensed(frames[rng.integers(len(frames))], scale), []


def fit(inputs: Floats, targets: Floats, members: int = MEMBERS) -> Network:
    """Return the network for inputs (N, inputs) and targets (N, 3)."""
    inputs = inputs.astype(np.float32)
    return averaged([fitting.fit(inputs, targets, slopes, TRAINING, s) for s in range(members)])


@refusing_bad_data()
def main() -> None:
    """Write the package's `depth_verifier.json`, and print the reliability table."""
    arguments = parse_arguments("depth_verifier", __doc__)
    with ProcessPoolExecutor(2) as pool:
        jobs = {
            name: pool.submit(samples_of, cells, name, arguments.data, arguments.out)
            for cells in arguments.cells
            for name in json.loads((cells / "objects.json").read_text())
        }
    names, inputs, targets = gathered(jobs, arguments.out)
    sets = ", ".join(sorted(cells.name for cells in arguments.cells))
    about = f"{len(names)} hypotheses of {len(jobs)} parts: the bins of the cells {sets}"
    save(fit(inputs, targets), depth_verifier, about)
    print(*reliability(names, inputs, targets, fit), sep="\n")


if __name__ == "__main__":
    main()
