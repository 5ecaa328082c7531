"""What a training ends with, on the command line and in the node."""

from pathlib import Path

from statrec_ros.io.files import write_atomically
from statrec_ros.io.models import Model, load_model
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.report.hand_eye import describe_hand_eye
from statrec_ros.report.model_report import model_page
from statrec_ros.report.numbers import numbers
from statrec_ros.report.summaries import describe_site, describe_verdict, learned


def announce(model: Model, path: Path) -> list[str]:
    """The lines for a model that has just been saved. A box that was found is shown on a page."""
    lines = [f"{learned(model)} The model is in {path}."]
    if not isinstance(model, ObjectModel):
        return lines
    page = path.with_name(f"{path.name}.html")
    if model.site or page.is_file():  # which would go on showing the earlier model
        write_atomically(page, model_page(load_model(path)))
    if model.site:
        lines += [*describe_site(model), f"See that the box fits the part in {page}"]
    if any(origin := model.part.origin):
        lines.append(f"The reported frame stays the earlier model's, here at {numbers(origin)}.")
    return [*lines, *describe_hand_eye(model.hand_eye), *describe_verdict(model)]
