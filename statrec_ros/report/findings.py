"""A model's verdict and blind spots in plain words, topic by topic."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.directions import (
    MAX_EXTRAPOLATION,
    fibonacci_sphere,
    pairwise_angles,
    thin_out,
)
from statrec_ros.geometry.part import CONTINUOUS, Part, direction_angles
from statrec_ros.geometry.vectors import Triple
from statrec_ros.model import Model
from statrec_ros.model.verdict import MAX_ASYMMETRY, Confusion, Trial, Verdict
from statrec_ros.training.evaluation import Errors, expected_errors
from statrec_ros.training.validation import overlooked_symmetry

SAMPLES = 2000  # over the sphere: 4.5 degrees apart
SAME_GAP = np.radians(50.0)  # blind directions that are closer are named once
LEAST_GAP = np.radians(4.0)  # a blind spot's radius; refinement reaches across a smaller one
NAMED_GAPS = 3  # at most; more would not be read
STEEP = 80  # degrees of elevation, beyond which a direction has no side to speak of
_SIDES = ("+x", "+x+y", "+y", "-x+y", "-x", "-x-y", "-y", "+x-y")
AXIS_DECIMALS = 2  # of a unit vector: a third of a degree

NAMED_VIEWS = 3  # at most, in a sentence; the page shows all
_CONDITIONS = (
    "That is at the reported frame and the taught distance, without the robot's own error."
)
_IF_DRAWN = (
    "one that only the real part has is not in its CAD file, so the model does not tell its turns "
    "apart. If they matter, add views that show it with --add."
)
_IF_WRONG = (
    "look at the wrong poses with 'statrec inspect MODEL --out report.html'. If the drawn edges "
    "fit, the part had moved or it looks the same after a turn: teach it again, or give its "
    "symmetry. If they don't, add views from there."
)
_IF_MISSED = (
    "add views, move the camera closer, and light the part evenly on a plain, contrasting table."
)
_IF_FRAGILE = (
    "see that the learned edges are the part's own, and not its shadow's or the table's, with "
    "'statrec inspect MODEL --out report.html'. Teach it closer, in diffuse light on a plain table."
)


def fixed(values: ArrayLike, decimals: int) -> str:
    """Each with that many decimals."""
    rounded = np.round(np.ravel(values), decimals) + 0.0  # which turns -0.0 into 0.0
    return " ".join(f"{value:.{decimals}f}" for value in rounded)


def numbers(values: ArrayLike, decimals: int = 6) -> str:
    """Each with up to that many decimals, as they are typed after a flag."""
    return " ".join(word.rstrip("0").rstrip(".") for word in fixed(values, decimals).split())


def describe_miss(length: float, angle: float) -> str:
    """Meters and radians, in millimeters and degrees."""
    return f"{1000 * length:.2f} mm and {math.degrees(angle):.2f} degrees"


def bearings(directions: Floats) -> Floats:
    """Azimuth and elevation (..., 2) in degrees."""
    x, y, z = np.moveaxis(np.asarray(directions), -1, 0)
    return np.degrees(np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], axis=-1))


def in_words(direction: Floats) -> str:
    """Such as 'the +x side, 40 degrees up'."""
    azimuth, elevation = bearings(direction)
    if abs(elevation) > STEEP:
        return "straight above" if elevation > 0 else "straight below"
    side = _SIDES[round(azimuth / 45) % len(_SIDES)]
    return f"the {side} side, {abs(elevation):.0f} degrees {'up' if elevation >= 0 else 'down'}"


@dataclass(frozen=True, eq=False)
class BlindSpots:
    """Of a part with this symmetry, taught from these directions (K, 3)."""

    taught: Floats
    part: Part

    def are_blind(self, directions: Floats) -> Flags:
        """Which of these directions (N, 3) are."""
        return np.asarray(self._to_nearest(directions) > MAX_EXTRAPOLATION)

    @cached_property
    def covered(self) -> float:
        """The share of the directions above the table that are not blind."""
        return 1 - float(self.are_blind(fibonacci_sphere(SAMPLES)[: SAMPLES // 2]).mean())

    @property
    def floor(self) -> float:
        """The elevation in degrees below which all directions are blind."""
        return float(bearings(self.taught)[:, 1].min() - np.degrees(MAX_EXTRAPOLATION))

    @cached_property
    def gaps(self) -> Floats:
        """The middles (G, 3) of the widest blind spots that lie no lower than the lowest view."""
        samples = fibonacci_sphere(SAMPLES)
        wide = self._to_nearest(samples) > MAX_EXTRAPOLATION + LEAST_GAP
        blind = samples[(samples[:, 2] >= self.taught[:, 2].min()) & wide]
        if not len(blind):
            return blind
        blind = blind[np.argsort(-self._to_nearest(blind))]
        return np.asarray(blind[thin_out(pairwise_angles(blind, blind), SAME_GAP)[:NAMED_GAPS]])

    def describe(self) -> str:
        """What is covered, and what is not."""
        places = [f"from {in_words(gap)}" for gap in self.gaps]
        if self.floor > 0:
            places.insert(0, f"from lower than {self.floor:.0f} degrees above the table")
        elif self.floor > -90:
            places.append("from underneath")
        covered = f"the views cover {self.covered:.0%} of the directions above the table."
        return f"{covered} The part may not be found {'; '.join(places)}." if places else covered

    def _to_nearest(self, directions: Floats) -> Floats:
        return np.asarray(direction_angles(directions, self.taught, self.part).min(axis=1))


@dataclass(frozen=True)
class Finding:
    """`warns` says that the reader may have to act on it."""

    topic: str
    text: str
    warns: bool = False

    @property
    def sentence(self) -> str:
        """The text where it does not follow a colon."""
        return self.text[:1].upper() + self.text[1:]


def headline(verdict: Verdict | None) -> str:
    """Whether the model passed, and why not."""
    if verdict is None:
        return "none. The model has not been tested on held-out views; 'statrec train' does that."
    if not verdict.passed:
        return f"FAILED: {verdict.faults}. A localizer won't switch to this model."
    return "PASSED, but on taught views only." if verdict.not_held_out else "PASSED."


def blind_spots(model: Model) -> BlindSpots:
    """Those of all the views that the model has learned from."""
    return BlindSpots(model.octaves[0].directions, model.part)


def findings(model: Model) -> Iterator[Finding]:
    """All that there is to say. Without a verdict, that is what the model itself shows."""
    if verdict := model.verdict:
        if verdict.wrong or verdict.finds_few:
            yield Finding("What to do", _IF_WRONG if verdict.wrong else _IF_MISSED, warns=True)
        elif verdict.finds_few_elsewhere or verdict.errs_elsewhere:
            yield Finding("What to do", _IF_FRAGILE, warns=True)
        yield from _trials(verdict)
        if errors := expected_errors(verdict, model.part.object_from_reported):
            yield Finding("Expected error", f"{describe_errors(errors)}. {_CONDITIONS}")
    spots = blind_spots(model)
    yield Finding("Blind directions", spots.describe(), warns=bool(len(spots.gaps)))
    yield _symmetry(model)
    if model.mesh and model.part.symmetry != 1:
        yield Finding("Print", _IF_DRAWN)
    if verdict:
        yield from _confusions(verdict)


def describe_counts(trials: Sequence[Trial]) -> str:
    """How often the part was found, was pickable, and had a wrong pickable pose."""
    found, pickable, wrong = np.sum([(t.found, t.pickable, t.wrong) for t in trials], axis=0)
    return f"found in {found} of {len(trials)}, pickable in {pickable}, wrong in {wrong}"


def describe_errors(errors: Errors) -> str:
    """The median and the 95th percentile, in millimeters and degrees."""
    usual, most = map(describe_miss, errors.position, errors.angle)
    return f"typically {usual}; 95% within {most}"


def _trials(verdict: Verdict) -> Iterator[Finding]:
    trials = verdict.trials
    if verdict.not_held_out:
        text = (
            f"{describe_counts(trials)}. None could be held out, since the rest gave no model "
            f"({verdict.not_held_out}), so real errors will be larger. Add views."
        )
        yield Finding("Taught views", text, warns=True)
    elif trials:
        yield Finding("Held-out views", f"{describe_counts(trials)}.")
    if elsewhere := verdict.elsewhere:
        warns = any(trial.wrong for trial in elsewhere)
        yield Finding("In other light and on other tables", f"{describe_counts(elsewhere)}.", warns)
    wrong, missed = [t for t in trials if t.wrong], [t for t in trials if not (t.found or t.wrong)]
    for topic, some in (("Wrong pose", wrong), ("Not found", missed)):
        if some:
            named = [f"{t.view} (from {in_words(np.array(t.direction))})" for t in some]
            more = f", and {len(some) - NAMED_VIEWS} more" if named[NAMED_VIEWS:] else ""
            yield Finding(topic, f"in view {', '.join(named[:NAMED_VIEWS])}{more}.", warns=True)
    if 2 * sum(trial.pickable for trial in trials) < sum(trial.found for trial in trials):
        text = (
            "most poses were right, but not sure or exact enough to be published for picking. Move "
            "the camera closer, or raise max_position_sigma and max_relative_sigma if the "
            "gripper tolerates the error."
        )
        yield Finding("Seldom pickable", text, warns=True)


def _symmetry(model: Model) -> Finding:
    part, order = model.part, model.part.symmetry
    trials = model.verdict.trials if model.verdict else ()
    if (overlooked := overlooked_symmetry(trials, model.part)) is not None:
        text = (
            "none was given or found, but the wrong poses are only turned about z. If the part "
            f"looks the same after {_turn(overlooked)}, train again with --symmetry "
            f"{'continuous' if overlooked == CONTINUOUS else overlooked}."
        )
        return Finding("Symmetry", text, warns=True)
    if order == 1:
        return Finding("Symmetry", "none, so each turn of the part is a pose of its own.")
    source = "the views show" if model.symmetry_found else "you have said"
    text = f"{source} that it looks the same after {_turn(order)} about {axis_name(part.axis)}"
    text += f", and after half a turn about {axis_name(part.flip)}." if part.flip else "."
    if max(model.asymmetry, model.verdict.asymmetry if model.verdict else 0) < MAX_ASYMMETRY:
        return Finding("Symmetry", text)
    doubt = (
        "But the views show a difference, in its shape or its markings. Train again without "
        "--symmetry: a true one is found by itself, about any axis."
    )
    return Finding("Symmetry", f"{text} {doubt}", warns=True)


def axis_name(direction: Triple) -> str:
    """Such as 'z', or '(0.99 0 0.12)' for one that is no axis of the object frame."""
    words = numbers(np.abs(direction), AXIS_DECIMALS).split()
    return (
        "xyz"[words.index("1")]
        if words.count("0") == 2
        else f"({numbers(direction, AXIS_DECIMALS)})"
    )


def _turn(order: int) -> str:
    return "any turn" if order == CONTINUOUS else f"a turn of {360 / order:g} degrees"


def _confusions(verdict: Verdict) -> Iterator[Finding]:
    for confusion in verdict.confusions:
        yield Finding("Confusion", _confusion(confusion), warns=True)
    if not verdict.compared_with:
        yield Finding("Confusion", "there were no other models to compare with.")
    elif not verdict.confusions:
        yield Finding("Confusion", f"none with {', '.join(map(repr, verdict.compared_with))}.")


def _confusion(confusion: Confusion) -> str:
    shown, other = repr(confusion.shown), repr(confusion.taken_for)
    text = (
        f"the model of {other}, on its own, accepts {shown} in {confusion.alone} of "
        f"{confusion.views} views. With both loaded, "
    )
    if not (confusion.doubtful or confusion.mistaken):
        return f"{text}they are told apart, so always load both."
    return (
        f"{text}the class is in doubt in {confusion.doubtful} and wrong in {confusion.mistaken}. "
        "Look from where they differ; if they are the same part, remove one model."
    )
