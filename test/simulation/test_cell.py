import cv2
import numpy as np
import pytest

from statrec_ros.geometry.poses import inverse, transform
from statrec_ros.simulation.cell import CAMERA, WORKPLACE, looking_at, take_frame, teaching_views
from statrec_ros.simulation.solids import ANVIL, CROSS, ELBOW, RAMP


def test_the_camera_is_upright_and_looks_at_its_target():
    camera_from_base = inverse(looking_at((0.4, 0.1, 0.0), azimuth=1.0, distance=0.3))
    target, above = transform(camera_from_base, np.array([[0.4, 0.1, 0.0], [0.4, 0.1, 0.1]]))
    assert target == pytest.approx([0, 0, 0.3])
    assert above[0] == pytest.approx(0) and above[1] < 0


def test_the_outline_is_where_the_truth_puts_it():
    pose = ELBOW.resting(*WORKPLACE, yaw=0.4)
    from_above = looking_at(transform(pose, np.array([-0.03, -0.02, 0.0])), elevation=np.pi / 2)
    image = take_frame([(ELBOW, pose)], from_above, light=(0, 0, 1)).image.astype(float)
    top = CAMERA.project(transform(inverse(from_above) @ pose, ELBOW.faces[1]))
    truth = cv2.moments(top.astype(np.float32))
    seen = cv2.moments((image > (np.median(image) * 0.88 + 255 * ELBOW.albedo) / 2).astype("u1"))
    assert seen["m00"] == pytest.approx(truth["m00"], rel=0.005)
    for moment in ("m10", "m01"):
        assert seen[moment] / seen["m00"] == pytest.approx(truth[moment] / truth["m00"], abs=0.1)


@pytest.mark.parametrize("solid", [ELBOW, RAMP, ANVIL, CROSS], ids=lambda solid: solid.name)
def test_teaching_views_show_the_part_inside_its_box(solid):
    for view in teaching_views(solid, count=3):
        box = CAMERA.project(transform(view.camera_from_object, solid.part.corners))
        bright = np.argwhere(view.image > 100)[:, ::-1]
        assert len(bright) > 4000
        assert (bright >= box.min(axis=0)).all() and (bright <= box.max(axis=0)).all()


def test_the_seed_decides_the_image():
    first, again, other = (take_frame([], seed=seed).image for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
