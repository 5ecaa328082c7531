"""A model's report: the verdict, the states in 3-D, coverage, overlays and convergence."""

import json
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import ZERO_XYZ_RPY, from_xyz_rpy, transform
from statrec_ros.geometry.virtual_camera import VirtualCamera
from statrec_ros.io.models import ModelFile
from statrec_ros.model import Model
from statrec_ros.model.verdict import Trial, Verdict
from statrec_ros.point_mixture.states import MIN_WEIGHT, STATE_SPACING, States, state_reliability
from statrec_ros.report.charts import SKY, convergence_chart, coverage_map
from statrec_ros.report.findings import blind_spots, findings, headline
from statrec_ros.report.hand_eye import describe_hand_eye
from statrec_ros.report.overlay import DOUBTFUL, axes_of, draw_dots, draw_view
from statrec_ros.report.page import Html, gallery, legend, lines, page, section, tag
from statrec_ros.report.scores import describe_trial
from statrec_ros.report.summaries import describe_file, describe_site, describe_verdict
from statrec_ros.training.validation import views_of

OVERLAY_SIDE = 480  # px to which a test view is enlarged, so that single states show
SHOWN_WEIGHT = 3 * MIN_WEIGHT  # fainter states would only blur an overlay
_FOUND, _WRONG = (255, 200, 0), (60, 60, 255)  # BGR
_DOT = 2  # px; the radius of a state in an overlay


def describe_model(file: ModelFile) -> list[str]:
    """The lines that `statrec inspect` prints."""
    if not (model := file.model).is_posed:
        return describe_file(file)
    found = [*describe_site(model), *describe_hand_eye(model.hand_eye)]
    return [*describe_file(file), *found, *describe_verdict(model)]


def model_page(file: ModelFile) -> bytes:
    """Whatever of all that a model of its kind has."""
    model, about = file.model, describe_file(file)
    sections: list[Html] = []
    if model.is_posed:
        sections += _posed_sections(model)
        about += describe_site(model)
    elif model.octaves:
        sections.append(_states(model.octaves[0], model.part, model.is_metric))
    sections.append(section("The file", "", lines(about)))
    return page(f"Model of {model.name}", sections)


def _posed_sections(model: Model) -> Iterator[Html]:
    states, verdict = model.octaves[0], model.verdict or Verdict(())
    yield _verdict(model)
    if hand_eye := describe_hand_eye(model.hand_eye):
        yield section("The robot's calibration", "", lines(hand_eye), wide=True)
    yield _states(states, model.part, metric=True)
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


def _states(states: States, part: Part, metric: bool) -> Html:
    """The canvas carries what `page.js` draws, about the box's centre and in its diagonals."""

    def placed(points: Floats) -> list[list[float]]:
        return list(((points - part.center) / part.diameter).round(4).tolist())

    reach = states.tangents * STATE_SPACING * states.resolution / 2
    frames = (
        {"object frame": replace(part, origin=ZERO_XYZ_RPY)} if part.origin != ZERO_XYZ_RPY else {}
    )
    frames["reported frame"] = part
    scene = {
        "starts": placed(states.means - reach),
        "ends": placed(states.means + reach),
        "firmness": state_reliability(states).clip(0, 1).round(2).tolist(),
        "corners": placed(part.corners),
        "frames": [
            {"name": name, "points": placed(axes_of(each))} for name, each in frames.items()
        ],
    }
    size = " x ".join(f"{1000 * side:.0f}" for side in part.size)
    return section(
        "What was learned",
        f"The model's {len(states.means)} states: bits of edges, and corners. They should look "
        "like the part, and nothing else. Poses are those of the reported frame. Drag to turn it.",
        tag("canvas", data_scene=json.dumps(scene), tabindex=0, aria_label="The states in 3-D"),
        tag("label", "Zoom", tag("input", type="range", min=-1, max=2, step=0.05, value=0)),
        legend(taught="state", box=f"box, {size} mm" if metric else "box", x="x", y="y", z="z"),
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
    colour = _WRONG if trial.wrong else _FOUND if trial.found else DOUBTFUL
    draw_dots(canvas, view.camera.project(transform(pose, states.means))[shown], _DOT, colour)
    return canvas, caption


def _enlarged(view: View) -> View:
    scale = OVERLAY_SIDE / view.camera.width
    camera = VirtualCamera.of(np.eye(3), scale * view.camera.fx, OVERLAY_SIDE).camera
    image = cv2.resize(view.image, (OVERLAY_SIDE, OVERLAY_SIDE), interpolation=cv2.INTER_CUBIC)
    return View(image, camera, view.camera_from_object)
