"""Experiments on COIL-20 objects: turntable poses, a flat part, classes, and empty scenes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.papers.compose import Scene, coil, paste, photographs
from benchmarks.papers.table import Row, Rows
from statrec_ros.appearance.matching import Match, best_matches
from statrec_ros.appearance.model import DEFAULTS, AppearanceModel, Options
from statrec_ros.appearance.observation import Observation, learn_arbitrary
from statrec_ros.appearance.teaching import train_flat, train_turntable
from statrec_ros.arrays import Flags, Floats, Image

MAX_ANGLE = 15.0  # degrees; the paper's
MAX_SHIFT = 8.0  # px; the paper's grid
PAPER = Options(dependent=False, expectation=True, spacing=8.0)
ONE_SCALE = (1.0, 1.0)
PIG, CAR = 1, 3
OTHERS = {2: "box", 3: "car", 4: "jar", 5: "blocks"}
UNTAUGHT_TURNS = np.radians(5.0 * np.arange(1, 72, 2))


def turntable_scenes(data: Path, number: int, seed: int) -> tuple[list[Image], list[Scene]]:
    """An object's even views, and its odd ones on clutter."""
    views, clutter = coil(data, "unprocessed", number), photographs(data)
    rng = np.random.default_rng([seed, number])
    return views[::2], [
        paste(view, clutter[rng.integers(len(clutter))], rng) for view in views[1::2]
    ]


def pig(data: Path, out: Path, seed: int) -> Rows:
    """The paper's 3-D experiment, with the defaults."""
    taught, scenes = turntable_scenes(data, PIG, seed)
    errors = _errors(train_turntable(taught), scenes, UNTAUGHT_TURNS)
    right = _right(errors)
    met = right.sum() >= 35 and bool(np.all(errors[right].mean(axis=0) <= (0.5, 0.5, 2.0)))
    paper, target = "18 of 36; 1 px, 1°, 6°", ">= 35 of 36; 0.5 px, 0.5°, 2°"
    yield Row(
        "Pig on clutter: right; mean error in place, angle, turn",
        _summary(errors),
        paper,
        target,
        met,
    )


def others(data: Path, out: Path, seed: int) -> Rows:
    """The same for the other four objects. No symmetry is allowed for."""
    for number, name in OTHERS.items():
        taught, scenes = turntable_scenes(data, number, seed)
        errors = _errors(train_turntable(taught), scenes, UNTAUGHT_TURNS)
        met = bool(_right(errors).mean() >= 0.9)
        yield Row(f"The same, {name} (`obj{number}`)", _summary(errors), target=">= 90%", met=met)


def variants(data: Path, out: Path, seed: int) -> Rows:
    """The pig with the paper's settings, and what the dependencies gain."""
    taught, scenes = turntable_scenes(data, PIG, seed)
    background = learn_arbitrary(photographs(data))
    for name, options in {
        "the paper's settings (8 px low pass, independent, expectation, one scale)": PAPER,
        "the paper's settings with row dependencies": replace(PAPER, dependent=True),
    }.items():
        model = replace(
            train_turntable(taught, options), background=background, scale_range=ONE_SCALE
        )
        yield Row(f"Pig, {name}", _summary(_errors(model, scenes, UNTAUGHT_TURNS)))
    model = train_turntable(taught, Options(dependent=False))
    yield Row(
        "Pig, the defaults without dependencies", _summary(_errors(model, scenes, UNTAUGHT_TURNS))
    )


def car(data: Path, out: Path, seed: int) -> Rows:
    """One view as a flat part, taught under 20 lightings and found with a quarter hidden."""
    view, clutter = coil(data, "unprocessed", CAR)[0], photographs(data)
    rng = np.random.default_rng(seed)
    black = np.zeros_like(clutter[0])
    taught = [view] + [paste(view, black, rng, relight=True).image for _ in range(19)]
    pairs = [rng.choice(len(clutter), 2, replace=False) for _ in range(100)]
    scenes = [paste(view, clutter[back], rng, True, clutter[front]) for back, front in pairs]

    def run(options: Options) -> Floats:
        model = train_flat(taught, options)
        if options.spacing:
            model = replace(model, scale_range=ONE_SCALE)
        return _errors(model, scenes, np.zeros(len(scenes)))[:, :2]

    errors = run(DEFAULTS)
    met = bool(_right(errors).mean() >= 0.95)
    yield Row(
        "Flat car, relit, a quarter hidden", _summary(errors), "10 of 20", ">= 95 of 100", met
    )
    yield Row("The same without the mixture", _summary(run(Options(mixture=False))), "9 of 20")
    yield Row("The same with the paper's settings", _summary(run(PAPER)), "10 of 20")
    plain = run(replace(PAPER, mixture=False))
    yield Row("The paper's settings without the mixture", _summary(plain), "9 of 20")


def classes(data: Path, out: Path, seed: int) -> Rows:
    """Which of the twenty objects an untaught view shows."""
    objects = [coil(data, "processed", number) for number in range(1, 21)]
    models = [train_turntable(views[::2]) for views in objects]
    right = [
        best_matches(models, Observation(view))[0].index == index
        for index, views in enumerate(objects)
        for view in views[1::2]
    ]
    measured = f"{sum(right)} of {len(right)} ({np.mean(right):.1%})"
    yield Row(
        "COIL-20, class of the untaught views",
        measured,
        "-",
        ">= 99.5%",
        bool(np.mean(right) >= 0.995),
    )


def absent(data: Path, out: Path, seed: int) -> Rows:
    """How often an object is reported in a photograph without it."""
    models = [train_turntable(coil(data, "unprocessed", n)[::2]) for n in (PIG, *OTHERS)]
    images = [cv2.flip(image, 1) for image in photographs(data)]
    seen = [best_matches([m], Observation(image))[0].present for m in models for image in images]
    yield Row("The five objects, reported in bare photographs", f"{sum(seen)} of {len(seen)}")


def _errors(model: AppearanceModel, scenes: Sequence[Scene], turns: Floats) -> Floats:
    """Pixels, and degrees in and out of the plane (scenes, 3).

    With the defaults, "nothing here" is wrong. The variants always answer, as in the paper.
    """
    matches = [best_matches([model], Observation(scene.image))[0] for scene in scenes]
    errors = np.array([_error(*case) for case in zip(matches, scenes, turns, strict=True)])
    if model.options == DEFAULTS:
        errors[[not match.present for match in matches]] = np.inf
    return errors


def _error(match: Match, scene: Scene, turn: float) -> list[float]:
    angles = np.exp(1j * np.array([match.angle - scene.angle, match.turn - turn]))
    return [float(np.linalg.norm(match.pixel - scene.pixel)), *np.abs(np.angle(angles, deg=True))]


def _right(errors: Floats) -> Flags:
    return np.asarray((errors[:, 0] <= MAX_SHIFT) & np.all(errors[:, 1:] <= MAX_ANGLE, axis=1))


def _summary(errors: Floats) -> str:
    right = _right(errors)
    count = f"{right.sum()} of {len(right)}"
    if not right.any():
        return count
    shift, *angles = errors[right].mean(axis=0)
    return f"{count}; {shift:.2f} px, " + ", ".join(f"{angle:.2f}°" for angle in angles)
