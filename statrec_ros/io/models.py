"""Model files: saving, loading, replacing one by training, and following a folder of them."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

from statrec_ros.appearance.observation import StaticBackground
from statrec_ros.errors import InputError
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.region import Region
from statrec_ros.io import archives
from statrec_ros.io.archives import load_background, previous_of
from statrec_ros.io.files import (
    CHOOSE_ANOTHER,
    NO_INPUTS,
    Inputs,
    OutputKind,
    has_content,
    safe_name,
)
from statrec_ros.io.messages import check_header
from statrec_ros.io.picking_files import grasps_beside, grasps_path, read_region
from statrec_ros.localization.localizer import MAX_CLASSES, Localizer
from statrec_ros.localization.picker import FailedPicks
from statrec_ros.localization.setup_monitor import SetupGuard
from statrec_ros.model import Model
from statrec_ros.picking.grasps import Grasp
from statrec_ros.settings import LocalizerSettings, ServingSettings
from statrec_ros.tasks import Notify, Progress, RunAll
from statrec_ros.training.drawing import Drawing
from statrec_ros.training.near_symmetry import with_self_alignments
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import ImageSet, TrainingSet

SUFFIX = ".statrec"


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model, where it came from, and the start of that file's SHA-256."""

    model: Model
    path: Path
    digest: str
    grasps: tuple[Grasp, ...] = ()  # in a library, those of the file beside it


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
    model = with_self_alignments(archives.unpack(content, path, Model))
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
                if not wanted or name in wanted:
                    file = replace(file, grasps=tuple(grasps_beside(path, file.model.part)))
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
    def grasps(self) -> dict[str, tuple[Grasp, ...]]:
        """The grasps of each class that has any."""
        return {name: file.grasps for name, file in self.files.items() if file.grasps}

    @property
    def metric(self) -> bool:
        """Whether any model needs a calibrated camera."""
        return bool(self.parts)


def _serving_instead(good: ModelFile | None) -> str:
    if good:
        return f"The last good one, with the hash {good.digest}, is served instead"
    return "There is no earlier good one, so the part is not searched for"


def train_and_save(
    data: TrainingSet | ImageSet | Drawing, path: Path, progress: Progress, notify: Notify
) -> Model:
    """Train the model that replaces whatever is at `path`, among the models beside it.

    What is at `path` stays unless training ends well.
    """
    require_model_path(path, data.name)
    beside = [file for file in model_files([path.parent]) if file != path]
    others = [] if isinstance(data, ImageSet) else Library.load(beside).models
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


class WatchedModels:
    """`localizer` serves `library`, and is None while there are no models.

    A model that has failed its verdict is never served. `problems` are all that the last load met.
    `failure` is set if that load gave nothing to serve, until a later one does.
    """

    def __init__(self, folder: Path, run_all: RunAll) -> None:
        self.folder, self._run_all = folder, run_all
        self.library, self.settings = Library({}), LocalizerSettings()
        self.background: StaticBackground | None = None
        self.region: Region | None = None
        self.localizer: Localizer | None = None
        self.failed_picks = FailedPicks()
        self.problems: list[InputError] = []
        self.failure: InputError | None = None
        self._seen: object = None
        self._guard = SetupGuard()

    def refresh(
        self, settings: LocalizerSettings, serving: ServingSettings, force: bool = False
    ) -> bool:
        """Load anew if files or settings have changed, and say whether that was so.

        If the localizer refuses the settings, or the region is unfit, the one before goes on.
        """
        paths = model_files([self.folder]) if os.path.isdir(self.folder) else []
        scene = Path(os.path.expanduser(serving.background)) if serving.background else None
        box = Path(os.path.expanduser(serving.region)) if serving.region else None
        watched = (*paths, *map(grasps_path, paths), scene, box)
        seen = (settings, serving.classes, [_version(path) for path in watched if path])
        if seen == self._seen and not force:
            return False
        self._seen, background = seen, None
        library = Library.load(paths, serving.classes, self._last_good)
        problems, models = list(library.refused), library.models
        if not models:
            cause = f"There are no models {'to serve ' if paths else ''}in {self.folder}"
            problems.append(InputError(cause, "Train one, or set models_dir to their folder."))
        try:
            background = load_background(scene) if scene else None
        except InputError as error:
            problems.append(error.without_traceback())
        try:
            region, localizer = read_region(box) if box else None, None
            if models:
                localizer = Localizer(
                    models,
                    settings,
                    self._run_all,
                    background,
                    guard=self._guard,
                    grasps=library.grasps,
                    failures=self.failed_picks,
                )
            self.localizer, self.region = localizer, region
            self.library, self.settings, self.background = library, settings, background
            self.problems, self.failure = problems, None if models else problems[0]
        except InputError as error:
            self.fail(error.without_traceback(), *problems)
        return True

    def fail(self, failure: InputError, *problems: InputError) -> None:
        """Record that a load has failed as a whole. What was served before still is."""
        self.problems, self.failure = [failure, *problems], failure

    def _last_good(self, path: Path) -> ModelFile | None:
        """The model that is being served for this file, or else the one that it has replaced."""
        served = (file for file in self.library.files.values() if file.path == path)
        good = next(served, None) or load_good_model(previous_of(path))
        return replace(good, path=path) if good else None


def _version(path: Path) -> object:
    with suppress(OSError):  # loading it will say what is wrong
        status = path.stat()
        return path, status.st_ino, status.st_mtime_ns, status.st_size
    return path
