"""From the bag of any camera, or with any timing, to the right pose or to none that is pickable."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.faults import altered, restamped
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import from_quaternion, rigid
from statrec_ros.simulation.cell import (
    CAMERA,
    IMAGE_TOPIC,
    INFO_TOPIC,
    film,
    looking_at,
    take_frame,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW, render

TRUTH = ELBOW.resting(0.54, 0.07, 1.1)
SCENE = [(ELBOW, TRUTH)]
RECTIFIED = Camera(640, 480, 570.0, 570.0, 300.0, 250.0)
R = Rotation.from_rotvec([0.01, -0.03, 0.02]).as_matrix()


@pytest.fixture
def detections(localize, elbow_file, tmp_path_factory):
    """The one detection in each frame of a recording, with its `pose`."""

    def run(events, *flags):
        write_bag(bag := tmp_path_factory.mktemp("cameras") / "bag", events)
        lines = localize(bag, elbow_file, "--frame", "base_link", "--no-tracking", *flags)
        found = [only for line in lines for only in line["detections"]]
        return [f | {"pose": from_quaternion(f["position"], f["orientation"])} for f in found]

    return run


def synced(image, **info):
    """The events of one image from `looking_at()`, with these fields in its CameraInfo."""
    events = tour([replace(take_frame([]), image=image)])
    return altered(INFO_TOPIC, lambda message: vars(message).update(info))(events)


def projection(camera, baseline=0.0):
    return np.c_[camera.matrix, [-camera.fx * baseline, 0, 0]].ravel()


@pytest.mark.parametrize(
    ("lens", "d"),
    [
        ("plumb_bob", [-0.28, 0.07, 0.001, -0.002, 0.0]),
        ("rational_polynomial", [0.33, -0.07, 0, 0, -0.003, 0.73, -0.04, -0.02]),
        ("equidistant", [-0.003, 0.014, -0.017, 0.012]),
    ],
)
def test_raw_and_rectified_images_give_the_same_pose(detections, assert_near, lens, d):
    d, k, pixels = np.array(d), CAMERA.matrix, np.dstack(np.meshgrid(range(640), range(480)))
    undistort = cv2.fisheye.undistortPoints if lens == "equidistant" else cv2.undistortPoints
    ideal = undistort(pixels.reshape(-1, 1, 2).astype("f4"), k, d, P=k).reshape(480, 640, 2)
    raw = cv2.remap(take_frame(SCENE).image, ideal, None, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)
    rectified = render(RECTIFIED, looking_at() @ rigid(R.T), SCENE)
    info = {"distortion_model": lens, "d": d, "r": R.ravel(), "p": projection(RECTIFIED)}
    for image, choice in ((raw, "false"), (rectified, "true")):
        (found,) = detections(synced(image, **info), "--rectified", choice)
        assert_near(found["pose"], TRUTH)


def test_a_stereo_pairs_second_camera(detections, assert_near):
    image = render(CAMERA, looking_at() @ rigid(np.eye(3), (0.06, 0, 0)), SCENE)
    for rectified in ("true", "false"):
        flags = ["--rectified", rectified, "--stereo-frame", "first"]
        (found,) = detections(synced(image, p=projection(CAMERA, 0.06)), *flags)
        assert_near(found["pose"], TRUTH)


def test_binning_and_a_region_of_interest(detections, assert_near):
    sensor = Camera(1280, 960, 1240.0, 1240.0, 639.5, 479.5)
    crop = render(sensor, looking_at(), SCENE)[100:900, 160:1200]
    events = synced(cv2.resize(crop, (520, 400), interpolation=cv2.INTER_AREA))

    def describe(info):
        vars(info).update(width=1280, height=960, k=sensor.matrix.ravel(), binning_x=2, binning_y=2)
        vars(info.roi).update(x_offset=160, y_offset=100, width=1040, height=800)

    (found,) = detections(altered(INFO_TOPIC, describe)(events))
    assert_near(found["pose"], TRUTH)


@pytest.fixture(scope="module")
def slowing_arm():
    """An arm that moves at 0.3 m/s for eight frames, and then rests."""
    shifts = 0.01 * np.minimum(np.arange(16) - 8, 0)
    return [take_frame(SCENE, rigid(np.eye(3), (0, y, 0)) @ looking_at()) for y in shifts]


@pytest.mark.parametrize("error", [0.03, -0.03, 0.1, -0.1])
def test_with_wrong_stamps_a_pose_is_pickable_once_the_arm_slows(detections, slowing_arm, error):
    events = restamped(IMAGE_TOPIC, lambda ns: ns + round(error * 1e9))(film(slowing_arm))
    found = detections(events)
    errors = [np.linalg.norm(each["pose"][:3, 3] - TRUTH[:3, 3]) for each in found]
    sigmas = [np.sqrt(np.reshape(each["covariance"], (6, 6))[:3, :3].trace()) for each in found]
    assert errors[1] > 0.005 and not found[1]["pickable"] and found[-1]["pickable"]
    assert np.all(errors < 3 * np.array(sigmas) + 0.001)


def test_time_offset_corrects_a_known_error(detections, slowing_arm, assert_near):
    events = restamped(IMAGE_TOPIC, lambda ns: ns + 10**8)(film(slowing_arm[:5]))
    exact = "--stamp-uncertainty", 0.001, "--readout-time", 0
    found = detections(events, "--time-offset", -0.1, *exact)
    assert [each["pickable"] for each in found] == [True] * 5
    for each in found:
        assert_near(each["pose"], TRUTH)
