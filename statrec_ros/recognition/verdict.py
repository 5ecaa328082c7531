"""What held-out views say about a model."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Verdict:
    """What held-out views say about a model."""
