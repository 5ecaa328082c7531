"""The page's charts, as SVG: the sky over a part, and EM's convergence."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.model.verdict import Trial
from statrec_ros.report.blind_spots import BlindSpots, bearings, in_words
from statrec_ros.report.page import Html, legend, tag

SKY = (
    "The sky over the part: straight above is in the middle, and the table's level at the rim. "
    "From a blind direction the part may not be found. Add views there if you need them."
)
HORIZON = 140  # px from the middle of a sky map
_RIM = 24  # px around it, for labels
_UNDERNEATH = -0.1  # z of a taught direction from which the lower half gets a map too
_PLOT, _MARGIN = (400, 220), (46, 10, 10, 44)  # px; its size, and left, top, right and bottom


def coverage_map(spots: BlindSpots, trials: Sequence[Trial] = ()) -> Html:
    """The taught and the blind directions, and how each trial went."""
    halves = (1, -1) if spots.taught[:, 2].min() < _UNDERNEATH else (1,)
    meanings = {"covered": "covered", "blind": "blind", "taught": "taught view"}
    if trials:
        meanings |= {"good": "test: found", "doubtful": "not found", "bad": "wrong pose"}
    maps = tag("div", *(_sky(spots, trials, up) for up in halves), class_="skies")
    return tag("div", maps, legend(**meanings))


def _sky(spots: BlindSpots, trials: Sequence[Trial], up: int) -> Html:
    """Half of the sphere, with its pole in the middle and the horizon at the rim."""
    marks = [(direction, "taught", 2.5, "Taught") for direction in spots.taught]
    for trial in trials:
        kind = "bad" if trial.wrong else "good" if trial.found else "doubtful"
        marks.append((np.array(trial.direction), kind, 5, f"View {trial.view}"))
    dots = (
        _dot(direction, radius, kind, f"{name}, from {in_words(direction)}")
        for direction, kind, radius, name in marks
        if up * direction[2] >= min(0, up * _UNDERNEATH)
    )
    edge, title = HORIZON + _RIM, "From above" if up > 0 else "From underneath"
    return tag(
        "svg",
        tag("circle", r=HORIZON, class_="blind"),
        tag("path", d=_covered_outline(spots, up), class_="covered"),
        *_sky_grid(),
        *dots,
        tag("text", title, x=-edge, y=12 - edge, class_="start"),
        viewBox=f"{-edge} {-edge} {2 * edge} {2 * edge}",
        role="img",
        aria_label=f"Viewing directions. {title}",
    )


def _dot(direction: Floats, radius: float, kind: str, hint: str) -> Html:
    azimuth, elevation = np.radians(bearings(direction))
    reach = HORIZON * (1 - abs(elevation) / (np.pi / 2))
    x, y = round(reach * np.cos(azimuth), 1), round(-reach * np.sin(azimuth), 1)
    return tag("circle", tag("title", hint), cx=x, cy=y, r=radius, class_=kind)


def _covered_outline(spots: BlindSpots, up: int) -> str:
    down, right = np.mgrid[-HORIZON : HORIZON + 1, -HORIZON : HORIZON + 1] / HORIZON
    tilt, azimuth = np.hypot(right, down) * np.pi / 2, np.arctan2(-down, right)
    rows = np.dstack(
        [np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth), up * np.cos(tilt)]
    )
    covered = ~np.array([spots.are_blind(row) for row in rows]) & (tilt <= np.pi / 2)
    outlines = cv2.findContours(covered.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    smooth = (cv2.approxPolyDP(outline, 0.8, True)[:, 0] - HORIZON for outline in outlines)
    return "".join(f"M{_points(outline)}Z" for outline in smooth)


def _sky_grid() -> Iterator[Html]:
    for elevation in (0, 30, 60):
        radius = round(HORIZON * (1 - elevation / 90))
        yield tag("circle", r=radius, class_="grid")
        yield tag("text", f"{elevation}°", x=4, y=radius - 4, class_="start")
    yield tag("path", d=f"M{-HORIZON},0H{HORIZON}M0,{-HORIZON}V{HORIZON}", class_="grid")
    beyond = HORIZON + _RIM // 2
    for name, x, y in (("+x", 1, 0), ("+y", 0, -1), ("-x", -1, 0), ("-y", 0, 1)):
        yield tag("text", name, x=x * beyond, y=y * beyond + 4)


def convergence_chart(history: Sequence[Sequence[float]]) -> Html:
    """The log-likelihood at each iteration, with a line for each round."""
    (width, height), (left, top, right, bottom) = _PLOT, _MARGIN
    values, floor = np.concatenate(history), height - bottom
    ticks = np.linspace(values.min(), values.max(), 4)
    xs = np.linspace(left + 8, width - right, len(values))
    ys, levels = (np.interp(each, ticks[[0, -1]], (floor, top)) for each in (values, ticks))
    marks = []
    for tick, y in zip(ticks, levels.round(1), strict=True):
        marks.append(tag("path", d=f"M{left},{y}H{width}", class_="grid"))
        marks.append(tag("text", f"{tick:.2f}", x=left - 6, y=y + 4, class_="end"))
    rounds = np.split(np.column_stack([xs, ys]), np.cumsum([len(each) for each in history[:-1]]))
    for number, points in enumerate(rounds, start=1):
        marks.append(tag("polyline", points=_points(points), class_="curve"))
        marks += [tag("circle", cx=x, cy=y, r=2.5, class_="taught") for x, y in points.round(1)]
        marks.append(tag("text", f"round {number}", x=round(points[:, 0].mean()), y=floor + 18))
    caption = "Log-likelihood a feature, at each iteration"
    marks.append(tag("text", caption, x=(left + width) // 2, y=height - 4))
    return tag("svg", *marks, viewBox=f"0 0 {width + 4} {height}", role="img", aria_label=caption)


def _points(points: Floats) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points.round(1))
