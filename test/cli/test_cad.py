"""Teaching from a CAD file. The frames come from another renderer than the training's."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from statrec_ros import Localizer, LocalizerSettings, load_model
from statrec_ros.cli.main import main
from statrec_ros.geometry.poses import from_rpy
from statrec_ros.simulation.cell import (
    WORKPLACE,
    looking_at,
    take_frame,
    teaching_poses,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW

CAD_FROM_SOLID = from_rpy((0.9, -0.4, 0.2), 0, 0, 0)
UNTRACKED = LocalizerSettings(tracking=False)


@pytest.fixture(scope="module")
def drawing(mesh_of, tmp_path_factory):
    """Far from its origin, and with every second triangle facing inwards."""
    mesh, path = mesh_of(ELBOW), tmp_path_factory.mktemp("cad") / "elbow.stl"
    mesh.apply_translation(1000 * CAD_FROM_SOLID[:3, 3])
    mesh.faces[::2] = mesh.faces[::2, ::-1]
    mesh.export(path)
    return path


def trained(drawing, name, *flags):
    out = drawing.parent / name / "elbow.statrec"
    out.parent.mkdir()
    assert (
        main(["train", *map(str, (drawing, "--units=mm", "--name=elbow", "--out", out, *flags))])
        == 0
    )
    return load_model(out)


@pytest.fixture(scope="module")
def model(drawing):
    return trained(drawing, "drawn")


def solid_in(frame, localizer):
    (found,) = localizer.localize(frame)
    return found.pose @ CAD_FROM_SOLID


@pytest.mark.parametrize(("roll", "distance"), [(0, 0.4), (np.pi, 0.22), (np.pi / 2, 0.6)])
def test_any_side_is_found_near_and_far_in_the_cad_frame(model, roll, distance, assert_near):
    truth = ELBOW.resting(*WORKPLACE, 0.7, roll)
    frame = take_frame([(ELBOW, truth)], looking_at(distance=distance))
    assert_near(solid_in(frame, Localizer([model], UNTRACKED)), truth)


def test_the_far_origin_keeps_no_part_from_being_picked(model):
    frame = take_frame([(ELBOW, ELBOW.resting(*WORKPLACE))])
    assert [each.pickable for each in Localizer([model]).localize(frame)] == [True]


def test_the_surface_is_the_mesh_and_faces_outwards(model, mesh_of):
    a, b, c = model.surface.vertices[model.surface.triangles.T]
    assert np.sum(a * np.cross(b, c)) / 6 == pytest.approx(mesh_of(ELBOW).volume / 1e9)


def test_real_views_join_it_in_its_frame(drawing, model, assert_near):
    truth = ELBOW.resting(*WORKPLACE, 1.0)
    frames = [take_frame([(ELBOW, truth)], pose) for pose in teaching_poses(20)]
    write_bag(bag := drawing.with_name("bag"), tour(frames))
    joined = trained(drawing, "joined", "--add", bag)
    assert joined.part.origin == model.part.origin
    assert all(trial.view.startswith(str(bag)) for trial in joined.verdict.trials)
    assert_near(solid_in(take_frame([(ELBOW, truth)]), Localizer([joined])), truth)


def test_a_taught_model_takes_the_drawings_frame(drawing, elbow_file, tmp_path, assert_near):
    file = shutil.copy(elbow_file, tmp_path)
    assert main(["set-origin", file, "--mesh", str(drawing), "--units", "mm"]) == 0
    assert_near(
        load_model(tmp_path / elbow_file.name).part.object_from_reported @ CAD_FROM_SOLID, np.eye(4)
    )


def test_flags_that_contradict_a_drawing_are_refused(drawing, tmp_path, capsys):
    words = ["train", str(drawing), "--units=mm", "--name=a", f"--out={tmp_path}/a.statrec"]
    assert main([*words, "--symmetry=2"]) == 2
    assert "gives the part's box, frame and symmetry" in capsys.readouterr().err


def test_a_print_that_the_drawing_lacks_does_not_hide_the_part(model, assert_near):
    frame = take_frame([(ELBOW, truth := ELBOW.resting(*WORKPLACE))])
    inside = cv2.erode(np.uint8(frame.image > 80), np.ones((9, 9), np.uint8))
    y, x = np.indices(inside.shape)
    dots = cv2.GaussianBlur(np.float32(inside & (x % 14 < 6) & (y % 14 < 6)), (0, 0), 0.6)
    printed = replace(frame, image=np.uint8(frame.image * (1 - 0.6 * dots)))
    assert_near(solid_in(printed, Localizer([model])), truth)
