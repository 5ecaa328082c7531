"""The hot kernels' rates, beside what this processor can do at all."""

from collections.abc import Callable
from functools import partial

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba import njit

from benchmarks.speed.cell import Cell
from benchmarks.speed.library import UNTRACKED, seconds_of
from benchmarks.tables import figure, header, row
from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.poses import inverse
from statrec_ros.jit.simd import BYTES, WIDTH, load, stack_lanes, store
from statrec_ros.localization.spaces import Space
from statrec_ros.point_mixture import axis_search, template_search
from statrec_ros.point_mixture.coarse_refinement import refine_coarsely
from statrec_ros.point_mixture.pose_assignment import assign, empty_assignment
from statrec_ros.point_mixture.pose_refinement import SCORING_BLUR, visible_states
from statrec_ros.point_mixture.regions import connected_edges, rectify_region
from statrec_ros.point_mixture.template_search import extract_edgels, response_maps
from statrec_ros.simulation.cell import WORKPLACE

STEPS = 100_000
# Independent sums, which hide an instruction's latency. More would not fit into the registers.
CHAINS = 12 if get_host_cpu_features().get("avx512f") else 6
COARSE_OPERATIONS, E_STEP_OPERATIONS = 170, 55  # on lanes, counted in the source: a block; a run


@njit
def _multiply_and_add(values):
    sums, factor = stack_lanes(1, CHAINS)[0], load(values, 0)
    for i in range(CHAINS):
        sums[i] = load(values, i * WIDTH)
    for _ in range(STEPS):
        for i in range(CHAINS):
            sums[i] = sums[i] * factor + factor
    for i in range(CHAINS):
        store(values, i * WIDTH, sums[i])


@njit
def _load_unaligned(values):
    a = b = c = load(values, 0)
    for step in range(STEPS):
        for i in range(CHAINS):
            a, b, c = b, c, max(a, load(values, (step & 15) * BYTES + 517 * i + 1))
    store(values, 0, a + b + c)


def _rate(count: float, work: Callable[[], object]) -> float:
    """In 10^9 a second, at best."""
    return count / min(seconds_of(work) for _ in range(30)) / 1e9


def limits(cell: Cell) -> None:
    """Operations are those on a register of `BYTES` bytes."""
    arithmetic = _rate(STEPS * CHAINS, lambda: _multiply_and_add(np.full(CHAINS * WIDTH, 0.5, "f")))
    loading = _rate(STEPS * CHAINS, partial(_load_unaligned, np.ones(130 * BYTES, np.uint8)))
    known, frame = Space().prepare(cell.models(1)[0], UNTRACKED, 0.0), cell.teaching(0, 2)[0]
    level, camera = PyramidLevel.of(frame.image, frame.camera), frame.camera.intrinsics
    features, resting = level.features, np.eye(4)
    resting[:3, 3] = (*WORKPLACE, known.part.size[2] / 2 - 0.004)
    pose, free = inverse(frame.target_from_camera) @ resting, np.ones(len(features.weights), bool)

    shape = rectify_region(features, connected_edges(features, free, 1)[0], camera).shape
    scores = axis_search.empty_scores(axis_search.empty_histograms(), known.profiles)
    axis_search.project_on_axes(shape, 0, scores.histograms)
    products = (
        scores.sums[0].size
        / WIDTH
        * axis_search.AXES
        / axis_search.GROUPS
        * axis_search.BINS
        * len(axis_search.AXIS_OFFSETS)
    )
    per_axis = _rate(products, partial(axis_search.search_axes, 0, known.profiles, scores))

    busy = PyramidLevel.of(cell.scenes(printed=True)[0].image, frame.camera)
    maps = response_maps(
        extract_edgels(busy.features, np.ones(len(busy.features.weights), bool), camera),
        known.scale_levels[0],
    )
    everywhere = known.templates._replace(min_length=-1.0)
    loads = (maps.last - maps.first) / (2 * BYTES) * known.templates.cells.shape[1]
    jointly = _rate(
        loads,
        partial(
            template_search.match_templates, maps, everywhere, busy.color_likelihood, camera, 1
        ),
    )

    poses, blurs, samples = np.tile(pose, (400, 1, 1)), np.full(4, 0.02), 6 * WIDTH
    blocks = len(poses) * len(blurs) * samples / WIDTH
    coarse = _rate(
        blocks * COARSE_OPERATIONS,
        partial(
            refine_coarsely,
            level.nearest,
            camera,
            known.aspects.view_templates,
            samples,
            poses,
            blurs,
            level.edge_depths,
        ),
    )

    match = empty_assignment(level.scene, visible := visible_states(known.octaves[0], pose))
    (e_step := partial(assign, level.scene, visible, pose, SCORING_BLUR, match))()
    exact = _rate(match.run_count[0] * E_STEP_OPERATIONS, e_step)

    header("Kernel", "Counted", "10^9 a second", "The machine's limit", "Share, %")
    for name, counted, rate, limit in (
        ("`axis_search.search_axes`", "multiply-adds", per_axis, arithmetic),
        ("`template_search.match_templates`", "unaligned loads", jointly, loading),
        ("`coarse_refinement.refine_coarsely`", "operations", coarse, arithmetic),
        ("`pose_assignment.assign`", "operations", exact, arithmetic),
    ):
        row(name, counted, figure(rate), figure(limit), round(100 * rate / limit))
