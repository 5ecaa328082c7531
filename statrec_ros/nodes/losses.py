"""How many of a topic's messages a subscription has not received."""

from collections.abc import Callable


class LossCounter:
    """Counts what the middleware reports as lost, and the gaps in the sequence numbers.

    Only the gaps show a message that arrived and was pushed out of a full queue. A sequence number
    does not name its publisher, so they count only while `publishers` gives the same single one.
    `before_first` is how many messages that one had sent before the first that came.
    """

    def __init__(self, publishers: Callable[[], set[bytes]]) -> None:
        self._publishers, self._known = publishers, set[bytes]()
        self._reported = self._gaps = self.before_first = 0
        self._last: int | None = None

    @property
    def lost(self) -> int:
        """How many messages were lost at least. Both counts may hold the same message."""
        return max(self._reported, self._gaps)

    def report(self, count: int) -> None:
        """Add messages that the middleware knows to be lost."""
        self._reported += count

    def receive(self, sequence_number: int) -> None:
        """Record a message that has come."""
        missing = sequence_number - 1 - (self._last or 0)
        if missing or self._last is None:
            self.refresh()
        if missing > 0 and len(self._known) == 1:
            if self._last is None:
                self.before_first = sequence_number - 1
            else:
                self._gaps += missing
        self._last = sequence_number if len(self._known) < 2 else None

    def refresh(self) -> None:
        """Begin a new sequence if other publishers have come. A queue outlasts its publisher."""
        if (present := self._publishers()) and present != self._known:
            self._known, self._last = present, None if self._known else self._last
