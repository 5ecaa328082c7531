"""The 1995 paper's experiments in 3-D: learning polyhedra from projections, and finding them."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import Data, Run
from benchmarks.papers.table import Row, Rows
from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.io.bop import Scene
from statrec_ros.localization.localizer import Localizer
from statrec_ros.point_mixture.em import Mixture
from statrec_ros.point_mixture.orthographic.learning import (
    ITERATIONS,
    Corners,
    along_rays,
    learn,
    observations,
)
from statrec_ros.point_mixture.orthographic.localization import (
    AXES,
    Grid,
    locate,
    search_all_poses,
    search_by_axes,
)
from statrec_ros.point_mixture.training_views import extract_view_features
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.corners import corner_view
from statrec_ros.simulation.solids import RAMP
from statrec_ros.training.reconstruction import MAX_DIAMETER

VIEWS, TRIALS = 25, 100
TOLERANCE = 0.5  # mm between a corner and its state
POSE_TOLERANCE = 1.0  # mm between any vertex's true projection and the located one
REPEATS = 16  # of the offsets in a timed call, which then spends next to nothing on projecting
PAIR = Run("machined/plain", ("l_piece", "stump"))
ON_FACE = 0.12  # mm from its plane; the true surface points are rounded to 0.1 mm
FACE_REACH = 20.0  # mm from a vertex, within which each of its faces has a surface point
MIN_VOLUME = 0.1  # that three faces' normals span, if the faces meet in a point
PLANE_GUESSES = 5000  # enough to draw three points of a face that has a twentieth of them


def polyhedron(data: Path, out: Path, seed: int) -> Rows:
    """The simulated ramp's 15 corners, from a new set of views in each trial."""
    rng = np.random.default_rng(seed)
    learned = [_learned_ramp(rng).means for _ in range(TRIALS)]
    errors = np.array([_errors(means, RAMP.vertices) for means in learned])
    near, counted = errors < TOLERANCE, sum(len(means) == len(RAMP.vertices) for means in learned)
    yield Row(
        f"A polyhedron with {len(RAMP.vertices)} corners, learned from projections",
        f"{VIEWS} views, {ITERATIONS} iterations; the right number of states in {counted} of "
        f"{TRIALS} trials; {near.mean():.1%} of corners within {TOLERANCE} mm, "
        f"median {np.median(errors):.2f} mm",
        "40-50 views, 10-15 iterations, states counted by hand",
        f"<= 25 views, <= 15 iterations, automatic; >= 95% within {TOLERANCE} mm",
        bool(VIEWS <= 25 and ITERATIONS <= 15 and near.mean() >= 0.95),
    )


def machined_corners(data: Path, out: Path, seed: int) -> Rows:
    """The corners of the L-piece and the stump, from their teaching images."""
    sets = Data(data, out)
    for (name, described), model in zip(sets.objects(PAIR).items(), sets.models(PAIR), strict=True):
        part = Part(name, tuple(described["size_m"]))
        views = Scene(data / PAIR.group / f"teach_{name}").views(described["id"])
        sightings = [extract_view_features(view, part, None, MAX_DIAMETER) for view in views]
        states = model.octaves[0]
        learned = {
            f"{len(some)} views": learn(along_rays(some)).means
            for some in (sightings, sightings[::2])
        } | {"as `train` has them": states.means[~states.is_edge]}
        vertices = _vertices(np.array(described["points_mm"]), np.random.default_rng(seed)) / 1000
        for how, means in learned.items():
            errors = _errors(means, vertices)
            yield Row(
                f"`{name}`'s corners, {how}",
                f"{np.sum(errors < TOLERANCE)} of {len(vertices)}, with {len(means)} states; "
                f"median {np.median(errors):.2f} mm, worst {errors.max():.2f} mm",
                target=f"all within {TOLERANCE} mm",
                met=bool(errors.max() < TOLERANCE),
            )


def per_axis(data: Path, out: Path, seed: int) -> Rows:
    """Both searches of one grid for the learned ramp, in new views."""
    rng = np.random.default_rng(seed)
    grid, views = Grid(_learned_ramp(rng)), [corner_view(RAMP, rng) for _ in range(TRIALS)]
    searches = (search_by_axes, search_all_poses)
    search_by_axes(grid, views[0][0])  # compiles the kernel for one axis and for two
    same, right, seconds, evaluations = 0, 0, np.zeros(2), np.zeros((2, 2))
    for corners, truth in views:
        found, took = zip(*(_timed(partial(s, grid, corners)) for s in searches), strict=True)
        same += all(map(np.allclose, found[0].poses[0], found[1].poses[0]))
        seconds += took
        evaluations += [each.evaluations for each in found]
        pose, _ = locate(grid, corners)
        gaps = RAMP.vertices @ (pose.matrix - truth.matrix).T + pose.offset - truth.offset
        right += 1000 * np.linalg.norm(gaps, axis=1).max() < POSE_TOLERANCE
    (fast, slow), (own, joint) = 1000 * seconds / TRIALS, evaluations / TRIALS
    yield Row(
        "Per-axis against joint search",
        f"{same} of {TRIALS} the same; {slow / fast:.0f} times as fast "
        f"({fast:.1f} ms against {slow:.0f} ms)",
        "5 times as fast",
        ">= 95%; 10 times",
        bool(same >= 0.95 * TRIALS and slow >= 10 * fast),
    )
    yield Row(
        "… evaluations of the density",
        f"{own[0]:,.0f} in 1-D and {own[1]:,.0f} in 2-D, against {joint[1]:,.0f} in 2-D: "
        f"{joint.sum() / own.sum():.0f} times fewer",
    )
    one, two = np.mean([_evaluation_ns(grid, corners) for corners, _ in views], axis=0)
    measured = f"{one:.0f} ns in 1-D, {two:.0f} ns in 2-D: {1 - one / two:.0%} cheaper"
    yield Row("… one evaluation", measured, "30% cheaper in 1-D")
    yield Row(f"… refined poses within {POSE_TOLERANCE:g} mm of the truth", f"{right} of {TRIALS}")


def two_polyhedra(data: Path, out: Path, seed: int) -> Rows:
    """The frames that show the L-piece and the stump, with all of the set's classes loaded."""
    sets, run = Data(data, out), Run(PAIR.scene)
    wanted = {described["id"] for described in sets.objects(PAIR).values()}
    truth = json.loads((data / run.scene / "scene_gt.json").read_text())
    both = {int(n) for n, shown in truth.items() if wanted <= {one["obj_id"] for one in shown}}
    results = sets.search(run, Localizer(sets.models(run), LocalizerSettings(tracking=False)))
    chosen = [r if int(r.frame.name) in both else replace(r, detections=[]) for r in results]
    figures = sets.score(PAIR, chosen)["all"]
    found = round(figures["add"] * figures["instances"] / 100)
    yield Row(
        "L-piece and stump in one scene",
        f"{found} of {2 * len(both)} parts in {len(both)} frames; "
        f"{figures['mm']} mm, {figures['degrees']}°",
        "both found",
        "in every such frame of `machined/plain`",
        0 < found == 2 * len(both),
    )


def _learned_ramp(rng: np.random.Generator) -> Mixture:
    return learn(observations([corner_view(RAMP, rng) for _ in range(VIEWS)]))


def _errors(means: Floats, vertices: Floats) -> Floats:
    """The distance in mm from each vertex to the nearest state."""
    return 1000 * np.linalg.norm(means[:, None] - vertices, axis=2).min(axis=0)


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def _evaluation_ns(grid: Grid, corners: Corners) -> list[float]:
    """The cost of all corners' density at one pose, along one axis and along both."""
    matrices = grid.rows[grid.pairs[: len(grid.rows)]]
    offsets, costs = np.tile(grid.offsets(corners), REPEATS)[None], []
    for size in (1, 2):
        arguments = AXES[:size], matrices[:, :size], offsets[:, :size]
        scores, seconds = _timed(partial(grid.log_ratios, corners, *arguments))
        costs.append(1e9 * seconds / scores.size)
    return costs


def _vertices(surface: Floats, rng: np.random.Generator) -> Floats:
    """A polyhedron's vertices, where three faces meet, from points on its surface."""
    found = []
    for faces in combinations(_faces(surface, rng), 3):
        normals = np.array([np.linalg.svd(face - face.mean(axis=0))[2][2] for face in faces])
        if abs(np.linalg.det(normals)) > MIN_VOLUME:
            centres = np.array([face.mean(axis=0) for face in faces])
            vertex = np.linalg.solve(normals, np.sum(normals * centres, axis=1))
            if max(np.linalg.norm(face - vertex, axis=1).min() for face in faces) < FACE_REACH:
                found.append(vertex)
    return np.array(found)


def _faces(surface: Floats, rng: np.random.Generator) -> list[Floats]:
    """The points of each face, by RANSAC, largest first."""
    faces = []
    while len(surface) > 3:
        a, b, c = surface[rng.integers(len(surface), size=(3, PLANE_GUESSES))]
        normals = unit_vectors(np.cross(b - a, c - a))
        on = np.abs(normals @ surface.T - np.sum(normals * a, axis=1)[:, None]) < ON_FACE
        best = on[np.argmax(on.sum(axis=1) * normals.any(axis=1))]
        faces.append(surface[best])
        surface = surface[~best]
    return faces
