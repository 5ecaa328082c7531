"""A localizer that follows a folder of models and a background file."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from statrec_ros.appearance.observation import StaticBackground
from statrec_ros.errors import InputError
from statrec_ros.io.archives import previous_of
from statrec_ros.io.backgrounds import load_background
from statrec_ros.io.models import ModelFile, load_good_model
from statrec_ros.localization.depth_search import taught_without_depth
from statrec_ros.localization.localizer import Localizer
from statrec_ros.localization.setup_monitor import SetupGuard
from statrec_ros.settings import LocalizerSettings, ServingSettings
from statrec_ros.tasks import RunAll
from statrec_ros.workflows.library import Library, model_files


class WatchedModels:
    """`localizer` serves `library`, and is None while there are no models.

    A model that has failed its verdict is never served. `problems` are all that the last load met.
    `failure` is set if that load gave nothing to serve, until a later one does.
    """

    def __init__(self, folder: Path, run_all: RunAll) -> None:
        self.folder, self._run_all = folder, run_all
        self.library, self.settings = Library({}), LocalizerSettings()
        self.background: StaticBackground | None = None
        self.localizer: Localizer | None = None
        self.problems: list[InputError] = []
        self.failure: InputError | None = None
        self._seen: object = None
        self._guard = SetupGuard()

    @property
    def advice(self) -> InputError | None:
        """Why some of the served classes are not searched for, if so."""
        return taught_without_depth(self.library.models) if self.settings.depth == "only" else None

    def refresh(
        self, settings: LocalizerSettings, serving: ServingSettings, force: bool = False
    ) -> bool:
        """Load anew if files or settings have changed, and say whether that was so.

        If the localizer refuses the settings, the one before goes on.
        """
        paths = model_files([self.folder]) if os.path.isdir(self.folder) else []
        scene = Path(os.path.expanduser(serving.background)) if serving.background else None
        seen = (settings, serving.classes, [_version(path) for path in (*paths, scene) if path])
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
            self.localizer = (
                Localizer(models, settings, self._run_all, background, guard=self._guard)
                if models
                else None
            )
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
