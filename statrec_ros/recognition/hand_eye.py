"""What the taught views say about the hand-eye transform."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class HandEye:
    """What the taught views say about the hand-eye transform."""
