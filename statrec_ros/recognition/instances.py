"""The ids of instances, and how many instances a frame is searched for."""

from collections.abc import Iterator
from itertools import count

MAX_INSTANCES = 1000  # a search stops once it has found this many

Ids = Iterator[int]
"""A source of instance ids. Localizers that share one never give two parts the same id."""

PROCESS_IDS: Ids = count()
"""The default source. It outlives any localizer, so a reload repeats no id."""
