"""The robot's errors in the taught views' poses, and the hand-eye transform that they imply."""
