"""A model's verdict in plain words, topic by topic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from statrec_ros.geometry.part import CONTINUOUS
from statrec_ros.model import Model
from statrec_ros.model.verdict import Confusion, Trial, Verdict
from statrec_ros.report.blind_spots import BlindSpots, in_words
from statrec_ros.report.numbers import describe_miss
from statrec_ros.training.evaluation import Errors, errors_of
from statrec_ros.training.validation import overlooked_symmetry

NAMED_VIEWS = 3  # at most, in a sentence; the page shows all
_CONDITIONS = "That is at the reported frame, in the taught light, without the robot's own error."
_IF_WRONG = (
    "look at the wrong poses with 'statrec inspect MODEL --out report.html'. If the drawn edges "
    "fit, the part had moved or it looks the same after a turn: teach it again, or give its "
    "symmetry. If they don't, add views from there."
)
_IF_MISSED = (
    "add views, move the camera closer, and light the part evenly on a plain, contrasting table."
)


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
    return BlindSpots(model.octaves[0].directions, model.part.symmetry)


def findings(model: Model) -> Iterator[Finding]:
    """All that there is to say. Without a verdict, that is what the model itself shows."""
    if verdict := model.verdict:
        if verdict.wrong or verdict.finds_few:
            yield Finding("What to do", _IF_WRONG if verdict.wrong else _IF_MISSED, warns=True)
        yield from _trials(verdict)
        if errors := errors_of(verdict.trials, model.part.object_from_reported):
            yield Finding("Expected error", f"{describe_errors(errors)}. {_CONDITIONS}")
    spots = blind_spots(model)
    yield Finding("Blind directions", spots.describe(), warns=bool(len(spots.gaps)))
    yield _symmetry(model)
    if verdict:
        yield from _confusions(verdict)


def describe_counts(trials: Sequence[Trial]) -> str:
    """How often the part was found, was pickable, and had a wrong pickable pose."""
    found, pickable, wrong = np.sum([(t.found, t.pickable, t.wrong) for t in trials], axis=0)
    return f"found in {found} of {len(trials)}, pickable in {pickable}, wrong in {wrong}"


def describe_errors(errors: Errors) -> str:
    """The median and the 95th percentile, in millimetres and degrees."""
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
    wrong, missed = [t for t in trials if t.wrong], [t for t in trials if not (t.found or t.wrong)]
    for topic, some in (("Wrong pose", wrong), ("Not found", missed)):
        if some:
            named = [f"{t.view} (from {in_words(np.array(t.direction))})" for t in some]
            more = f", and {len(some) - NAMED_VIEWS} more" if named[NAMED_VIEWS:] else ""
            yield Finding(topic, f"in view {', '.join(named[:NAMED_VIEWS])}{more}.", warns=True)
    if 2 * sum(trial.pickable for trial in trials) < sum(trial.found for trial in trials):
        text = (
            "most poses were right, but not sure or exact enough to be published for picking. Move "
            "the camera closer, or raise max_position_sigma if the gripper tolerates the error."
        )
        yield Finding("Seldom pickable", text, warns=True)


def _symmetry(model: Model) -> Finding:
    order, trials = model.part.symmetry, model.verdict.trials if model.verdict else ()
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
    text = f"{source} that it looks the same after {_turn(order)} about z."
    if not (model.verdict and model.verdict.asymmetry):
        return Finding("Symmetry", text)
    doubt = (
        "But its edges don't, about the box's centre. Unless the difference is nothing to the "
        "gripper, train again without that symmetry: a true one is found by itself."
    )
    return Finding("Symmetry", f"{text} {doubt}", warns=True)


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
