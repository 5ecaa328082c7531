"""The hypotheses that win their features in known frames, each with the truth about it.

Rendered frames are kinder than photographs, so each is also searched smaller, blurred, noisy and
behind pieces of photographs. Untaught sides, and extra and missing holes, are the lookalikes.
Smooth toys in real clutter come from teaching scenes, with models that have not seen those views.
"""

import json
import runpy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.spatial.distance import pdist

from benchmarks.augmentation import Augmenter
from benchmarks.data import part_of, trained
from statrec_ros.appearance.posed import log_ratio
from statrec_ros.arrays import Floats, Image
from statrec_ros.features.contours import trace_contours
from statrec_ros.features.edges import find_edges
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.poses import Pose, inverse, rigid, to_quaternion, transform
from statrec_ros.io.bop import Scene
from statrec_ros.io.models import load_model, save_model
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import EdgeHypothesis
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.frame_features import FrameFeatures
from statrec_ros.localization.hypothesis import non_maximum_suppression
from statrec_ros.localization.recipes import RECIPES, Recipe
from statrec_ros.localization.search import Search
from statrec_ros.model import PoseSpace
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import WORKPLACE, looking_at, take_frame, teaching_views
from statrec_ros.simulation.solids import ANVIL, CROSS, ELBOW, RAMP, Solid, prism, solid_of
from statrec_ros.tasks import run_serially

SCENES = {"loose": 1, "overhead": 2, "mixed": 1, "absent": 1, "dropped": 2, "tray": 2, "belt": 10}
"""Each with the step between the frames that are taken."""
HELD_OUT = 24  # teaching views of a photographed part, about
SOLIDS = ELBOW, RAMP, ANVIL, CROSS
PRISM_FRAMES = 30
PHOTOGRAPHS = 3  # for each part, in which it is absent
BLANK = (0.6, 0.15)  # the share of the inner edges that is missing, and their share of all
MAX_BUSY = 0.25  # the steepest step on a spot that is drilled, over its brightness
HOLE_POINTS, MAX_OPENING = range(24, 160), 0.2  # of a hole's contour, and its mean normal
MIN_ODDS = -9.0  # log odds; the hopeless say nothing about the threshold
CLOSE = 4.0  # nats; a wrong pose that leads the right one by less shares its posterior
SCANNED = 5  # gray views of a photographed part, about, in which the wavelet filters search
RECIPE = RECIPES[PoseSpace.SE3, "points"]
UNKNOWN = np.nan

Truth = list[dict[str, Any]]
Case = tuple[str, Frame, Truth]
"""A frame that is "plain", "scanned", "dropped", "twin" or "blanked", with its instances."""


class Sample(NamedTuple):
    """A verifier's inputs, and what it should say."""

    inputs: Floats
    present: float
    genuine: float
    chi2: float  # of the position, under the covariance before the verifier scales it


def samples_of(folder: Path, name: str, data: Path, out: Path) -> list[Sample]:
    """Return the samples of one part of a set of cells or photographs. `out` keeps its model."""
    described = json.loads((folder / "objects.json").read_text())[name]
    is_cell = "symmetries" in described
    views = Scene(folder / described.get("teach", f"teach_{name}")).views(described["id"])
    held_out = [] if is_cell else views[1 :: max(len(views) // HELD_OUT, 3)]
    if not (file := out / f"{name}.statrec").exists():
        save_model(trained([v for v in views if v not in held_out], part_of(name, described)), file)
    known = RECIPE.space.prepare(load_model(file), LocalizerSettings(), 0.0)
    change = Augmenter(data, name)
    cases = _cell_cases(folder, known, change) if is_cell else _view_cases(held_out, known, change)
    return _samples(known, described, cases, data)


def prism_samples(seed: int, data: Path) -> list[Sample]:
    """Return the samples of a matte prism, among others that are much like it."""
    solid, rng = _prism(seed), np.random.default_rng(seed)
    known = RECIPE.space.prepare(trained(teaching_views(solid), solid.part), LocalizerSettings(), 0)
    points, cases = 1000 * np.concatenate(solid.faces), []
    for index, shown in enumerate(
        [solid] * PRISM_FRAMES
        + [_prism(max(seed - 3, 0) + k % 7) for k in range(PRISM_FRAMES // 2)]
    ):
        camera = looking_at(
            (*WORKPLACE, 0.02), *rng.uniform((0, 0.6, 0.3, 0), (6.3, 1.5, 0.55, 6.3))
        )
        resting = shown.resting(*rng.normal((*WORKPLACE, 0), (0.02, 0.02, 2)))
        frame = take_frame([(shown, resting)], camera, index, (*rng.normal(0, 0.4, 2), 1))
        cases.append(
            ("plain", frame, _truth(inverse(camera) @ resting) if shown.name == solid.name else [])
        )
    described = {
        "points_mm": points,
        "diameter_mm": pdist(points).max(),
        "symmetry_z": solid.symmetry,
    }
    return _samples(known, described, cases, data)


def _prism(seed: int) -> Solid:
    """The simulation's own for the first seeds, and then random ones."""
    if seed < len(SOLIDS):
        return SOLIDS[seed]
    rng = np.random.default_rng(seed)
    count = int(rng.integers(4, 9))
    angles = 2 * np.pi * (np.arange(count) + rng.uniform(-0.3, 0.3, count)) / count
    outline = rng.uniform(18, 55, (count, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    top = rng.uniform(22, 40) + outline @ rng.normal(0, 0.1, 2) * (seed % 2)
    return solid_of(f"prism_{seed}", prism(outline, 0, top), rng.uniform(0.6, 0.9))


def _truth(pose: Pose) -> Truth:
    return [{"cam_R_m2c": pose[:3, :3], "cam_t_m2c": 1000 * pose[:3, 3], "visib_fract": 1}]


class Labeler:
    """Searches frames of one part, and holds what wins against the truth."""

    def __init__(self, described: Any, data: Path) -> None:
        self._score = runpy.run_path(str(data.resolve().parent / "tools" / "score.py"))
        self._described = described | {
            "equals": self._score["equal_poses"](described, "symmetries")
        }

    def winners(
        self, scorer: EdgeScorer, recipe: Recipe, kind: str, truth: Truth
    ) -> Iterator[tuple[EdgeHypothesis, tuple[float, float, float]]]:
        """Yield the best hypothesis for each set of features, with what to say of it."""
        hypotheses = Search(scorer).run(recipe.proposers, recipe.crowd)
        claim = partial(self._score["claim"], self._described, scorer.frame.camera.matrix)
        for group in scorer.conflict_groups(h for h in hypotheses if h.log_odds > MIN_ODDS):
            rivals = non_maximum_suppression(group, scorer.is_duplicate)
            close = [h for h in rivals if group[0].support - h.support < CLOSE]
            if targets := _targets(kind, close, [claim([*truth], _line(scorer, h)) for h in close]):
                yield close[0], targets


def _samples(known: KnownClass, described: Any, cases: Iterable[Case], data: Path) -> list[Sample]:
    labeler, samples = Labeler(described, data), []
    for kind, frame, truth in cases:
        if kind == "twin" and not truth:
            continue
        scorer = EdgeScorer(frame, FrameFeatures(frame), [known], run_serially)
        recipe = RECIPES[PoseSpace.SE3, "appearance"] if kind == "scanned" else RECIPE
        winners = labeler.winners(scorer, recipe, kind, truth)
        samples += [Sample(_inputs(scorer, best), *targets) for best, targets in winners]
    return samples


def _targets(
    kind: str, close: list[EdgeHypothesis], errors: list[Any]
) -> tuple[float, float, float] | None:
    """What the verifier should say of the first of some rivals, or None if that is open."""
    best, error = close[0], errors[0]
    if kind == "blanked":  # unless the part has little inside anyway
        edges = best.fit.evidence.statistics
        is_blank = edges.missing_share > BLANK[0] and edges.inner_share > BLANK[1]
        return (0, UNKNOWN, UNKNOWN) if is_blank else None
    if kind == "twin":
        return (1, 0, UNKNOWN) if error else None
    if error:
        return 1, 1, error["chi2_position"]
    if kind == "dropped" and best.log_odds > 0:  # on a side that was not taught
        return UNKNOWN, 0, UNKNOWN
    is_spun = len(best.known.spins) and len(close) > 1  # the true spin is one of many
    return None if any(errors) or is_spun else (0, UNKNOWN, UNKNOWN)


def _line(scorer: EdgeScorer, hypothesis: EdgeHypothesis) -> dict[str, Any]:
    pose, covariance = hypothesis.pose, scorer.estimate([hypothesis], hypothesis.pose).covariance
    return {
        "position": pose[:3, 3].tolist(),
        "orientation": to_quaternion(pose).tolist(),
        "covariance": (covariance / hypothesis.variance_factor).ravel().tolist(),
    }


def _inputs(scorer: EdgeScorer, best: EdgeHypothesis) -> Floats:
    """The verifier's inputs (2, N), without the appearance and with it."""
    density, edges = best.known.model.posed_appearance, scorer.edges
    ratios = None, log_ratio(density, edges.observation, edges.camera, best.pose)
    return np.array([replace(best.fit, appearance=ratio).inputs(best.known) for ratio in ratios])


def _cell_cases(cells: Path, known: KnownClass, change: Augmenter) -> Iterator[Case]:
    name = known.model.name
    diameter = json.loads((cells / "objects.json").read_text())[name]["diameter_mm"] / 1000
    for scene, step in SCENES.items():
        folder = cells / f"{scene}_{name}"
        truths = json.loads((folder / "scene_gt.json").read_text())
        for frame in list(Scene(folder))[::step]:
            truth = [each | {"visib_fract": 1} for each in truths[str(int(frame.name))]]
            yield "dropped" if scene == "dropped" else "plain", frame, truth
            if scene in ("loose", "mixed") and int(frame.name) % 3:
                yield (
                    "plain",
                    change.degraded(change.occluded(frame, _centers(truth), diameter)),
                    truth,
                )
            if scene == "loose" and int(frame.name) < 2:
                yield "twin", *_drilled(frame, truth, known)
                yield "blanked", _blanked(frame, truth, known), []
            if scene == "loose" and int(frame.name) >= 2:
                yield "twin", *_plugged(frame, truth, known)
    for _ in range(PHOTOGRAPHS):
        yield "plain", change.degraded(change.covered(frame, np.ones(frame.image.shape[:2]))), []


def _view_cases(views: list[View], known: KnownClass, change: Augmenter) -> Iterator[Case]:
    """Each view as it is, partly covered, and cut out along its hull on a photograph."""
    for index, view in enumerate(views):
        frame, pose = Frame(view.image, view.camera), view.camera_from_object
        truth = _truth(pose)
        outside = 1 - _hull_mask(frame, truth, known)
        yield "plain", frame, truth
        yield "plain", change.occluded(frame, _centers(truth), 0.8 * known.part.diameter), truth
        yield "plain", change.degraded(change.covered(frame, outside)), truth
        yield "blanked", _blanked(frame, truth, known), []
        if frame.image.ndim == 3:
            frame = replace(frame, image=cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY))
            yield "plain", frame, truth
        if known.is_soft and not index % (len(views) // SCANNED):
            yield "scanned", change.degraded(change.covered(frame, outside)), truth
            yield "scanned", frame, truth


def _hull_mask(frame: Frame, truth: Truth, known: KnownClass) -> Image:
    mask = np.zeros(frame.image.shape[:2], np.uint8)
    for each in truth:
        pose = rigid(np.reshape(each["cam_R_m2c"], (3, 3)), np.divide(each["cam_t_m2c"], 1000))
        radius = round(known.part.diameter / 60 * frame.camera.fx / pose[2, 3]) + 1
        for pixel in frame.camera.project(transform(pose, known.hull)).round().astype(int).tolist():
            cv2.circle(mask, pixel, 2 * radius, (1,), cv2.FILLED)
    return cv2.erode(mask, np.ones((4 * radius + 1,) * 2, np.uint8))


def _blanked(frame: Frame, truth: Truth, known: KnownClass) -> Frame:
    """With the parts' outlines, and next to nothing inside them."""
    inside = cv2.erode(_hull_mask(frame, truth, known), np.ones((11, 11), np.uint8))
    share = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), 2.0)
    plain = cv2.GaussianBlur(cv2.medianBlur(frame.image, 61), (0, 0), 5.0)
    return replace(frame, image=cv2.blendLinear(plain, frame.image, share, 1 - share))


def _centers(truth: Truth) -> Floats:
    return np.array([each["cam_t_m2c"] for each in truth]) / 1000


def _drilled(frame: Frame, truth: Truth, known: KnownClass) -> tuple[Frame, Truth]:
    """With a dark disc on each part that has a plain, bright spot well inside; and those parts."""
    image, gray, changed = frame.image.copy(), cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY), []
    slopes = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    table = np.abs(image - np.median(image, axis=(0, 1))).max(axis=2) < 25
    for index, each in enumerate(truth):
        radius = 4 + 2 * index
        inside = cv2.erode(_hull_mask(frame, [each], known), np.ones((2 * radius + 15,) * 2))
        costs = (
            cv2.dilate(slopes, np.ones((2 * radius + 5,) * 2)) / (gray + 1.0) + table + 1 - inside
        )
        row, column = np.unravel_index(costs.argmin(), gray.shape)
        if costs.min() < MAX_BUSY:
            dark = (image[row, column] / (2 + index % 3)).tolist()
            cv2.circle(image, (int(column), int(row)), radius, dark, cv2.FILLED, cv2.LINE_AA)
            changed.append(each)
    return replace(frame, image=image), changed


def _plugged(frame: Frame, truth: Truth, known: KnownClass) -> tuple[Frame, Truth]:
    """With a hole painted over on each part that shows one; and those parts."""
    edges = find_edges(frame.image)
    contours, plugs, changed = trace_contours(edges, frame.camera.width), [], []
    loops = [contours.order[a:b] for a, b in pairwise(contours.starts) if b - a in HOLE_POINTS]
    loops = [k for k in loops if np.linalg.norm(edges.normals[k].mean(axis=0)) < MAX_OPENING]
    for each in truth:
        inside = cv2.erode(_hull_mask(frame, [each], known), np.ones((13, 13)))
        if own := [k for k in loops if inside[tuple(edges.pixels[k].T[::-1])].all()]:
            strongest = max(own, key=lambda k: edges.magnitudes[k].mean())
            plugs.append(cv2.convexHull(edges.pixels[strongest]))
            changed.append(each)
    mask = cv2.fillPoly(np.zeros(frame.image.shape[:2], np.uint8), plugs, (1,))
    mask = cv2.dilate(mask, np.ones((7, 7)))
    return replace(frame, image=cv2.inpaint(frame.image, mask, 3, cv2.INPAINT_NS)), changed
