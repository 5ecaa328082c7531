"""What a training ends with, on the command line and in the node."""

from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.io.files import write_atomically
from statrec_ros.io.models import read_model_file
from statrec_ros.io.outputs import require_replaceable
from statrec_ros.model import Model
from statrec_ros.report.hand_eye import describe_hand_eye
from statrec_ros.report.model_report import model_page
from statrec_ros.report.numbers import numbers
from statrec_ros.report.page import PAGE
from statrec_ros.report.summaries import describe_site, describe_verdict, learned


def announce(model: Model, path: Path) -> list[str]:
    """The lines for a model that has just been saved. A box that was found is shown on a page."""
    lines = [f"{learned(model)} The model is in {path}."]
    page = path.with_name(f"{path.name}.html")
    if model.found_placement:
        lines += describe_site(model)
        lines.append(_write_page(path, page) or f"See that the box fits the part in {page}")
    elif PAGE.matches(page) and (failure := _write_page(path, page)):  # it shows the earlier model
        lines.append(failure)
    if any(origin := model.part.origin):
        lines.append(f"The reported frame stays the earlier model's, here at {numbers(origin)}.")
    if model.is_posed:
        lines += [*describe_hand_eye(model.hand_eye), *describe_verdict(model)]
    return lines


def _write_page(path: Path, page: Path) -> str:
    """Write the page of the model at `path`, or return why not. The model is saved either way."""
    try:
        require_replaceable(page, PAGE)
        write_atomically(page, model_page(read_model_file(path)))
    except InputError as error:
        return f"The model's page was not written. {error.cause}. Use 'statrec inspect --out'."
    return ""
