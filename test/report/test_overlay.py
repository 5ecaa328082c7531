import numpy as np
import pytest

from statrec_ros.geometry.poses import PoseEstimate, inverse, transform
from statrec_ros.localization.detection import Detection, Reason, Result
from statrec_ros.report.overlay import DOUBTFUL, GOOD, draw_result
from statrec_ros.simulation.cell import CAMERA, looking_at, take_frame
from statrec_ros.simulation.solids import ELBOW


def drawn(pose, reason=None):
    found = Detection("elbow", 1.0, reason, (0.0, 0.0), 0, "axes", PoseEstimate(pose, np.eye(6)))
    return draw_result(Result(take_frame([]), [found]), {"elbow": ELBOW.part}).astype(int)


@pytest.mark.parametrize(("reason", "color"), [(None, GOOD), (Reason.LOW_SCORE, DOUBTFUL)])
def test_the_box_is_drawn_where_the_camera_sees_it(reason, color):
    pose = ELBOW.resting(0.52, 0.04, 0.7)
    picture = drawn(pose, reason)
    for u, v in CAMERA.project(transform(inverse(looking_at()) @ pose, ELBOW.part.corners)):
        around = picture[round(v) - 1 : round(v) + 2, round(u) - 1 : round(u) + 2]
        assert np.abs(around - color).max(axis=2).min() < 50


def test_a_part_behind_the_camera_is_not_drawn():
    assert np.ptp(drawn(looking_at(distance=0.6)), axis=2).max() == 0
