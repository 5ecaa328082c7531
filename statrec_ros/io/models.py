"""Model files."""

import hashlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.io import archives
from statrec_ros.io.files import has_content, safe_name
from statrec_ros.io.image_sizes import check_header
from statrec_ros.io.outputs import CHOOSE_ANOTHER, NO_INPUTS, Inputs, OutputKind
from statrec_ros.recognition.images.model import ImageModel
from statrec_ros.recognition.model import ObjectModel

SUFFIX = ".statrec"

Model = ObjectModel | ImageModel


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model, where it came from, and the start of that file's SHA-256."""

    model: Model
    path: Path
    digest: str


def name_of(model: Model) -> str:
    """The model's class."""
    return model.name if isinstance(model, ImageModel) else model.part.name


def faults_of(model: Model) -> str:
    """Why the model failed its verdict. Empty if it passed, or has none."""
    return model.verdict.faults if isinstance(model, ObjectModel) and model.verdict else ""


def model_path(folder: Path, name: str) -> Path:
    """Where a folder of models keeps that class."""
    return folder / f"{safe_name(name)}{SUFFIX}"


def require_model_path(path: Path, name: str, inputs: Inputs = NO_INPUTS) -> None:
    """Refuse a path at which saving this class would destroy anything but its earlier models."""
    if has_content(path) and not inputs.find(path):
        try:
            other = name_of(load_model(path).model)
        except InputError as error:
            previous = archives.previous_of(path)
            restore = f"copy {previous} over it, or " if load_good_model(previous) else ""
            raise InputError(
                f"{path} would be overwritten. It is no model, or an unreadable one whose "
                f"reported frame cannot be kept. {error.cause}",
                f"Choose another path, or {restore}move it away and set any origin again.",
            ) from error
        if other != name:
            cause = f"{path} would be overwritten, and it is the model of '{other}', not '{name}'"
            raise InputError(cause, CHOOSE_ANOTHER)
    kind = OutputKind(f"a model of '{name}'", lambda file: name_of(load_model(file).model) == name)
    archives.require_savable(path, kind, inputs)


def save_model(model: Model, path: Path) -> None:
    """Write it atomically, and keep the one before, unless it would displace the last good one."""
    displaces = not load_good_model(path) and load_good_model(archives.previous_of(path))
    archives.save(model, path, keep=not displaces)


def load_model(path: Path) -> ModelFile:
    """Read a file that `save_model` wrote."""
    content = archives.read(path)
    model = archives.unpack(content, path, ObjectModel, ImageModel)
    for example in (
        model.verdict.examples if isinstance(model, ObjectModel) and model.verdict else ()
    ):
        check_header(BytesIO(example.jpeg.astype("u1").tobytes()), f"A picture in {path}")
    return ModelFile(model, path, hashlib.sha256(content).hexdigest()[:12])


def load_good_model(path: Path) -> ModelFile | None:
    """The file, if it can be read and its model has not failed."""
    try:
        file = load_model(path)
    except InputError:
        return None
    return None if faults_of(file.model) else file
