"""Messages and progress bars, on standard error. Bars show only on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

from statrec_ros.tasks import Progress

T = TypeVar("T")


def say(text: str) -> None:
    """Print a line without breaking a bar."""
    tqdm.write(text, file=sys.stderr)


def counting(images: Iterable[T], total: int) -> Iterator[T]:
    """The images, with a bar that counts them."""
    return iter(tqdm(images, total=total, unit=" images", disable=None, leave=False))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A `Progress` that shows a bar."""
    layout = "{desc:24.24} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1.0, bar_format=layout, disable=None, leave=False) as bar:

        def show(fraction: float, step: str) -> None:
            bar.set_description_str(step, refresh=False)
            bar.update(fraction - bar.n)

        yield show
