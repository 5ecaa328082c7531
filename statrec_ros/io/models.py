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
from statrec_ros.model import Model

SUFFIX = ".statrec"


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model, where it came from, and the start of that file's SHA-256."""

    model: Model
    path: Path
    digest: str


def model_path(folder: Path, name: str) -> Path:
    """Where a folder of models keeps that class."""
    return folder / f"{safe_name(name)}{SUFFIX}"


def require_model_path(path: Path, name: str, inputs: Inputs = NO_INPUTS) -> None:
    """Refuse a path at which saving this class would destroy anything but its earlier models."""
    if has_content(path) and not inputs.find(path):
        try:
            other = load_model(path).name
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
    kind = OutputKind(f"a model of '{name}'", lambda file: load_model(file).name == name)
    archives.require_savable(path, kind, inputs)


def save_model(model: Model, path: Path | str) -> None:
    """Write a model's file atomically, and keep the one before as `NAME.statrec.previous`.

    Raises:
        InputError: If that would destroy anything but an earlier model of the same class.
    """
    require_model_path(path := Path(path), model.name)
    displaces = not load_good_model(path) and load_good_model(archives.previous_of(path))
    archives.save(model, path, keep=not displaces)


def load_model(path: Path | str) -> Model:
    """Return the model in a file that this or any earlier release has written.

    Raises:
        InputError: If the file is missing or damaged, or holds something else.
    """
    return read_model_file(Path(path)).model


def read_model_file(path: Path) -> ModelFile:
    """Return the model in a file, with that file's hash."""
    content = archives.read(path)
    model = archives.unpack(content, path, Model)
    for example in model.verdict.examples if model.verdict else ():
        check_header(BytesIO(example.jpeg.astype("u1").tobytes()), f"A picture in {path}")
    return ModelFile(model, path, hashlib.sha256(content).hexdigest()[:12])


def load_good_model(path: Path) -> ModelFile | None:
    """The file, if it can be read and its model has not failed."""
    try:
        file = read_model_file(path)
    except InputError:
        return None
    return None if file.model.faults else file
