"""The teaching nodes among other writers of their folders."""

import shutil
import subprocess
import sys
from dataclasses import replace

from statrec_ros.cli.main import main
from statrec_ros.geometry.part import PartSpec
from statrec_ros.io.files import FolderLock
from statrec_ros.io.views import ViewsFolder
from statrec_ros.simulation.cell import START_NS, STOP_NS, teaching_views, tour, write_bag
from statrec_ros.simulation.solids import RAMP
from statrec_ros.training.training_set import CaptureSpec


def test_the_collector_waits_for_its_folder_and_frees_it(
    rig, tmp_path, short_tour, short_bag, elbow_settings
):
    def show(number):
        bag = tmp_path / f"bag{number}"
        write_bag(bag, tour([short_tour[number]], START_NS + number * STOP_NS))
        rig.play(bag)

    other, collect = FolderLock(tmp_path / "a"), ["collect", str(short_bag), f"--out={tmp_path}/a"]
    other.acquire()
    size, place = elbow_settings["size"], [float(x) for x in elbow_settings["object_pose"]]
    rig.start("view_collector", name="a", views_dir=tmp_path, size=size, object_pose=place)
    show(0)
    rig.await_status("view_collector", "message", "Another collector is writing")
    other.release()
    show(1)
    rig.await_status("view_collector", "views", "1")
    assert main(collect) == 2

    assert rig.set("view_collector", symmetry="2")[0]
    rig.await_status("view_collector", "views", "0")
    show(2)
    rig.await_status("view_collector", "views", "1")
    assert rig.set("view_collector", name="b")[0]
    rig.await_status("view_collector", "views", "0")
    assert main(collect) == 0


def test_the_trainer_exits_with_2_at_another_model_and_1_at_a_failed_verdict(
    rig, tmp_path, elbow_file
):
    folder = ViewsFolder(tmp_path / "part")
    folder.begin(
        CaptureSpec(replace(PartSpec.of(RAMP.part), symmetry=4), "part", (0.0,) * 6, False)
    )
    for view in teaching_views(RAMP, 20):
        folder.add(view)
    command = [sys.executable, "-m", "statrec_ros.nodes.trainer", "--ros-args", "-p", "once:=true"]
    command += ["-p", f"views_dir:={tmp_path}", "-p", f"models_dir:={tmp_path}"]
    model = shutil.copy(elbow_file, tmp_path / "part.statrec")
    refusal = subprocess.run(command, capture_output=True, text=True)
    assert refusal.returncode == 2 and "the model of 'elbow', not 'part'" in refusal.stderr
    assert model.read_bytes() == elbow_file.read_bytes()
    model.unlink()
    failure = subprocess.run(command, capture_output=True, text=True)
    assert failure.returncode == 1 and "failed its verdict" in failure.stderr
