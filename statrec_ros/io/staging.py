"""A run's outputs, kept in drafts so that the earlier ones stay whole until it has ended well."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from statrec_ros.errors import InputError
from statrec_ros.io.files import Draft, has_content, is_stream, writing
from statrec_ros.io.outputs import Inputs, OutputKind, require_replaceable


class StagedOutput:
    """One output of a run, in one draft or many. `has_earlier` if it replaces earlier results."""

    def __init__(self, has_earlier: bool) -> None:
        self.has_earlier = has_earlier
        self.drafts: list[Draft] = []

    def finish(self) -> None:
        """Bring the drafts onto the disk, whole. This is the last step that a full disk fails."""
        for draft in self.drafts:
            draft.sync()

    def discard(self) -> None:
        """Delete the drafts that have not been committed."""
        while self.drafts:
            self.drafts.pop().discard()


class StagedText(StagedOutput):
    """A text file. A pipe gets the text as it comes, since it has no earlier content to keep."""

    def __init__(self, path: Path, kind: OutputKind, inputs: Inputs) -> None:
        require_replaceable(path, kind, inputs)
        super().__init__(has_content(path))
        self._path = path
        self._file: TextIO | None = None

    def write(self, texts: Iterable[str]) -> None:
        """Append to the file."""
        try:
            with writing(self._path):
                self._opened().writelines(texts)
        except InputError:
            self.discard()  # its last line is cut off
            raise

    def finish(self) -> None:
        with writing(self._path):
            self._opened().close()
        super().finish()

    def discard(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
        super().discard()

    def _opened(self) -> TextIO:
        if not self._file:
            self.drafts = [] if is_stream(self._path) else [Draft(self._path)]
            self._file = (self.drafts[0].path if self.drafts else self._path).open("w")
        return self._file


def commit(outputs: Sequence[StagedOutput]) -> None:
    """Put the outputs in place. If one of them cannot be finished, none is."""
    for output in outputs:
        output.finish()
    for output in outputs:
        for draft in output.drafts:
            draft.commit()


def salvage(outputs: Sequence[StagedOutput]) -> None:
    """Keep what a failed run has written, wherever that replaces no earlier results."""
    for output in outputs:
        if not output.has_earlier:
            with suppress(InputError):  # the run's own failure is the one to report
                commit([output])
