"""A model's report as one self-contained HTML page, and the pieces that pages are made of.

Arguments that are `Html` are taken as they are. All other text is escaped.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np

from statrec_ros import __version__
from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.poses import from_xyz_rpy, transform
from statrec_ros.geometry.virtual_camera import VirtualCamera
from statrec_ros.io.files import OutputKind, require_replaceable, write_atomically
from statrec_ros.io.models import ModelFile, read_model_file
from statrec_ros.model import Model
from statrec_ros.model.verdict import Trial, Verdict
from statrec_ros.point_mixture.states import MIN_WEIGHT
from statrec_ros.report.findings import (
    BlindSpots,
    bearings,
    blind_spots,
    findings,
    headline,
    in_words,
    numbers,
)
from statrec_ros.report.overlay import DOUBTFUL, draw_dots, draw_view
from statrec_ros.report.scene import scene_of
from statrec_ros.report.summaries import (
    describe_file,
    describe_hand_eye,
    describe_object_frame,
    describe_trial,
    describe_verdict,
    learned,
)
from statrec_ros.training.validation import views_of

QUALITY = 85  # JPEG's
_DOCTYPE = "<!DOCTYPE html>\n"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

SKY = (
    "The sky over the part: straight above is in the middle, and the table's level at the rim. "
    "From a blind direction the part may not be found. Add views there if you need them."
)
HORIZON = 140  # px from the middle of a sky map
_RIM = 24  # px around it, for labels
_UNDERNEATH = -0.1  # z of a taught direction from which the lower half gets a map too
_PLOT, _MARGIN = (400, 220), (46, 10, 10, 44)  # px; its size, and left, top, right and bottom

OVERLAY_SIDE = 480  # px to which a test view is enlarged, so that single states show
SHOWN_WEIGHT = 3 * MIN_WEIGHT  # fainter states would only blur an overlay
_FOUND, _WRONG = (255, 200, 0), (60, 60, 255)  # BGR
_DOT = 2  # px; the radius of a state in an overlay


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, /, *children: str, **attributes: object) -> Html:
    """An element. In an attribute's name, `_` stands for `-`, and is dropped at the end."""
    pairs = ((key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items())
    opening = " ".join([name, *(f'{key}="{escape(str(value))}"' for key, value in pairs)])
    if name in ("img", "meta", "input"):
        return Html(f"<{opening}>")
    content = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{opening}>{content}</{name}>")


def section(title: str, explanation: str, *content: str, wide: bool = False) -> Html:
    """A card: what it shows, how to read that, and the thing itself."""
    help_ = [tag("p", explanation, class_="help")] if explanation else []
    return tag("section", tag("h2", title), *help_, *content, class_="wide" if wide else "")


def lines(text: Iterable[str]) -> Html:
    """Lines as a command prints them."""
    return tag("pre", "\n".join(text))


def legend(**meanings: str) -> Html:
    """What the colors of these style classes mean."""
    keys = (tag("li", tag("i", class_=kind), text) for kind, text in meanings.items())
    return tag("ul", *keys, class_="legend")


def gallery(pictures: Iterable[tuple[Image, str]]) -> Html:
    """Pictures with their captions."""
    figures = (
        tag("figure", tag("img", src=_jpeg(image), alt=caption), tag("figcaption", caption))
        for image, caption in pictures
    )
    return tag("div", *figures, class_="gallery")


def page(title: str, sections: Iterable[Html]) -> bytes:
    """The file's content. It may load nothing, and run no script but its own."""
    style, script = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"{_POLICY}; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", title),
        tag("style", Html(style)),
    )
    body = tag(
        "body",
        tag("h1", title),
        tag("main", *sections),
        tag("footer", f"statrec {__version__}"),
        tag("script", Html(script)),
    )
    return f"{_DOCTYPE}{tag('html', head, body, lang='en')}\n".encode(errors="replace")


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_DOCTYPE)) == _DOCTYPE.encode() and b"<footer>statrec " in file.read()


PAGE = OutputKind("a page that statrec wrote", _is_page)


def _jpeg(image: Image) -> str:
    content = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1].tobytes()
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"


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


def describe_model(file: ModelFile) -> list[str]:
    """The lines that `statrec inspect` prints."""
    if not (model := file.model).is_posed:
        return describe_file(file)
    found = [*describe_object_frame(model), *describe_hand_eye(model.hand_eye)]
    return [*describe_file(file), *found, *describe_verdict(model)]


def model_page(file: ModelFile) -> bytes:
    """Whatever of all that a model of its kind has."""
    model, about = file.model, describe_file(file)
    sections: list[Html] = []
    if model.is_posed:
        sections += _posed_sections(model)
        about += describe_object_frame(model)
    elif model.octaves:
        sections.append(_states(model))
    sections.append(section("The file", "", lines(about)))
    return page(f"Model of {model.name}", sections)


def _posed_sections(model: Model) -> Iterator[Html]:
    states, verdict = model.octaves[0], model.verdict or Verdict(())
    yield _verdict(model)
    if hand_eye := describe_hand_eye(model.hand_eye):
        yield section("The robot's calibration", "", lines(hand_eye), wide=True)
    yield _states(model)
    yield section("Where the camera was", SKY, coverage_map(blind_spots(model), verdict.trials))
    if examples := views_of(verdict.examples):
        yield section(
            "Test views",
            "The learned edges and the box, drawn where the search found the part. The edges "
            "should lie on the part's own. These are the worst of the test's views.",
            gallery(_overlay(view, example.trial, model) for example, view in examples.items()),
            wide=True,
        )
    if states.history and all(states.history):
        yield section(
            "How training converged (EM)",
            "How well the model explains the images' edges. Each round should rise and level off. "
            "Weak states are removed between rounds, so a step there is normal.",
            convergence_chart(states.history),
        )


def _verdict(model: Model) -> Html:
    kind = "doubtful" if not model.verdict else "good" if model.verdict.passed else "bad"
    rows = (
        tag("div", tag("dt", f.topic), tag("dd", f.sentence), class_="warns" if f.warns else "")
        for f in findings(model)
    )
    title = tag("h2", f"Verdict: {headline(model.verdict)}", class_=f"banner {kind}")
    return tag("section", title, tag("dl", *rows), class_="wide")


def _states(model: Model) -> Html:
    """The canvas carries what `page.js` draws."""
    part, states, scene = model.part, model.octaves[0], scene_of(model)
    more = {"surface": "surface"} if model.is_metric else {}
    more |= {"symmetry": "symmetry axis"} if part.symmetry != 1 else {}
    size = " x ".join(f"{1000 * side:.0f}" for side in part.size)
    return section(
        "What was learned",
        f"The model's {len(states.means)} states: bits of edges, and corners. They should look "
        "like the part, and nothing else. Poses are those of the reported frame. Drag to turn it.",
        tag("canvas", data_scene=json.dumps(scene), tabindex=0, aria_label="The states in 3-D"),
        tag("label", "Zoom", tag("input", type="range", min=-1, max=2, step=0.05, value=0)),
        legend(
            taught="state",
            box=f"box, {size} mm" if model.is_metric else "box",
            x="x",
            y="y",
            z="z",
            **more,
        ),
    )


def _overlay(view: View, trial: Trial, model: Model) -> tuple[Image, str]:
    """A trial's view, enlarged, with the model where it was found."""
    view, part, states = _enlarged(view), model.part, model.octaves[0]
    caption = f"View {trial.view}: {describe_trial(trial, part)}"
    if trial.outcome is None:
        return view.image, caption
    pose = view.camera_from_object @ from_xyz_rpy(trial.outcome.miss)
    canvas = draw_view(View(view.image, view.camera, pose), part, "")
    shown = states.rates(part.direction_to_camera(pose)) > SHOWN_WEIGHT
    color = _WRONG if trial.wrong else _FOUND if trial.found else DOUBTFUL
    draw_dots(canvas, view.camera.project(transform(pose, states.means))[shown], _DOT, color)
    return canvas, caption


def _enlarged(view: View) -> View:
    scale = OVERLAY_SIDE / view.camera.width
    camera = VirtualCamera.of(np.eye(3), scale * view.camera.fx, OVERLAY_SIDE).camera
    image = cv2.resize(view.image, (OVERLAY_SIDE, OVERLAY_SIDE), interpolation=cv2.INTER_CUBIC)
    return View(image, camera, view.camera_from_object)


def report_training(model: Model, path: Path) -> list[str]:
    """The lines for a model that has just been saved. A box that was found is shown on a page."""
    lines = [f"{learned(model)} The model is in {path}."]
    page = path.with_name(f"{path.name}.html")
    if model.found_placement:
        lines += describe_object_frame(model)
        lines.append(_write_page(path, page) or f"See that the box fits the part in {page}")
    elif PAGE.matches(page) and (failure := _write_page(path, page)):  # it shows the earlier model
        lines.append(failure)
    if any(origin := model.part.origin):
        whose = "is the CAD file's or" if model.mesh else "stays"
        lines.append(f"The reported frame {whose} the earlier model's, here at {numbers(origin)}.")
    if model.is_posed:
        lines += [*describe_hand_eye(model.hand_eye), *describe_verdict(model)]
    return lines


def _write_page(path: Path, page: Path) -> str:
    """Write the page of the model at `path`, or return why not. The model is saved either way."""
    try:
        require_replaceable(page, PAGE)
        write_atomically(page, model_page(read_model_file(path)))
    except InputError as error:
        return f"The model's page was not written. {error.cause}. Use 'statrec inspect --out'."
    return ""
