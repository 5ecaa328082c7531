"""Flat parts by the point mixture: classes, occlusion, piles of clips, and photographs."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from benchmarks.papers.compose import Scene, coil, paste, photographs, read
from benchmarks.papers.flat_scenes import clip, placed, plate, teaching_image
from benchmarks.papers.objects import CAR, MAX_ANGLE, MAX_SHIFT
from benchmarks.papers.table import Row, Rows
from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.frames import Frame
from statrec_ros.localization.detection import Detection, Result
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.report.overlay import draw_result
from statrec_ros.settings import LocalizerSettings
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import ImageSet

SCENES = 100
# Gains. At 1, the part is often as bright as its surroundings, and much of it has no edge at all.
CLUTTERS = {"darker clutter": 0.5, "clutter of any brightness": 1.0}
RIGHT = (2.0, 2.0)  # px and degrees
COUNTED = {8: 3, 9: 4, 3: 40}  # parts that are at least half visible; model-labelled
PATCH = 200  # px
PATCH_SCALES = {"boat": (0.3, 1.1), "leuven": (0.0, 0.0)}


def flat_model(name: str, image: Image) -> Model:
    """The model of a flat part, from one image."""
    return train(ImageSet(name, "flat", [Frame(image)]))


def searcher(
    models: Sequence[Model], method: str = "auto", scales: tuple[float, float] = (0.0, 0.0)
) -> Callable[[Image], Result]:
    """The search of one image after another, as the command does it."""
    settings = LocalizerSettings(method=method, scale_range=scales, tracking=False)
    search = Localizer(models, settings).process
    return lambda image: search(Frame(image))


def occluded_scenes(cover: Floats, data: Path, seed: int, gain: float = 1.0) -> list[Scene]:
    """The part on one photograph, with a quarter of it behind another."""
    clutter, rng = _clutter(data, gain), np.random.default_rng(seed)
    pairs = [rng.choice(len(clutter), 2, replace=False) for _ in range(SCENES)]
    return [placed(cover, clutter[back], rng, clutter[front]) for back, front in pairs]


def flat_classes(data: Path, out: Path, seed: int) -> Rows:
    """Two plates that differ in one hole, on clutter."""
    covers = {"holed": plate(), "slotted": plate(slotted=True)}
    search = searcher([flat_model(n, teaching_image(c)) for n, c in covers.items()])
    for where, gain in CLUTTERS.items():
        clutter, rng, right, wrong = _clutter(data, gain), np.random.default_rng(seed), 0, 0
        for name in list(covers) * (SCENES // 2):
            scene = placed(covers[name], clutter[rng.integers(len(clutter))], rng)
            found = search(scene.image).detections
            good = [f for f in found if f.label == name and np.all(_error(f, scene) <= RIGHT)]
            right += bool(good) and good[0] is found[0]
            wrong += sum(f.pickable for f in found if f not in good)
        measured = f"{right} of {SCENES}; {wrong} wrong and pickable"
        name = f"Two similar flat parts, classified, on {where}"
        yield Row(name, measured, "9 of 10", ">= 99 of 100", right >= 99)


def flat_occluded(data: Path, out: Path, seed: int) -> Rows:
    """A plate and a clip; and the appearance density's car, by either density."""
    covers = {"plate": plate(), "clip": clip(data)}
    for (name, cover), (where, gain) in product(covers.items(), CLUTTERS.items()):
        search = searcher([flat_model(name, teaching_image(cover))])
        scenes = occluded_scenes(cover, data, seed, gain)
        count, medians, measured = _scored(search, scenes, RIGHT)
        yield Row(
            f"A flat {name}, a quarter occluded, on {where}: right; median error",
            measured,
            "one example",
            ">= 98 of 100; 0.1 px, 0.1°",
            count >= 98 and bool(np.all(medians <= 0.1)),
        )
    view, clutter = coil(data, "unprocessed", CAR)[0], photographs(data)
    model, rng = flat_model("car", view), np.random.default_rng(seed)
    pairs = [rng.choice(len(clutter), 2, replace=False) for _ in range(SCENES // 4)]
    scenes = [paste(view, clutter[back], rng, True, clutter[front]) for back, front in pairs]
    for method in ("auto", "points"):
        measured = _scored(searcher([model], method), scenes, (MAX_SHIFT, MAX_ANGLE))[2]
        yield Row(f"The same, the shaded car from one image, `method: {method}`", measured)


def flat_clips(data: Path, out: Path, seed: int) -> Rows:
    """Photographs without truth. The count is checked here, and the places in the pictures."""
    for number, counted in COUNTED.items():
        part, scene = (read(data / f"flat/clips/{kind}{number}.png") for kind in ("part", "scene"))
        result = searcher([flat_model("part", part)])(scene)
        cv2.imwrite(str(out / f"clips{number}.png"), draw_result(result, {}))
        found = result.detections
        measured = f"{len(found)}, {sum(f.pickable for f in found)} pickable (`clips{number}.png`)"
        name = f"`flat/clips/scene{number}`: parts found"
        yield Row(name, measured, target=str(counted), met=len(found) == counted)


def flat_patches(data: Path, out: Path, seed: int) -> Rows:
    """The middle of image 1 in the others, against the homography at that point."""
    for name, scales in PATCH_SCALES.items():
        folder = data / "flat" / name
        first = read(folder / "img1.jpg")
        top, left = (np.array(first.shape) - PATCH) // 2
        model = flat_model(name, first[top : top + PATCH, left : left + PATCH])
        middle = np.array([left, top]) + (PATCH - 1) / 2
        scenes = [
            _seen(read(folder / f"img{n}.jpg"), np.loadtxt(folder / f"H1to{n}p"), middle)
            for n in range(2, 7)
        ]
        for method in ("points", "auto"):
            search = searcher([model], method, scales)
            misses = "; ".join(_miss(search(s.image).detections, s) for s in scenes)
            yield Row(f"`flat/{name}`, a patch in images 2 to 6, `method: {method}`", misses)


def _clutter(data: Path, gain: float) -> list[Image]:
    return [cv2.convertScaleAbs(image, alpha=gain) for image in photographs(data)]


def _seen(image: Image, homography: Floats, point: Floats) -> Scene:
    """The similarity that is nearest to the homography at a point."""
    around = point + np.array([[[0, 0], [1, 0], [0, 1]]], float)
    middle, right, down = cv2.perspectiveTransform(around, homography)[0] @ [1, 1j]
    turn = ((right - middle) - 1j * (down - middle)) / 2
    return Scene(image, np.array([middle.real, middle.imag]), -np.angle(turn), abs(turn))


def _miss(found: Sequence[Detection], scene: Scene) -> str:
    if not found:
        return "not found"
    shift, angle = _error(found[0], scene)
    return f"{shift:.1f} px, {angle:.1f}°, {abs(found[0].image_pose.scale / scene.scale - 1):.1%}"


def _error(found: Detection, scene: Scene) -> Floats:
    """In px and degrees."""
    turn = np.angle(np.exp(1j * (found.image_pose.angle - scene.angle)), deg=True)
    return np.array([np.linalg.norm(found.pixel - scene.pixel), abs(turn)])


def _scored(
    search: Callable[[Image], Result], scenes: Sequence[Scene], right: tuple[float, float]
) -> tuple[int, Floats, str]:
    """In how many scenes the best detection is right, its median errors, and all that in words."""
    errors, pickable, false = [], 0, 0
    for scene in scenes:
        found = search(scene.image).detections
        hit = bool(found) and bool(np.all(_error(found[0], scene) <= right))
        if hit:
            errors.append(_error(found[0], scene))
            pickable += found[0].pickable
        false += len(found) - hit
    medians = np.median(errors or [(np.inf, np.inf)], axis=0)
    words = f"{len(errors)} of {len(scenes)}; {medians[0]:.3f} px, {medians[1]:.3f}°"
    return len(errors), medians, f"{words}; {pickable} pickable, {false} false"
