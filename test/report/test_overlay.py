import numpy as np
import pytest

from statrec_ros.geometry.poses import PoseEstimate, inverse, transform
from statrec_ros.localization.detection import Detection, Reason, Result
from statrec_ros.report.captions import Caption, draw_captions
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


def test_twenty_captions_stay_apart_and_in_the_image_by_getting_shorter():
    corners = np.argwhere(np.ones((5, 4)))[:, None] * 60 + [(-20, -20), (40, 40)]
    texts = [[f"{n} bracket uncertain_position", f"{n}"] for n in range(20)]
    captions = [Caption(*pair, GOOD, centered=True) for pair in zip(corners, texts, strict=True)]
    canvas, uses = np.zeros((240, 320, 3), np.uint8), np.zeros((240, 320), int)
    boxes = draw_captions(canvas, captions)
    for box in boxes:
        uses[box] += 1
        assert canvas[box].any() and box[0].stop <= 240 and box[1].stop <= 320
    assert len(boxes) == 20 and uses.max() == 1 and not canvas[uses == 0].any()
