"""Two localizers on two hosts, which are network namespaces. `test_hosts.py` runs this in one."""

import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

from geometry_msgs.msg import PoseStamped
from vision_msgs.msg import LabelInfo

from statrec_ros.demo.rig import open_rig
from statrec_ros.demo.scenario import COMPILING, pose_of
from statrec_ros.geometry.poses import distance_between
from statrec_ros.nodes.base import LATCHED
from statrec_ros.simulation.cell import START_NS, STOP_NS, take_frame, tour, write_bag
from statrec_ros.simulation.solids import ELBOW

HERE, THERE = "192.0.2.1", "192.0.2.2"  # on a link that has only these two ends
TRUTH = ELBOW.resting(0.53, -0.04, 1.1)


def connect(host):
    """Link this namespace to that of the process, and give the words that run a command there."""
    host.stdout.readline()
    there = ["nsenter", "--target", str(host.pid), "--net", "--mount", f"--wd={Path.cwd()}"]
    link = f"ip link add name wire type veth peer name wire netns {host.pid}"
    subprocess.run(link.split(), check=True)
    for words, address in (([], HERE), (there, THERE)):
        for command in (f"ip address add {address}/24 dev wire", "ip link set wire up"):
            subprocess.run([*words, *command.split()], check=True)
    return there


def main(rig, there, models, scratch):
    frame, stops = take_frame([(ELBOW, TRUTH)]), count()
    on_the_link = ["env", "ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET", f"ROS_STATIC_PEERS={HERE}"]

    def start(name, wrapper, classes):
        parameters = {"models_dir": models, "target_frame": "base_link", "threads": 1}
        rig.start(f"{name}/localizer", wrapper, classes=classes, **parameters)
        rig.await_status(f"{name}/localizer", f"model/{classes[0]}", "", COMPILING)

    def await_pose(inbox):
        inbox.clear()

        def shown():
            shutil.rmtree(scratch / "bag", ignore_errors=True)
            write_bag(scratch / "bag", tour([frame], START_NS + next(stops) * STOP_NS))
            rig.play(scratch / "bag")
            return inbox

        assert distance_between(pose_of(rig.wait("a pose", shown)[0].pose), TRUTH) < 0.003

    start("near", [], ["elbow"])
    start("far", there + on_the_link, ["twin"])
    near = rig.listen(PoseStamped, "/near/localizer/objects/elbow/pose")
    far = rig.listen(PoseStamped, "/far/localizer/objects/twin/pose")
    labels = rig.listen(LabelInfo, "/far/localizer/label_info", LATCHED)
    assert [c.class_name for c in rig.wait("classes", lambda: labels)[0].class_map] == ["twin"]
    await_pose(near)
    await_pose(far)
    killed = rig.processes.pop("far/localizer")
    killed.kill()
    killed.wait()
    await_pose(near)
    start("far", there + on_the_link, ["twin"])
    await_pose(far)


if __name__ == "__main__":
    isolated, models, scratch = map(Path, sys.argv[1:])
    wait = [isolated, "sh", "-c", "echo ready && exec cat"]
    with subprocess.Popen(wait, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        there = connect(host)
        with open_rig(scratch / "logs") as rig:
            main(rig, there, models, scratch)
