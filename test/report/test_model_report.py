import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from statrec_ros.geometry.directions import MAX_EXTRAPOLATION, fibonacci_sphere
from statrec_ros.io.models import read_model_file
from statrec_ros.report.findings import BlindSpots
from statrec_ros.report.page import model_page
from statrec_ros.simulation.cell import teaching_views
from statrec_ros.simulation.solids import ELBOW
from statrec_ros.training.validation import validate

NAME = '</title><script>alert("é")</script><img src=x>'


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(content.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture(scope="module")
def file(elbow_file):
    file = read_model_file(elbow_file)
    model = replace(file.model, part=replace(ELBOW.part, name=NAME, origin=(0, 0, 0.2, 0, 0, 0)))
    views = [replace(view, name=NAME) for view in teaching_views(ELBOW, 4)[:3]]
    verdict = validate(views, model)
    return replace(file, model=replace(model, verdict=verdict))


def test_the_page_is_self_contained_and_names_stay_text(file):
    page = Page(model_page(file))
    assert NAME in page.text and "Verdict: PASSED" in page.text and len(page.all("script")) == 1
    sources = [each[key] for _, each in page.tags for key in ("src", "href") if key in each]
    assert len(sources) == 3 and all(source.startswith("data:image/jpeg") for source in sources)
    assert len(page.all("svg")) == 2 and len(page.all("polyline")) == 3


def test_the_scene_has_the_states_and_both_frames(file):
    (canvas,) = Page(model_page(file)).all("canvas")
    scene, scale = json.loads(canvas["data-scene"]), ELBOW.part.diameter
    means = np.mean([scene["starts"], scene["ends"]], axis=0) * scale
    assert means == pytest.approx(file.model.octaves[0].means, abs=1e-4)
    heights = {frame["name"]: frame["points"][0][2] * scale for frame in scene["frames"]}
    assert heights == pytest.approx({"object frame": 0, "reported frame": 0.2}, abs=1e-4)


def test_the_page_names_and_draws_a_lying_axis_and_a_flip(file):
    part = replace(ELBOW.part, symmetry=6, axis=(0.8, 0.0, 0.6), flip=(0.0, 1.0, 0.0))
    page = Page(model_page(replace(file, model=replace(file.model, part=part))))
    assert "60 degrees about (0.8 0 0.6), and after half a turn about y." in page.text
    assert "symmetry 6 about (0.8 0 0.6), with a flip about y" in page.text
    scene = json.loads(page.all("canvas")[0]["data-scene"])
    assert [each["name"] for each in scene["symmetries"]] == ["6-fold", "flip"]
    for each, axis in zip(scene["symmetries"], (part.axis, part.flip), strict=True):
        assert np.cross(each["points"], axis) == pytest.approx(0, abs=1e-4)
    assert np.max(scene["triangles"]) == len(scene["vertices"]) - 1


def test_a_failed_verdict_with_a_damaged_picture_still_gives_a_page(file, failed_elbow):
    damaged = replace(file.model.verdict.examples[0], jpeg=np.zeros(9))
    model = replace(failed_elbow, verdict=replace(failed_elbow.verdict, examples=(damaged,)))
    page = Page(model_page(replace(file, model=model)))
    assert "Verdict: FAILED" in page.text and "000007" in page.text and not page.all("img")


def test_one_view_covers_its_cap():
    spots = BlindSpots(np.array([[0.0, 0.6, 0.8]]), ELBOW.part)
    assert spots.covered == pytest.approx(1 - np.cos(MAX_EXTRAPOLATION), abs=0.004)


def test_a_side_that_was_not_taught_is_blind_unless_symmetry_makes_up_for_it():
    directions = fibonacci_sphere(400)[:150]
    half = directions[directions[:, 0] > 0]
    assert "from the -x side" in BlindSpots(half, ELBOW.part).describe()
    assert not len(BlindSpots(half, replace(ELBOW.part, symmetry=2)).gaps)
