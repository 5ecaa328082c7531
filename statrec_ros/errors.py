"""The errors that users see."""


class InputError(Exception):
    """Input that cannot be used. The CLI and nodes show it as a message, without a traceback."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause.rstrip('.')}. {remedy}")
        self.cause = cause
        self.remedy = remedy

    def without_traceback(self) -> "InputError":
        """Return a copy to keep: a traceback would hold images and models alive, in a cycle."""
        return InputError(self.cause, self.remedy)


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that calls it."""
