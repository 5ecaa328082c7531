import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from statrec_ros.io.messages import BIT_DEPTHS, WINDOW, BitDepth
from statrec_ros.io.sequences import image_files, stills_of

SCENE = np.random.default_rng(0).integers(0, 256, (240, 320)).astype("u2")
DIM = SCENE // 5
HOT = tuple(np.random.default_rng(1).integers(0, SCENE.shape, (255, 2)).T)


def scaled(*images):
    depth = BitDepth()
    return [depth.to_eight_bits(image) for image in images]


@given(
    st.sampled_from(BIT_DEPTHS),
    st.sampled_from([np.s_[7, 9], np.s_[:2], np.s_[:, 100], HOT, np.s_[4:8, 4:8]]),
    st.integers(0, 0xFFFF),
)
@example(8, HOT, 256)
def test_outliers_change_no_other_pixel(bits, where, value):
    values, expected = SCENE << (bits - 8), SCENE.copy()
    values[where], expected[where] = value, min(value >> (bits - 8), 255)
    assert np.array_equal(scaled(values)[0], expected)


def test_a_glare_that_is_marked_invalid_is_an_outlier_however_large():
    values = SCENE << 4
    values[:100] = 0xFFFF
    assert np.array_equal(scaled(values)[0][100:], SCENE[100:])


def test_a_small_bright_part_is_no_outlier():
    expected = DIM.copy()
    expected[50:60, 50:60] = 200
    assert np.array_equal(scaled(expected << 4)[0], expected)


def test_the_scale_stays_when_the_bright_part_leaves():
    _, *later = scaled(SCENE << 4, *[DIM << 4] * 2 * WINDOW)
    assert all(np.array_equal(image, DIM) for image in later)


def test_the_scale_settles_after_a_dark_start():
    _, bright, _, _, dim = scaled(*(image << 4 for image in (DIM, SCENE, DIM, SCENE, DIM)))
    assert np.array_equal(bright, SCENE) and np.array_equal(dim, DIM)


@pytest.mark.parametrize(("before", "blind"), [(1, 0), (0, WINDOW)])
def test_a_garbled_image_does_not_blind_the_camera_for_good(before, blind):
    images = scaled(*[SCENE << 4] * before, SCENE << 8, *[SCENE << 4] * (blind + 1))
    assert np.array_equal(images[-1], SCENE)


def test_a_folders_images_share_one_scale(tmp_path):
    for number, image in enumerate([SCENE, DIM]):
        cv2.imwrite(str(tmp_path / f"{number}.png"), image << 4)
    images = [still.read() for still in stills_of(image_files(tmp_path))]
    assert np.array_equal(images, [SCENE, DIM])
