"""Model files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from statrec_ros.io import archives
from statrec_ros.io.files import safe_name, write_atomically
from statrec_ros.recognition.model import ObjectModel

SUFFIX = ".statrec"


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model, where it came from, and the start of that file's SHA-256."""

    model: ObjectModel
    path: Path
    digest: str


def model_path(folder: Path, name: str) -> Path:
    """Where a folder of models keeps that class."""
    return folder / f"{safe_name(name)}{SUFFIX}"


def save_model(model: ObjectModel, path: Path) -> None:
    """Write the model atomically. One that was there stays, with `.previous` added to its name."""
    content = archives.pack(model)
    if path.is_file():
        write_atomically(path.with_name(f"{path.name}.previous"), archives.read(path))
    write_atomically(path, content)


def load_model(path: Path) -> ModelFile:
    """Read a file that `save_model` wrote."""
    content = archives.read(path)
    model = archives.unpack(content, path, ObjectModel)
    return ModelFile(model, path, hashlib.sha256(content).hexdigest()[:12])
