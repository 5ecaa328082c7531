"""The filter technique against direct evaluation of the density at every pose of the same grid."""

import time
from pathlib import Path

import numpy as np

from benchmarks.papers.objects import PIG, turntable_scenes
from benchmarks.papers.table import Row, Rows
from statrec_ros.appearance.density import Likelihood
from statrec_ros.appearance.filters import filter_bank
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.search import Target, lattice_placements, lattice_search
from statrec_ros.appearance.teaching import train_turntable
from statrec_ros.arrays import Floats, Image
from statrec_ros.tasks import run_serially

SIDE = 256  # px; the paper's image size
JAR, BLOCKS = 4, 5


def filtering(data: Path, out: Path, seed: int) -> Rows:
    """Both search the coarsest grid at one scale, in all places, angles and turns."""
    same, seconds = [], np.zeros(2)
    for number in (PIG, JAR, BLOCKS):
        taught, scenes = turntable_scenes(data, number, seed)
        model = train_turntable(taught)
        for index, scene in enumerate(scenes[::2]):
            likelihood = Likelihood(model, Observation(_around(scene.image, scene.pixel)))
            if index == 0:
                _filtered(likelihood)  # compiles the kernels and builds the bank
            start = time.process_time()
            found = _filtered(likelihood)
            middle = time.process_time()
            best = _direct(likelihood)
            seconds += middle - start, time.process_time() - middle
            same.append(np.allclose(found, best))
    filtered, direct = 1000 * seconds / len(same)
    measured = (
        f"{sum(same)} of {len(same)} the same; {direct / filtered:.0f} times as fast "
        f"({filtered:.0f} ms against {direct:.0f} ms)"
    )
    met = bool(np.mean(same) >= 0.98 and direct >= 10 * filtered)
    yield Row("Filter technique against direct evaluation", measured, "-", ">= 98%; 10 times", met)


def _filtered(likelihood: Likelihood) -> Floats:
    found = lattice_search([Target(likelihood, (1.0, 1.0))], 1, run_serially)
    return max(found, key=lambda hypothesis: hypothesis.value).placement


def _direct(likelihood: Likelihood) -> Floats:
    grid = likelihood.model.grids[0]
    height, width, _ = likelihood.observation.at(grid.spacing, False).values.shape
    places = np.argwhere(np.ones((width, height)))
    best, best_value = np.empty(0), -np.inf
    for pose in range(len(filter_bank(likelihood.model, False).angles)):
        placements = lattice_placements(likelihood, 1.0, places, np.full(len(places), pose))
        values = likelihood(grid, placements)
        if values.max() > best_value:
            best, best_value = placements[values.argmax()], values.max()
    return best


def _around(image: Image, pixel: Floats) -> Image:
    x, y = np.clip(pixel - SIDE / 2, 0, np.array(image.shape[::-1]) - SIDE).astype(int)
    return image[y : y + SIDE, x : x + SIDE]
