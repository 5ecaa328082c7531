"""The models that a localizer serves."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.geometry.part import Part
from statrec_ros.io.models import SUFFIX, Model, ModelFile, load_model, name_of
from statrec_ros.recognition.known import MOST_CLASSES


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
    def load(cls, paths: list[Path], classes: Collection[str] = ()) -> "Library":
        """Read model files, and keep those of `classes`, or else all.

        A file that is refused does not keep the others from serving.
        """
        if len(paths) > MOST_CLASSES:
            error = InputError(f"There are {len(paths)} models", f"Load up to {MOST_CLASSES}.")
            return cls({}, (error,))
        files: dict[str, ModelFile] = {}
        refused = []
        for path in paths:
            try:
                file = load_model(path)
                name = name_of(file.model)
                if (first := files.setdefault(name, file)) is not file:
                    raise InputError(f"{first.path} and {path} are both '{name}'", "Remove one.")
            except InputError as error:
                refused.append(error.bare())
        if wanted := set(filter(None, classes)):
            if missing := ", ".join(sorted(wanted - files.keys())):
                remedy = "Train it, or correct the parameter 'classes'."
                refused.append(InputError(f"There is no model of {missing}", remedy))
            files = {name: file for name, file in files.items() if name in wanted}
        return cls(files, tuple(refused))

    @property
    def models(self) -> list[Model]:
        """The models, in the order of their files."""
        return [file.model for file in self.files.values()]

    @property
    def parts(self) -> dict[str, Part]:
        """The box of each class that has metric poses."""
        return {model.part.name: model.part for model in self.models if model.part}

    @property
    def metric(self) -> bool:
        """Whether any model needs a calibrated camera."""
        return bool(self.parts)
