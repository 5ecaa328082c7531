"""The models that a localizer serves."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.geometry.part import Part
from statrec_ros.io.models import SUFFIX, ModelFile, load_model
from statrec_ros.recognition.model import ObjectModel

MAX_CLASSES = 100


def model_files(sources: Iterable[Path]) -> list[Path]:
    """The files that are named, and the model files in the folders that are."""
    found = (sorted(s.glob(f"*{SUFFIX}")) if s.is_dir() else [s] for s in sources)
    return list(dict.fromkeys(file for files in found for file in files))


@dataclass(frozen=True)
class Library:
    """Models by class name, and why other files were refused."""

    files: dict[str, ModelFile]
    refused: tuple[InputError, ...] = ()

    @classmethod
    def load(cls, paths: list[Path]) -> "Library":
        """Read model files. One that is refused does not keep the others from serving."""
        if len(paths) > MAX_CLASSES:
            error = InputError(f"There are {len(paths)} models", f"Load up to {MAX_CLASSES}.")
            return cls({}, (error,))
        files: dict[str, ModelFile] = {}
        refused = []
        for path in paths:
            try:
                file = load_model(path)
                name = file.model.part.name
                if (first := files.setdefault(name, file)) is not file:
                    raise InputError(f"{first.path} and {path} are both '{name}'", "Remove one.")
            except InputError as error:
                refused.append(error)
        return cls(files, tuple(refused))

    @property
    def models(self) -> list[ObjectModel]:
        """The models, in the order of their files."""
        return [file.model for file in self.files.values()]

    @property
    def parts(self) -> dict[str, Part]:
        """Each class's box."""
        return {name: file.model.part for name, file in self.files.items()}
