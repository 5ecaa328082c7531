"""A frame's result in words."""

from statrec_ros.localization.detection import Reason, Result

_MOVING = "as it is while the arm moves, or from far away."
EXPLANATIONS = {
    Reason.LOW_SCORE: "It must reach min_score.",
    Reason.UNCERTAIN_POSITION: f"Its position is less exact than max_position_sigma, {_MOVING}",
    Reason.UNCERTAIN_ANGLE: f"Its orientation is less exact than max_angle_sigma, {_MOVING}",
    Reason.NO_PLANE: "It has no metric pose without plane_frame.",
}


def describe_result(result: Result) -> str:
    """How many parts can be picked, or else what came nearest."""
    if pickable := sum(found.pickable for found in result.detections):
        return f"{pickable} of {len(result.detections)} detections are pickable."
    if result.fault:
        return str(result.fault)
    if result.detections:
        best = result.detections[0]
        assert best.reason
        return (
            f"Nothing is pickable. The best is '{best.label}', with a score of {best.score:.3f}. "
            f"{EXPLANATIONS.get(best.reason, '')}"
        ).strip()
    if result.best_rejected:
        label, score = result.best_rejected
        return f"No part is in sight. The best rejected is '{label}', with a score of {score:.3g}."
    return "No part is in sight. Nothing resembles one, so the best rejected score is 0."
