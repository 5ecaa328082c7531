"""A localizer that follows a folder of models."""

from contextlib import suppress
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll
from statrec_ros.workflows.library import Library, model_files


class WatchedModels:
    """`localizer` serves `library`, and is None while there are no models."""

    def __init__(self, folder: Path, run_all: RunAll) -> None:
        self.folder, self._run_all = folder, run_all
        self.library, self.settings = Library({}), LocalizerSettings()
        self.localizer: Localizer | None = None
        self.problem: InputError | None = None
        self._seen: object = None

    def refresh(self, settings: LocalizerSettings, force: bool = False) -> bool:
        """Load anew if files or settings have changed, and say whether that was so.

        If the localizer refuses the settings, the one before goes on.
        """
        paths = model_files([self.folder]) if self.folder.is_dir() else []
        seen = (settings, [_version(path) for path in paths])
        if seen == self._seen and not force:
            return False
        self._seen, library = seen, Library.load(paths)
        try:
            models = library.models
            self.localizer = Localizer(models, settings, self._run_all) if models else None
        except InputError as error:
            self.problem = error
            return True
        self.library, self.settings = library, settings
        empty = InputError(
            f"There are no models in {self.folder}", "Train one, or set models_dir to their folder."
        )
        self.problem = next(iter(library.refused), None if models else empty)
        return True


def _version(path: Path) -> object:
    with suppress(OSError):  # loading it will say what is wrong
        status = path.stat()
        return path, status.st_ino, status.st_mtime_ns, status.st_size
    return path
