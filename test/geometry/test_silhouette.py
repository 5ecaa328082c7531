import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.geometry.silhouette import SIDE, Silhouette, cell_centers, dilate, uncovered, union

GRID = np.array([[10.0, -20.0, 3.0]])


def blob(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(SIDE, SIDE)), (0, 0), 3)
    return np.uint8(noise > 0.02)


def packed(mask):
    return Silhouette(np.packbits(mask, axis=1, bitorder="little").view(np.uint64).T.copy(), GRID)


@given(st.integers(0, 1000), st.integers(-3, 3))
def test_growing_is_opencvs_morphology(seed, cells):
    operation = cv2.dilate if cells > 0 else cv2.erode
    expected = operation(blob(seed), np.ones((2 * abs(cells) + 1,) * 2, np.uint8))
    assert np.array_equal(dilate(packed(blob(seed)), cells).rows, packed(expected).rows)


@given(st.integers(0, 1000))
def test_a_union_covers_the_cells_of_each_and_nothing_else(seed):
    masks = blob(seed), blob(seed + 1)
    every = cell_centers(packed(np.ones((SIDE, SIDE), np.uint8)))
    both = union([packed(mask) for mask in masks])
    assert np.array_equal(~uncovered(both, every + 1.4, 1.0), (masks[0] | masks[1]).ravel() > 0)
    assert uncovered(both, every + 3 * SIDE, 1.0).all()
