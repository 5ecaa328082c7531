"""The models that a localizer serves."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.geometry.part import Part
from statrec_ros.io.models import SUFFIX, ModelFile, read_model_file
from statrec_ros.localization.localizer import MAX_CLASSES
from statrec_ros.model import Model


def model_files(sources: Iterable[Path]) -> list[Path]:
    """The files that are named, and the model files in the folders that are."""
    found = (sorted(s.glob(f"*{SUFFIX}")) if s.is_dir() else [s] for s in sources)
    return list(dict.fromkeys(file for files in found for file in files))


def failure_of(file: ModelFile, consequence: str) -> InputError:
    """That the file's model has failed its verdict, and what follows from that."""
    return InputError(
        f"The model in {file.path} failed its verdict: {file.model.faults}. {consequence}",
        "See why with 'statrec inspect', then add views or teach the part again.",
    )


@dataclass(frozen=True)
class Library:
    """Models by class name, and why other files were refused."""

    files: dict[str, ModelFile]
    refused: tuple[InputError, ...] = ()

    @classmethod
    def load(
        cls,
        paths: list[Path],
        classes: Collection[str] = (),
        stand_in: Callable[[Path], ModelFile | None] | None = None,
    ) -> "Library":
        """Read model files, and keep those of `classes`, or else all.

        A file that is refused does not keep the others from serving. With `stand_in`, a model that
        has failed its verdict is refused too, and what that gives for its path serves instead.
        """
        if len(paths) > MAX_CLASSES:
            error = InputError(f"There are {len(paths)} models", f"Load up to {MAX_CLASSES}.")
            return cls({}, (error,))
        files: dict[str, ModelFile] = {}
        refused, wanted = [], set(filter(None, classes))
        for path in paths:
            try:
                file = read_model_file(path)
                if stand_in and file.model.faults:
                    good = stand_in(path)
                    if not wanted or file.model.name in wanted:
                        refused.append(failure_of(file, _serving_instead(good)))
                    if not good:
                        continue
                    file = good
                name = file.model.name
                if (first := files.setdefault(name, file)) is not file:
                    raise InputError(f"{first.path} and {path} are both '{name}'", "Remove one.")
            except InputError as error:
                refused.append(error.without_traceback())
            except Exception as error:
                remedy = "Copy the file again, or train the part again."
                refused.append(InputError(f"Cannot load {path}: {error!r}", remedy))
        if wanted:
            if missing := ", ".join(sorted(wanted - files.keys())):
                remedy = "Train it, or correct the parameter 'classes'."
                refused.append(InputError(f"There is no model of {missing}", remedy))
            files = {name: file for name, file in files.items() if name in wanted}
        return cls(files, tuple(refused))

    @classmethod
    def named(cls, sources: list[Path]) -> "Library":
        """The files and folders that a command was given. Each file has to be usable."""
        library = cls.load(model_files(sources))
        if library.refused:
            raise library.refused[0]
        if not library.files:
            raise InputError(
                f"There are no {SUFFIX} files in {', '.join(map(str, sources))}",
                "Make one with 'statrec train'.",
            )
        return library

    @property
    def models(self) -> list[Model]:
        """The models, in the order of their files."""
        return [file.model for file in self.files.values()]

    @property
    def warnings(self) -> list[InputError]:
        """Of the models that are used although they have failed their verdict."""
        failed = (file for file in self.files.values() if file.model.faults)
        return [failure_of(file, "It is used here, but no node will serve it") for file in failed]

    @property
    def parts(self) -> dict[str, Part]:
        """The box of each class that has metric poses."""
        return {model.part.name: model.part for model in self.models if model.is_metric}

    @property
    def metric(self) -> bool:
        """Whether any model needs a calibrated camera."""
        return bool(self.parts)


def _serving_instead(good: ModelFile | None) -> str:
    if good:
        return f"The last good one, with the hash {good.digest}, is served instead"
    return "There is no earlier good one, so the part is not searched for"
