"""A frame's result in words."""

from statrec_ros.io.results import Result


def describe_result(result: Result) -> str:
    """How many parts can be picked, or else what came nearest."""
    if pickable := sum(found.pickable for found in result.found):
        return f"{pickable} of {len(result.found)} detections are pickable."
    if result.found:
        best = result.found[0]
        return (
            f"Nothing is pickable. The best is '{best.label}', with a score of {best.score:.3f}. "
            "It must reach min_score, and be exact enough, which it is not while the arm moves."
        )
    if result.best_rejected:
        label, score = result.best_rejected
        return f"No part is in sight. The best rejected is '{label}', with a score of {score:.3g}."
    return "No part is in sight. Nothing resembles one, so the best rejected score is 0."
