"""An evaluation in words, and as JSON."""

import json
import math
from collections.abc import Iterator

from statrec_ros.geometry.part import Part
from statrec_ros.io.outputs import OutputKind, has_json_keys, head_of
from statrec_ros.model.verdict import Trial
from statrec_ros.report.findings import describe_counts, describe_errors
from statrec_ros.report.numbers import describe_miss
from statrec_ros.training.evaluation import Errors, errors_at, errors_of, severity
from statrec_ros.workflows.evaluation import Evaluation

WORST_VIEWS = 5  # that are printed; the JSON has all
LEAST_COVERED = 0.8  # of the errors in their 95% region; chance hardly gives less
TIMID = 0.6  # median chi squared at which standard deviations are twice the errors'
SPREAD = (
    "There is no true pose of the model's frame here, so each view is compared with the pose that "
    "most views agree on. An error that all views share does not show."
)
SCORES = OutputKind(
    "the figures of an evaluation",
    lambda path: has_json_keys(head_of(path), "label", "truth", "instances", "mistaken", "views"),
)


def describe_evaluation(evaluation: Evaluation, part: Part) -> Iterator[str]:
    """The lines that `statrec evaluate` prints."""
    if evaluation.spread:
        yield SPREAD
    yield f"'{part.name}': {describe_counts(evaluation.trials)}."
    for names, what in (
        (evaluation.elsewhere, "Pickable poses where no such part is known to be"),
        (evaluation.mistaken, "Pickable as another class"),
    ):
        if names:
            yield f"{what}: {len(names)}, such as in {', '.join(names[:WORST_VIEWS])}."
    if errors := errors_of(evaluation.trials, part.object_from_reported):
        kind = "Spread" if evaluation.spread else "Error"
        yield f"{kind} at the reported frame: {describe_errors(errors)}."
        yield f"Covariance: {_honesty(errors)}"
    yield "Worst views:"
    worst = sorted(evaluation.trials, key=lambda trial: severity(trial, part), reverse=True)
    for trial in worst[:WORST_VIEWS]:
        yield f"  {trial.view}: {describe_trial(trial, part)}"


def describe_trial(trial: Trial, part: Part) -> str:
    """Such as 'pickable, off by 0.21 mm and 0.10 degrees'."""
    if trial.outcome is None:
        return "not found"
    kind = "WRONG" if trial.wrong else "pickable" if trial.pickable else "not pickable"
    miss = describe_miss(*errors_at(part.object_from_reported, trial.outcome.miss))
    return f"{kind}, off by {miss}"


def _honesty(errors: Errors) -> str:
    positions, angles = errors.covered
    if min(errors.covered) < LEAST_COVERED:
        opinion = "too confident, unless the given poses are themselves that far off"
    else:
        opinion = "cautious" if max(errors.chi2) < TIMID else "honest"
    return (
        f"{opinion}. {positions:.0%} of the positions and {angles:.0%} of the orientations lie "
        "where it expects 95%."
    )


def evaluation_json(evaluation: Evaluation, part: Part) -> bytes:
    """The figures, and a row for each view."""
    trials, origin = evaluation.trials, part.object_from_reported
    errors = errors_of(trials, origin)
    figures = {
        "label": part.name,
        "truth": "spread" if evaluation.spread else "given",
        "instances": len(trials),
        **{key: sum(getattr(t, key) for t in trials) for key in ("found", "pickable", "wrong")},
        "elsewhere": evaluation.elsewhere,
        "mistaken": evaluation.mistaken,
        "median": errors and _in_units(errors.position[0], errors.angle[0]),
        "p95": errors and _in_units(errors.position[1], errors.angle[1]),
        "covered": errors and _by_kind(errors.covered),
        "chi2": errors and _by_kind(errors.chi2),
        "views": [
            {"view": t.view, "found": t.found, "pickable": t.pickable, "wrong": t.wrong}
            | {"error": t.outcome and _in_units(*errors_at(origin, t.outcome.miss))}
            for t in trials
        ],
    }
    return f"{json.dumps(figures, indent=1)}\n".encode()


def _in_units(length: float, angle: float) -> dict[str, float]:
    return {"mm": 1000 * length, "degrees": math.degrees(angle)}


def _by_kind(pair: tuple[float, float]) -> dict[str, float]:
    return {"position": pair[0], "orientation": pair[1]}
