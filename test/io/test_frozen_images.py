import numpy as np

from statrec_ros.errors import Dropped
from statrec_ros.geometry.poses import rigid
from statrec_ros.io.camera_streams import FrozenImageCheck, HandPose

PICTURES = dict(
    zip("ABC", np.random.default_rng(0).integers(256, size=(3, 60, 80), dtype="u1"), strict=True)
)


def outcomes(stream):
    """Each word is a picture and the arm's position in decimeters. An x marks a dropped one."""
    check, marks = FrozenImageCheck(), ""
    for picture, position in stream.split():
        try:
            hand = HandPose(rigid(np.eye(3), (int(position) / 10, 0, 0)), 0.0)
            check.require_fresh(PICTURES[picture], hand)
            marks += "."
        except Dropped:
            marks += "x"
    return marks


def test_a_simulator_without_noise_recovers_from_wrong_stamps():
    assert outcomes("A0 B1 C2 B0 A1 B2 A0 A0 B1 C2 B1 A0") == "...xxxx....."
    assert outcomes("A0 B1 A1 A0 A0 B1") == "..x..."


def test_a_frozen_camera_does_not_recover_when_the_arm_rests_or_returns():
    assert outcomes("B1 A0 A1 A1 A0 A0") == "..xxxx"
    assert outcomes("A0 B1 A2 A2 A2") == "..xxx"


def test_nor_does_a_driver_that_goes_round_its_buffers():
    assert outcomes("A0 B0 A1 B1 A0 B0 A0 B0") == "..xxxxxx"
