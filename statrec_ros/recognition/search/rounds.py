"""Searching a crowded frame in rounds, since each stage keeps only its best few proposals."""

from collections.abc import Callable, Sequence

from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.decision.identification import identify
from statrec_ros.recognition.instances import MAX_INSTANCES

CROWD = 8  # parts; from this many on, their proposals may have displaced all of another's

Round = Callable[[Sequence[Hypothesis]], list[Hypothesis]]
"""Searches what the given parts leave unexplained."""


def search_in_rounds(search: Round, crowd: int = CROWD) -> list[Hypothesis]:
    """Search once, and in a `crowd` again until no new part shows or there are `MAX_INSTANCES`."""
    hypotheses, found = search([]), 0
    while len(hypotheses) >= crowd:
        instances = identify(hypotheses)
        if not max(crowd, found + 1) <= len(instances) < MAX_INSTANCES:
            break
        found = len(instances)
        hypotheses += search([instance.best for instance in instances])
    return hypotheses
