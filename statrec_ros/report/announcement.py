"""What a training ends with, on the command line and in the node."""

from pathlib import Path

from statrec_ros.io.models import Model
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.report.hand_eye import describe_hand_eye
from statrec_ros.report.summaries import describe_verdict, learned


def announce(model: Model, path: Path) -> list[str]:
    """The lines for a model that has just been saved."""
    lines = [f"{learned(model)} The model is in {path}."]
    if isinstance(model, ObjectModel):
        lines += [*describe_site(model), *describe_hand_eye(model.hand_eye)]
        lines += describe_verdict(model)
    return lines


def describe_site(model: ObjectModel) -> list[str]:
    """What was found in place of being given, as the flags that would give it."""
    site, part = model.site, model.part
    if site is None:
        return []
    box = f"--size {_metres(*part.size)} --center {_metres(*part.center)}"
    lines = [f"Found the box: {box}"] if site.found_box else []
    if site.found_frame:
        lines.append(f"Found the part in '{site.frame}': --object-pose {_metres(*site.place)}")
    return [*lines, f"The table is at z = {_metres(model.footing.height)} in the object frame."]


def _metres(*values: float) -> str:
    return " ".join(f"{round(value, 4) + 0.0:.4f}" for value in values)
