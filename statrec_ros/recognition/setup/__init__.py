"""Faults of the set-up that only motion reveals: resting parts then jump with the arm."""
