from dataclasses import replace

import numpy as np
from geometry_msgs.msg import PoseStamped
from vision_msgs.msg import LabelInfo

from statrec_ros.demo.scenario import COMPILING, pose_of
from statrec_ros.geometry.poses import angle_between, distance_between, inverse
from statrec_ros.io.models import save_model
from statrec_ros.nodes.base import LATCHED
from statrec_ros.simulation.cell import WORKPLACE, fixture, looking_at, take_frame, tour, write_bag
from statrec_ros.simulation.solids import prism, solid_of
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import ImageSet

SHIM = solid_of("shim", prism([(0, 0), (90, 0), (80, 25), (30, 30), (10, 60)], 0, 1), albedo=0.9)


def test_a_flat_part_on_the_plane_gets_a_pose_like_any_other(rig, tmp_path):
    above, truth = looking_at(elevation=1.5), SHIM.resting(0.48, 0.03, -1.2)
    taught = take_frame([(SHIM, SHIM.resting(*WORKPLACE))], above)
    taught = replace(taught, camera_from_plane=inverse(above))
    model = train(ImageSet("shim", "flat", [taught], height=0.001))
    save_model(model, tmp_path / "models" / "shim.statrec")
    frames = [take_frame([(SHIM, truth)])] * 4
    write_bag(tmp_path / "bag", [fixture("table", np.eye(4)), *tour(frames)])

    frame_names = {"target_frame": "base_link", "plane_frame": "table"}
    rig.start("localizer", models_dir=tmp_path / "models", **frame_names)
    classes = rig.listen(LabelInfo, "/localizer/label_info", LATCHED)
    rig.wait("the model", lambda: classes, COMPILING)
    poses = rig.listen(PoseStamped, "/localizer/objects/shim/pose")
    rig.play(tmp_path / "bag")
    found = rig.wait("a pose", lambda: poses)[0]
    assert found.header.frame_id == "base_link"
    assert distance_between(pose_of(found.pose), truth) < 0.001
    assert angle_between(pose_of(found.pose), truth) < 0.01
