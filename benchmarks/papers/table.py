"""The table of results."""

from collections.abc import Iterable
from dataclasses import dataclass

HEADER = "| Experiment | Paper | Target | Measured | Met |\n|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    """One figure. `met` is None where there is no target."""

    experiment: str
    measured: str
    paper: str = "-"
    target: str = "-"
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {None: "-", True: "yes", False: "NO"}[self.met]
        return f"| {self.experiment} | {self.paper} | {self.target} | {self.measured} | {verdict} |"


Rows = Iterable[Row]
