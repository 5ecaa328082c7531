import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.geometry.directions import field_of_view_at, fixation_point, look_at_point
from statrec_ros.geometry.poses import from_rpy, inverse, transform
from statrec_ros.simulation.cell import CAMERA, looking_at

TARGET = np.array([0.4, -0.1, 0.05])
CAMERAS = [looking_at(TARGET, azimuth, 0.9, 0.4) for azimuth in range(6)]


@given(st.integers(0, 10**6), st.sampled_from([0.0, 1.0]))
def test_a_camera_that_only_turns_has_no_focus(seed, reach):
    rng = np.random.default_rng(seed)
    place = reach * rng.uniform(-1, 1, 3)
    assert fixation_point([from_rpy(place, *rng.uniform(-0.4, 0.4, 3)) for _ in range(12)]) is None


def test_the_field_spans_the_image():
    width, height = field_of_view_at(TARGET, CAMERAS, CAMERA)
    center = transform(inverse(CAMERAS[0]), TARGET)
    near, far = CAMERA.project(center + np.array([(0, 0, 0), (width, height, 0)]))
    assert far - near == pytest.approx((CAMERA.width, CAMERA.height))


def test_a_hint_holds_only_if_the_cameras_see_it():
    beside = np.add(TARGET, (0.03, 0, 0))
    assert look_at_point(CAMERAS, CAMERA, beside) == pytest.approx(beside)
    for hint in (None, np.add(TARGET, (2, 0, 0)), np.add(TARGET, (0, 0, 5))):
        assert look_at_point(CAMERAS, CAMERA, hint) == pytest.approx(TARGET)
    assert look_at_point([], CAMERA, beside) is None
