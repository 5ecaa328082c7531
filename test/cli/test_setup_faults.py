"""A wrong set-up gives the right pose, or nothing pickable and a message that names the cause."""

import json
import re
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.faults import altered, calibrated_as, restamped
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import from_quaternion, from_rpy, inverse, rigid
from statrec_ros.simulation.cell import (
    CAMERA,
    IMAGE_TOPIC,
    INFO_TOPIC,
    OPTICAL_FRAME,
    START_NS,
    STOP_NS,
    TOOL_FROM_CAMERA,
    WORKPLACE,
    hand_eye,
    static_link,
    teaching_frames,
    teaching_poses,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW, render

TRUTH, COUNT = ELBOW.resting(*WORKPLACE), 10
LINK_FROM_OPTICAL = from_rpy((0, 0, 0), -np.pi / 2, 0, -np.pi / 2)
RECTIFIED = Camera(640, 480, 565.0, 585.0, 326.0, 236.0)


def along_x(meters):
    return rigid(np.eye(3), (meters, 0, 0))


@pytest.fixture(scope="module")
def frames():
    return teaching_frames(ELBOW, COUNT + 2, seed=3)[:COUNT]  # none from straight above


@pytest.fixture
def run(statrec, elbow_file, capsys):
    """Gives how many pickable poses are right and wrong, the lines, and what was said."""

    def localized(events, *flags):
        bag = Path(f"bag{len(list(Path().glob('bag*')))}")
        write_bag(bag, sorted(events, key=lambda event: event.time_ns))
        out = bag.with_suffix(".jsonl")
        statrec(
            "localize", bag, "--models", elbow_file, "--out", out, "--frame", "base_link", *flags
        )
        lines = [json.loads(line) for line in out.read_text().splitlines()]
        picks = [found for line in lines for found in line["detections"] if found["pickable"]]
        wrong = sum(np.linalg.norm(found["position"] - TRUTH[:3, 3]) > 0.005 for found in picks)
        return len(picks) - wrong, wrong, lines, capsys.readouterr().err

    return localized


def added(*events):
    return lambda others: [*others, *events]


def in_frame(name, topics=(IMAGE_TOPIC, INFO_TOPIC)):
    def rename(events):
        for topic in topics:
            events = altered(topic, lambda message: vars(message.header).update(frame_id=name))(
                events
            )
        return events

    return rename


def info_with(**fields):
    return altered(INFO_TOPIC, lambda info: vars(info).update(fields))


def pixels_as(change):
    def apply(image):
        image.data = np.ascontiguousarray(change(image.data.reshape(480, 640))).ravel()

    return altered(IMAGE_TOPIC, apply)


def frozen_from_third(noise):
    def fault(events):
        third = [event for event in events if event.topic == IMAGE_TOPIC][2]
        rng, still = np.random.default_rng(0), third.message.data.reshape(480, 640)
        stale = pixels_as(lambda _: rng.normal(still, noise).clip(0, 255).round().astype(np.uint8))
        return [stale([e])[0] if e.time_ns > third.time_ns else e for e in events]

    return fault


def with_second_info(frame):
    def fault(events):
        infos = [deepcopy(event) for event in events if event.topic == INFO_TOPIC]
        for event in infos:
            event.message.header.frame_id = frame
            event.message.k[[0, 4]] *= 0.8
        return [*(replace(event, time_ns=event.time_ns - 1) for event in infos), *events]

    return fault


def hung_from(parent):
    return altered("/tf_static", lambda tf: vars(tf.transforms[0].header).update(frame_id=parent))


def position_times(factor):
    def scale(message):
        position = message.transforms[0].transform.translation
        vars(position).update({axis: factor * getattr(position, axis) for axis in "xyz"})

    return scale


BASELINE = info_with(p=np.c_[CAMERA.matrix, [-0.075 * CAMERA.fx, 0, 0]].ravel())
BODY = static_link("tool0", "body", TOOL_FROM_CAMERA @ inverse(LINK_FROM_OPTICAL))
SENSOR = static_link(OPTICAL_FRAME, "other_optical", along_x(-0.075))


def applied(faults, frames):
    events = list(tour(frames))
    for fault in faults:
        events = fault(events)
    return events


@pytest.mark.parametrize(
    ("faults", "flags"),
    [
        ([], []),
        ([with_second_info("depth_optical")], []),
        ([BASELINE, added(SENSOR)], []),
        ([BASELINE], ["--stereo-frame", "own"]),
        ([added(BODY, static_link("body", OPTICAL_FRAME, LINK_FROM_OPTICAL))], []),
    ],
    ids=["right", "two cameras' info", "baseline by TF", "baseline as told", "agreeing parents"],
)
def test_where_the_data_holds_the_answer_no_pose_is_lost(run, frames, faults, flags):
    right, wrong, lines, _ = run(applied(faults, frames), *flags)
    assert (right, wrong) == (COUNT, 0) and {line["status"] for line in lines} == {"pickable"}


CONTRADICTIONS = {
    "stereo baseline": [BASELINE],
    "not an optical frame": [
        added(BODY, static_link("body", "eye", LINK_FROM_OPTICAL)),
        in_frame("body"),
    ],
    "two parents": [
        added(BODY, static_link("body", OPTICAL_FRAME, LINK_FROM_OPTICAL @ along_x(0.012)))
    ],
    "two publishers": [added(hand_eye(START_NS + 1, np.eye(4)))],
    "millimeters or centimeters": [altered("/tf_static", position_times(100))],
    "about 320x240": [info_with(k=np.array([310, 0, 160, 0, 310, 120, 0, 0, 1.0]))],
    "several calibrations": [with_second_info(OPTICAL_FRAME)],
    "another sensor": [added(SENSOR), in_frame("other_optical", [INFO_TOPIC])],
}


@pytest.mark.parametrize("cause", CONTRADICTIONS)
def test_contradictory_data_gives_no_pose_in_any_command(
    run, frames, cause, statrec, refused, capsys
):
    right, wrong, lines, said = run(applied(CONTRADICTIONS[cause], frames))
    assert (right, wrong) == (0, 0) and cause in said
    assert all(line["status"] == "fault" and cause in line["dropped"] for line in lines)
    assert cause in refused("train", "bag0", "--name", "elbow", "--out", "elbow.statrec")
    assert statrec("inspect", "bag0") == 0 and cause in capsys.readouterr().out


@pytest.mark.parametrize("noise", [0, 2])
def test_a_frozen_picture_is_not_searched(run, frames, noise):
    right, wrong, _, said = run(applied([frozen_from_third(noise)], frames))
    assert (right, wrong) == (3, 0) and "has frozen" in said


WRONG_MOUNT = calibrated_as(TOOL_FROM_CAMERA @ along_x(0.015))
SHOWN_BY_MOTION = {
    r"1[456] mm and 0\.\d degrees": ("wrong_mount", WRONG_MOUNT),
    r"(179\.\d|180\.0) degrees": ("wrong_mount", pixels_as(lambda image: image[::-1, ::-1])),
    "rides on 'tool0'": ("wrong_mount", hung_from("base_link")),
    "'tool0' in millimeters": ("wrong_mount", altered("/tf", position_times(1000))),
    r"time_offset to -0\.[23]": ("wrong_time", restamped(IMAGE_TOPIC, lambda ns: ns + STOP_NS)),
    "fy is wrong": ("wrong_calibration", info_with(k=(CAMERA.matrix * [1, 1.04, 1]).ravel())),
}


@pytest.mark.parametrize("message", SHOWN_BY_MOTION)
def test_motion_reveals_the_rest_within_four_poses(run, frames, message):
    reason, fault = SHOWN_BY_MOTION[message]
    right, wrong, lines, said = run(applied([fault], frames))
    last = [line for line in lines if line["detections"]][-1]
    assert right + wrong <= 4 and re.search(message, said) and re.search(message, last["fault"])
    assert (last["status"], last["detections"][0]["reason"]) == ("fault", reason)


def test_the_printed_mount_fits_and_mends_a_running_localizer(run, frames):
    said = run(applied([WRONG_MOUNT], frames))[-1]
    numbers = [float(number) for number in re.findall(r"--q?[xyzw] (\S+)", said)]
    pasted = hand_eye(START_NS + 8 * STOP_NS, from_quaternion(numbers[:3], numbers[3:]))
    right, _, lines, _ = run(applied([WRONG_MOUNT, added(pasted)], frames))
    assert right == 2 and [line["status"] for line in lines[-3:]] == [
        "fault",
        "pickable",
        "pickable",
    ]


def test_mirrored_images_are_named(run, frames):
    right, wrong, _, said = run(applied([pixels_as(lambda image: image[:, ::-1])], frames))
    assert (right, wrong) == (0, 0) and "mirror" in said


def rectified_tour(count):
    """Rectified images on a topic whose name does not say so."""
    frames = [
        replace(frame, image=render(RECTIFIED, pose, [(ELBOW, TRUTH)]))
        for frame, pose in zip(teaching_frames(ELBOW, count), teaching_poses(count), strict=True)
    ]
    p = np.c_[RECTIFIED.matrix, np.zeros(3)].ravel()
    return info_with(d=np.array([-0.3, 0.1, 0, 0, 0]), p=p)(tour(frames))


def test_the_images_overrule_their_topic_while_localizing(run):
    right, wrong, _, said = run(rectified_tour(12))
    assert right >= 6 and wrong <= 4 and "Set rectified to true" in said


def test_the_images_overrule_their_topic_while_training(statrec, part, capsys):
    write_bag(Path("bag"), rectified_tour(32))
    assert statrec("train", "bag", "--name", "elbow", "--out", "elbow.statrec", *part) == 0
    said = capsys.readouterr().err
    assert "Set rectified to true" in said and "show no error" in said
