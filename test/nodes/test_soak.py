"""A 30 Hz camera with one fault after another. `make soak` runs this for ten minutes."""

import shutil
import time
from collections import Counter
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseStamped

from benchmarks.faults import altered, late, lost, restamped
from statrec_ros.demo.scenario import COMPILING, pose_of
from statrec_ros.io.messages import stamp_of
from statrec_ros.simulation.cell import (
    FRAME_NS,
    IMAGE_TOPIC,
    INFO_TOPIC,
    START_NS,
    film,
    looking_at,
    take_frame,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW

TRUTH = ELBOW.resting(0.53, -0.04, 1.1)
SWING = 0.14 * np.r_[[0] * 10, 1:6, 4:-1:-1, [0] * 10]  # rad; the arm rests, swings, and rests
MAX_GROWTH = 8  # MiB; a leak of the model at each reload would be 70 in the last two thirds


def spoil_quaternion(message):
    message.transforms[0].transform.rotation.w = np.nan


FAULTS = {
    "none": list,
    "TF 50 ms late": late("/tf", 0.05),
    "TF 300 ms late": late("/tf", 0.3),
    "stamps 100 ms off": restamped(IMAGE_TOPIC, lambda ns: ns + 10**8),
    "TF stops": lost("/tf"),
    "zero stamps": restamped(IMAGE_TOPIC, lambda ns: 0),
    "simulated time": restamped(IMAGE_TOPIC, lambda ns: ns - START_NS),
    "NaN in TF": altered("/tf", spoil_quaternion),
    "cut-off images": altered(IMAGE_TOPIC, lambda m: vars(m).update(data=m.data[:999])),
    "black images": altered(IMAGE_TOPIC, lambda m: m.data.fill(0)),
    "another size": altered(INFO_TOPIC, lambda m: vars(m).update(width=1280)),
}
# An image that overtakes its faulty CameraInfo gets the one before, and so the right pose.
WITHOUT_POSE = ("cut-off images", "black images")
LOOP = 3 * len(FAULTS)  # rounds after which time starts again


def heap_mib(process):
    """Without libraries and shared memory, whose pages come in as they are first touched."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) / 1024


def test_no_crash_no_wrong_pose_and_flat_memory(rig, tmp_path, elbow_file, assert_near, request):
    models, bag = shutil.copytree(elbow_file.parent, tmp_path / "models"), tmp_path / "bag"
    rig.start("localizer", models_dir=models, target_frame="base_link")
    rig.await_status("localizer", "model/elbow", "", COMPILING)
    poses = rig.listen(PoseStamped, "/localizer/pose")
    views = {a: take_frame([(ELBOW, TRUTH)], looking_at(azimuth=2.6 + a)) for a in set(SWING)}
    frames, names = [views[angle] for angle in SWING], list(FAULTS)
    rng = np.random.default_rng(0)  # for sensor noise: an image that comes twice counts as frozen

    def play(number, fault):
        shutil.rmtree(bag, ignore_errors=True)
        live = [
            replace(f, image=f.image ^ rng.integers(2, size=f.image.shape, dtype="u1"))
            for f in frames
        ]
        write_bag(bag, fault(film(live, START_NS + number * len(frames) * FRAME_NS)))
        rig.play(bag)

    end, memory = time.monotonic() + request.config.getoption("soak_seconds"), []
    for number, name in zip(cycle(range(LOOP)), cycle(names)):
        if len(memory) >= len(names) and time.monotonic() > end:
            break
        if name == "black images":
            (models / "damaged.statrec").write_text(f"written in round {len(memory)}")
        play(number, FAULTS[name])
        memory.append(heap_mib(rig.processes["localizer"]))

    def rounds():
        return [(stamp_of(p) - START_NS) // (len(frames) * FRAME_NS) for p in poses.copy()]

    last = count(LOOP)
    rig.wait("a pose after all", lambda: play(next(last), list) or max(rounds(), default=0) >= LOOP)
    for message in poses.copy():
        assert_near(pose_of(message.pose), TRUTH)
    by_fault = Counter(names[number % len(names)] for number in rounds() if number < LOOP)
    assert not any(by_fault[name] for name in WITHOUT_POSE)
    status = rig.next_status("localizer")
    assert "dropped/no_tf" in status and "dropped/failed" not in status
    third = len(memory) // 3
    print(f"{len(memory)} rounds; MiB:", np.round(memory[:: len(names)]), by_fault, status)
    if len(memory) >= LOOP:
        assert max(memory[-third:]) < max(memory[:third]) + MAX_GROWTH
