import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera

POINT = np.array([[0.12, -0.08, 0.4]])
RADIUS = np.hypot(0.3, 0.2)
ANGLE = np.arctan(RADIUS)
LENSES = {
    "short": ((-0.2,), False, 1 - 0.2 * RADIUS**2),
    "rational": (
        (0.1, 0, 0, 0, 0, 0.4, 0, 0),
        False,
        (1 + 0.1 * RADIUS**2) / (1 + 0.4 * RADIUS**2),
    ),
    "fisheye": ((0.05, 0, 0, 0), True, ANGLE * (1 + 0.05 * ANGLE**2) / RADIUS),
    "ideal fisheye": ((), True, ANGLE / RADIUS),
}


@pytest.mark.parametrize("lens", LENSES)
def test_a_lens_moves_a_point_by_its_formula_and_undistort_moves_it_back(lens):
    distortion, fisheye, stretch = LENSES[lens]
    camera = Camera(320, 240, 300.0, 310.0, 160.0, 120.0, distortion, fisheye)
    u, v = 160 + 300 * 0.3 * stretch, 120 - 310 * 0.2 * stretch
    assert camera.project(POINT)[0] == pytest.approx([u, v])
    rows, columns = np.mgrid[:240, :320]
    spot = 255 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 8)
    m = cv2.moments(camera.undistort(spot.round().astype(np.uint8)))
    assert [m["m10"] / m["m00"], m["m01"] / m["m00"]] == pytest.approx([250, 58], abs=0.1)


def test_an_uncalibrated_or_huge_camera_is_refused():
    with pytest.raises(InputError, match="not calibrated"):
        Camera(640, 480, 0.0, 0.0, 0.0, 0.0)
    with pytest.raises(InputError, match="25 megapixels"):
        Camera(10_000, 10_000, 500.0, 500.0, 0.0, 0.0)


@given(st.floats(-1, 1), st.floats(-1, 1), st.floats(0.2, 1))
def test_a_window_shows_its_sphere_as_the_whole_undistorted_image_does(x, y, z):
    camera = Camera(160, 120, 150.0, 140.0, 81.0, 58.0, (-0.2, 0.05, 0.001, 0.0))
    image = np.random.default_rng(0).integers(0, 256, (120, 160), np.uint8)
    window = camera.window_around([((x, y, z), 0.05)])
    part, cropped = camera.undistort(image, window), camera.cropped(window)
    assert np.array_equal(part, camera.undistort(image)[window])
    assert part.shape == (cropped.height, cropped.width) >= (16, 16)
    points = np.add((x, y, z), 0.045 * np.vstack([np.eye(3), -np.eye(3)]))
    whole, within = camera.pinhole.project(points), cropped.project(points)
    seen = within[np.all((whole > 0) & (whole < (159, 119)), axis=1)]
    assert np.all((seen > -1) & (seen < (cropped.width + 1, cropped.height + 1)))
