"""From a training set to a model's file, as the command and the node both do it."""

from pathlib import Path

from statrec_ros.io.archives import previous_of
from statrec_ros.io.files import has_content
from statrec_ros.io.models import load_good_model, load_model, require_model_path, save_model
from statrec_ros.model import Model
from statrec_ros.tasks import Notify, Progress
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import ImageSet, TrainingSet
from statrec_ros.workflows.library import Library, model_files


def train_and_save(
    data: TrainingSet | ImageSet, path: Path, progress: Progress, notify: Notify
) -> Model:
    """Train the model that replaces whatever is at `path`, among the models beside it.

    What is at `path` stays unless training ends well.
    """
    require_model_path(path, data.name)
    beside = [file for file in model_files([path.parent]) if file != path]
    others = Library.load(beside).models if isinstance(data, TrainingSet) else []
    earlier = _earlier_model(path, data.name)
    model = train(data, earlier=earlier, others=others, progress=progress, notify=notify)
    progress(1.0, "saving")
    save_model(model, path)
    return model


def _earlier_model(path: Path, name: str) -> Model | None:
    """The model whose reported frame a new one at `path` has to keep.

    That is the previous one if the file is empty, or has failed and was given no origin.
    """
    if not path.is_file():
        return None
    model = load_model(path) if has_content(path) else None
    if model and (model.has_moved_origin or not model.faults):
        return model
    previous = load_good_model(previous_of(path))
    return previous.model if previous and previous.model.name == name else model
