"""ERROR while a node cannot do its job, WARN while it does it less well, and else OK."""

import shutil
import sys

import pytest

from statrec_ros.demo.scenario import COMPILING
from statrec_ros.errors import Dropped
from statrec_ros.nodes.camera_input import DropMonitor
from statrec_ros.simulation.cell import take_frame
from statrec_ros.simulation.solids import ELBOW

IMAGE = take_frame([(ELBOW, ELBOW.resting(0.53, -0.04, 1.1))]).image
NO_TF = Dropped("no_tf", "No TF", "Publish it.")
SHORT_OF_MEMORY = """
import os, sys
from statrec_ros.nodes import localizer
from statrec_ros.io import models

def create(*arguments, real=models.Localizer, **keywords):
    if os.path.exists(sys.argv[1]):
        raise MemoryError
    return real(*arguments, **keywords)

models.Localizer = create
localizer.main()
"""


def await_health(rig, node, level, text=""):
    def reached():
        status = rig.next_status(node)
        return status["level"] == level and text in status["message"]

    rig.wait(f"{level} with '{text}'", reached, COMPILING)


def test_the_localizers_level_follows_its_models_and_its_camera(
    rig, live_camera, elbow_file, tmp_path
):
    rig.start("localizer", models_dir=tmp_path)
    with live_camera(IMAGE):
        await_health(rig, "localizer", "ERROR", "There are no models")
        (damaged := tmp_path / "damaged.statrec").write_text("no model")
        await_health(rig, "localizer", "ERROR", "damaged.statrec")
        shutil.copy(elbow_file, tmp_path)
        await_health(rig, "localizer", "WARN", "damaged.statrec")
        damaged.unlink()
        await_health(rig, "localizer", "OK")
    await_health(rig, "localizer", "ERROR", "No images arrive")
    assert rig.set("localizer", max_age=1.0)[0]
    with live_camera(IMAGE, age=10):
        await_health(rig, "localizer", "ERROR", "s old")


def test_an_unforeseen_failure_to_load_stays_an_error_while_images_come(
    rig, live_camera, elbow_file, tmp_path
):
    (shortage := tmp_path / "shortage").touch()
    wrapper = [sys.executable, "-c", SHORT_OF_MEMORY, shortage]
    rig.start("localizer", wrapper, models_dir=elbow_file.parent)
    with live_camera(IMAGE):
        await_health(rig, "localizer", "ERROR", "Loading the models failed")
        assert [rig.next_status("localizer")["level"] for _ in range(3)] == ["ERROR"] * 3
        for service in ("reload", "localize"):
            success, message = rig.call(f"/localizer/{service}")
            assert not success and "Loading the models failed" in message
        shortage.unlink()
        assert rig.call("/localizer/reload")[0]
        await_health(rig, "localizer", "OK")
    log = rig.log_of("localizer")
    assert "Traceback" in log.read_text()
    log.write_text("")  # the fixture allows none


def test_a_collector_without_images_or_their_tf_is_in_error(rig, live_camera, tmp_path):
    rig.start("view_collector", views_dir=tmp_path)
    await_health(rig, "view_collector", "ERROR", "No images arrive")
    with live_camera(IMAGE):
        await_health(rig, "view_collector", "ERROR", "No TF")


@pytest.mark.parametrize(
    ("frames", "level"),
    [
        ("", "OK"),
        ("x", "ERROR"),
        ("xxxx", "ERROR"),
        (".x", "WARN"),
        ("xx.", "OK"),
        ("x.x.x.", "WARN"),
    ],
)
def test_dropping_every_frame_is_an_error_and_dropping_many_a_warning(frames, level):
    monitor = DropMonitor()
    for frame in frames:
        monitor.add(NO_TF if frame == "x" else None)
    assert ("ERROR" if monitor.problem else "WARN" if monitor.warning else "OK") == level
