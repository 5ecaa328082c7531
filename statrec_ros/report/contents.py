"""What `statrec inspect` says and shows of material to teach from: a views folder, or a bag."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from statrec_ros.io.files import safe_name
from statrec_ros.io.models import SUFFIX
from statrec_ros.io.views import ViewsFolder
from statrec_ros.report.charts import SKY, coverage_map
from statrec_ros.report.page import gallery, lines, page, section
from statrec_ros.report.views_summary import (
    Holdings,
    describe_coverage,
    describe_lesson,
    describe_readiness,
)


@dataclass(frozen=True, eq=False)
class Contents:
    """The lines to print, and the views of each side or camera by a title."""

    title: str
    lines: list[str]
    holdings: dict[str, Holdings]

    def page(self) -> bytes:
        """The lines, with a map and some pictures of each set of views."""
        sections = [section("What is there", "", lines(self.lines), wide=True)]
        for title, each in self.holdings.items():
            if spots := each.blind_spots:
                sky = coverage_map(spots)
                sections.append(section(f"Directions: {title}", SKY, sky, wide=True))
            if each.samples:
                hint = "The part should be sharp, and inside any box that is drawn."
                pictures = gallery(each.pictures())
                sections.append(section(f"Some views: {title}", hint, pictures, wide=True))
        return page(self.title, sections)


def train_command(source: Path, name: str, *flags: str) -> str:
    """A line to paste into a shell."""
    out = f"{safe_name(name)}{SUFFIX}"
    return shlex.join(["statrec", "train", str(source), "--name", name, "--out", out, *flags])


def views_contents(folder: ViewsFolder) -> Contents:
    """Of each side on which the part has lain."""
    text, obstacles, holdings, name = [], [], {}, folder.lesson().part.name
    for side in (folder, *folder.later_sides()):
        each = holdings[side.path.resolve().name] = Holdings.of(side)
        kind = "rectified" if each.lesson.rectified else "unrectified"
        text.append(f"Views {side.path}: {len(each.views)} {kind} images of '{name}'")
        text += [*describe_lesson(each.lesson), *describe_coverage(each)]
        where = "" if side is folder else f"{side.path}: "
        obstacles += [f"{where}{obstacle}" for obstacle in each.obstacles]
    text += describe_readiness(obstacles, train_command(folder.path, name))
    return Contents(f"Views of {name}", text, holdings)
