"""Fit the edge classifier to rendered cells, in which the parts' meshes give the true edges.

Render the cells with `make_cells.py` and `more_families.py`, for seeds from 100 up. The last
folder is only tested.
"""

import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import cKDTree
from scipy.special import expit

from benchmarks.augmentation import Augmenter
from benchmarks.fitting import Training, fit, save
from benchmarks.running import parser_of, refusing_bad_data
from benchmarks.true_edges import TrueEdges, read_stl, true_edges
from statrec_ros.arrays import Flags, Floats
from statrec_ros.features import edge_classifier
from statrec_ros.features.contours import trace_contours
from statrec_ros.features.edge_classifier import MIN_ERROR, describe_pieces
from statrec_ros.features.edges import CLASSIFIED_HYSTERESIS, find_edges
from statrec_ros.geometry.frames import Frame
from statrec_ros.io.bop import Scene
from statrec_ros.tasks import limit_library_threads

TRAINING = Training((64, 32, 3), epochs=16, batch=1024, decay=0.01)
SCENES = {"loose": 1, "overhead": 2, "dropped": 1, "teach": 12, "belt": 15, "nest": 4}
"""Each with the step between the frames that are taken."""
VARIANTS = 3  # of each frame
PRINTED = ("carton", "can", "cube")
PRINT_SHARE = 0.3  # of a print's edges are taken, since they are many
REACH = 3.5  # px from a found edge, within which a true one is looked for
ALIGNED = (0.85, 0.8)  # the cosine of their normals, and the px between them along the edge
# For a shadow or a highlight: the chance that no true edge is within reach, and the density of one
# at 2 px or more. Two edges that are nearer merge into one.
ALONE, STRAY = 0.8, 0.036


def slopes(outputs: Floats, shifts: Floats) -> Floats:
    """Return the gradient of a mixture's negative log likelihood: Laplace about the shift, or not.

    `shifts` (N,) lead to the nearest true edges, and are NaN where there are none.
    """
    chances, near, shifts = expit(outputs[:, 0]), ~np.isnan(shifts), np.nan_to_num(shifts)
    spread = np.exp(outputs[:, 2].clip(-8, 2))
    errors = MIN_ERROR + spread
    misses = (shifts - outputs[:, 1]) / errors
    own = near * chances * np.exp(-np.abs(misses)) / (2 * errors)
    stray = np.where(near, STRAY * np.minimum(shifts**2 / 4, 1) + 1e-3, ALONE)
    shares = own / (own + (1 - chances) * stray + 1e-9)
    by_error = shares * (1 - np.abs(misses)) * spread / errors
    return np.column_stack([chances - shares, -shares * np.sign(misses) / errors, by_error])


def samples_of(cells: Path, name: str, data: Path) -> tuple[Floats, Floats]:
    """Return the network's inputs (N, I) in one part's scenes, and the true shifts (N,)."""
    mesh, change, samples = read_stl(cells / "meshes" / f"{name}.stl"), Augmenter(data, name), []
    for scene, step in SCENES.items():
        for case in list(Scene(cells / f"{scene}_{name}").cases(None))[::step]:
            truth = true_edges(mesh, [*case.shown, *case.hidden], case.frame.camera)
            inside = cv2.erode(truth.mask, np.ones((5, 5))) > 0.9
            for frame, ink, unknown in _variants(case.frame, truth.mask, change):
                ink = ink | (inside & name.startswith(PRINTED))
                samples.append(_labeled(frame, truth, ink, unknown, change))
    inputs, shifts = zip(*samples, strict=True)
    return np.vstack(inputs), np.concatenate(shifts)


def _variants(
    frame: Frame, mask: Floats, change: Augmenter
) -> Iterator[tuple[Frame, Flags, Flags]]:
    """Each with the pixels of its print's edges, and those whose edges nobody knows."""
    for _ in range(VARIANTS):
        shown, ink, unknown = frame, np.zeros(mask.shape, bool), np.zeros(mask.shape, bool)
        if change.chance(0.4):
            shown = replace(shown, image=shown.image[..., change.rng.permutation(3)].copy())
        if change.chance(0.25):
            shown = change.painted(shown, mask, change.colors(1))
        if change.chance(0.25):
            albedo, borders = change.print(mask.shape)
            shown, ink = change.painted(shown, 1 - mask, albedo), borders & (mask < 0.5)
        elif change.chance(0.2):
            albedo = (change.photograph(shown.image.shape) / np.float32(128)) ** 2 + 0.03
            shown = change.painted(shown, 1 - mask, albedo)
            unknown = cv2.dilate(mask, np.ones((3, 3))) == 0
        yield change.degraded(shown, (8, 25)) if change.chance(0.65) else shown, ink, unknown


def _labeled(
    frame: Frame, truth: TrueEdges, ink: Flags, unknown: Flags, change: Augmenter
) -> tuple[Floats, Floats]:
    edges = find_edges(frame.image, hysteresis=CLASSIFIED_HYSTERESIS)
    scale = frame.camera.width / truth.mask.shape[1]
    pieces, inputs = describe_pieces(frame.image, edges, trace_contours(edges, frame.camera.width))
    points, normals = edges.points[pieces.middles], edges.normals[pieces.middles]
    shifts = _shifts(points, normals, scale * (truth.points + 0.5) - 0.5, truth.normals)
    at = tuple(((points + 0.5) / scale).astype(int).T[::-1])
    shifts[ink[at] & ~(np.abs(shifts) < 1)] = 0
    kept = ~unknown[at] & (~ink[at] | (change.rng.random(len(points)) < PRINT_SHARE))
    return inputs[kept].astype(np.float16), shifts[kept].astype(np.float32)


def _shifts(points: Floats, normals: Floats, true: Floats, true_normals: Floats) -> Floats:
    """Along each normal to the nearest true edge of about that direction, or NaN."""
    gaps, nearest = cKDTree(true).query(points, 24, distance_upper_bound=REACH)
    nearest = nearest.clip(max=len(true) - 1)
    across = np.einsum("nki,ni->nk", true[nearest] - points[:, None], normals)
    aligned = np.abs(np.einsum("nki,ni->nk", true_normals[nearest], normals)) > ALIGNED[0]
    aligned &= gaps**2 - across**2 < ALIGNED[1] ** 2
    return np.where(aligned, across, np.nan)[np.arange(len(points)), aligned.argmax(axis=1)]


def table(outputs: Floats, shifts: Floats) -> list[str]:
    """Return how many of the edges are true ones and how well those lie, before and after."""
    lines = [
        "| Edges | Kept, % | Within 1 px of a true one, % | Mean error, px |",
        "|---" * 4 + "|",
    ]
    for name, errors in (
        ("Canny's", np.abs(shifts)),
        ("Classified", np.abs(shifts - outputs[:, 1])[outputs[:, 0] > 0]),
    ):
        kept, right = 100 * len(errors) / len(shifts), 100 * np.mean(errors < 1)
        lines.append(f"| {name} | {kept:.0f} | {right:.1f} | {np.nanmean(errors):.3f} |")
    return lines


@refusing_bad_data()
def main() -> None:
    """Write the package's `edge_classifier.json`, and print its table for the last cells."""
    parser = parser_of("edge_classifier", __doc__, "build/edge_classifier")
    parser.add_argument("cells", type=Path, nargs="+", help="folders that make_cells.py has filled")
    arguments = parser.parse_args()
    limit_library_threads()
    *fitted, tested = arguments.cells
    with ProcessPoolExecutor(2) as pool:
        jobs = [
            [
                pool.submit(samples_of, cells, name, arguments.data)
                for cells in group
                for name in json.loads((cells / "objects.json").read_text())
            ]
            for group in (fitted, [tested])
        ]
    (inputs, shifts), (new_inputs, new_shifts) = (
        map(np.concatenate, zip(*(job.result() for job in group), strict=True)) for group in jobs
    )
    arguments.out.mkdir(parents=True, exist_ok=True)
    np.savez(arguments.out / "samples.npz", inputs, shifts, new_inputs, new_shifts)
    network, names = fit(inputs, shifts, slopes, TRAINING), ", ".join(c.name for c in fitted)
    about = f"{len(shifts)} pieces of edge of {len(jobs[0])} parts, in the cells {names}"
    save(network, edge_classifier, about)
    print(*table(network(new_inputs), new_shifts), sep="\n")


if __name__ == "__main__":
    main()
