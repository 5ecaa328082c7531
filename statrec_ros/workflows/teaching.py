"""From views to a model file."""

from collections.abc import Sequence
from pathlib import Path

from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.io.files import require_writable
from statrec_ros.io.models import save_model
from statrec_ros.recognition.training import train
from statrec_ros.tasks import Progress


def train_and_save(views: Sequence[View], part: Part, path: Path, progress: Progress) -> None:
    """Whatever is at `path` stays as it is unless training ends well."""
    require_writable(path)
    model = train(views, part, progress)
    progress(1.0, "saving")
    save_model(model, path)
