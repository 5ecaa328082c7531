"""Metric poses from the appearance density's search, through the shared refinement."""

from pathlib import Path

from benchmarks.data import Data, Run
from benchmarks.papers.table import Row, Rows
from statrec_ros.localization.localizer import Localizer
from statrec_ros.settings import LocalizerSettings

MIN_ADD = 95.0


def gantry(data: Path, out: Path, seed: int) -> Rows:
    """The dinosaur's other views, with `method` set to appearance."""
    sets, run = Data(data, out), Run("gantry/plain")
    localizer = Localizer(sets.models(run), LocalizerSettings(method="appearance", tracking=False))
    figures = sets.score(run, sets.search(run, localizer))["all"]
    yield Row(
        "`--method appearance` on `gantry/plain`",
        f"add {figures['add']}; {figures['mm']} mm, {figures['degrees']}°; {figures['ms']:.0f} ms",
        target=f"add >= {MIN_ADD:g}",
        met=figures["add"] >= MIN_ADD,
    )
