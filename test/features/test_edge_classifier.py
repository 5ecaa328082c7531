import cv2
import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.features.contours import SMOOTH_COSINE, trace_contours
from statrec_ros.features.edge_classifier import (
    CONTEXT,
    MIN_CONTRAST,
    OFFSETS,
    PIECE,
    PROFILE,
    describe_pieces,
)
from statrec_ros.features.edges import DARK_OFFSET, find_edges
from statrec_ros.features.points import find_candidates

SIDE = 96
Y, X = (np.mgrid[: 4 * SIDE, : 4 * SIDE] + 0.5) / 4 - 0.5 - 48
TABLE = np.array([0.08, 0.2, 0.06])


def photographed(light):
    """Through a lens, a sensor and its gamma, from four times the resolution."""
    light = cv2.GaussianBlur(
        cv2.resize(light, (SIDE, SIDE), None, 0, 0, cv2.INTER_AREA), (0, 0), 0.7
    )
    noise = np.random.default_rng(0).normal(0, 1, light.shape)
    return np.uint8((255 * light ** (1 / 2.2) + noise).clip(0, 255))


def blobs(seed):
    rng = np.random.default_rng(seed)
    regions = cv2.GaussianBlur(rng.normal(size=(SIDE, SIDE, 3)), (0, 0), 5) > 0
    image = cv2.GaussianBlur(np.uint8(regions * rng.uniform(60, 200, 3) + 30), (0, 0), 0.8)
    edges = find_edges(image)
    return image, edges, trace_contours(edges, SIDE)


def offsets_and_salience(image, angle, classify):
    found = find_candidates(image, classify=classify)
    middle = np.hypot(*(found.points - 48).T) < 40
    return (found.points[middle] - 48) @ [np.cos(angle), np.sin(angle)], found.salience[middle]


@given(st.integers(0, 1000))
def test_segments_list_each_point_once_and_in_order(seed):
    _, edges, contours = blobs(seed)
    assert sorted(contours.order) == list(range(len(edges.points)))
    first, second = contours.order[:-1], contours.order[1:]
    same = contours.labels[first] == contours.labels[second]
    assert np.array_equal(np.flatnonzero(~same) + 1, contours.starts[1:-1])
    assert np.array_equal(contours.after[first[same]], second[same])
    assert (
        np.sum(edges.normals[first] * edges.normals[second], 1)[same].min(initial=1) > SMOOTH_COSINE
    )
    assert contours.lengths == pytest.approx(np.bincount(contours.labels, contours.spans))


@given(st.integers(0, 1000))
def test_the_inputs_are_the_profiles_across_each_piece_and_its_neighbors(seed):
    image, edges, contours = blobs(seed)
    (middles, of_points), inputs = describe_pieces(image, edges, contours)
    assert set(np.bincount(of_points[of_points >= 0])) <= set(range(PIECE, 2 * PIECE))
    x, y = (edges.points[middles] + OFFSETS[:, None, None] * edges.normals[middles]).T
    at = np.clip([y, x], 0, SIDE - 1.01)
    b, g, r = (
        np.log(scipy.ndimage.map_coordinates(channel, at, float, order=1) + DARK_OFFSET)
        for channel in image.transpose(2, 0, 1)
    )
    profiles = np.stack([(b + g + r) / 3, b - r, 1.15 * (g - (b + r) / 2)], axis=1)
    profiles -= profiles[..., 7:9].mean(axis=2, keepdims=True)
    contrast = np.sqrt(np.square(profiles[..., 5:11]).sum(axis=(1, 2)) / 6) + MIN_CONTRAST
    pieces, labels = np.arange(len(middles)), contours.labels[middles]
    near = (np.abs(pieces[:, None] - pieces) <= CONTEXT) & (labels[:, None] == labels)
    own = profiles.reshape(-1, PROFILE)
    both = np.hstack([own, near @ own / near.sum(axis=1, keepdims=True)])
    expected = both / (2 * contrast[:, None] + np.abs(both))
    assert np.abs(inputs[:, : 2 * PROFILE] - expected).max(initial=0) < 2e-3


@given(st.floats(0, 2 * np.pi))
def test_a_plain_step_is_kept_in_its_place(angle):
    beyond = X * np.cos(angle) + Y * np.sin(angle) > 0
    image = photographed(np.where(beyond[..., None], (0.5, 0.4, 0.4), TABLE))
    offsets, salience = offsets_and_salience(image, angle, classify=True)
    plain = offsets_and_salience(image, angle, classify=False)[0]
    assert np.abs(offsets).max() <= np.abs(plain).max() + 0.05 and salience.min() > 0.85


@pytest.mark.parametrize("angle", [0.2, 1.0, 2.4, 4.0])
def test_a_rod_s_outline_outweighs_its_shadow_and_its_highlight(angle):
    across = (X * np.cos(angle) + Y * np.sin(angle))[..., None]
    sine = np.clip(across / 14, -1, 1)
    facing = np.cos(np.arcsin(sine) - 0.3).clip(0)
    rod = 0.03 + 0.35 * facing**1.5 + 0.5 * facing**80
    table = TABLE * (1 - 0.55 * scipy.special.ndtr((across + 26) / 0.8) * (across < 0))
    image = photographed(np.where(np.abs(across) < 14, rod, table))

    def share_on_outline(classify):
        offsets, salience = offsets_and_salience(image, angle, classify)
        return np.average(np.abs(np.abs(offsets) - 14) < 0.8, weights=salience)

    assert share_on_outline(True) > max(0.5, 2.5 * share_on_outline(False))


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (40, 3, 3), (SIDE, SIDE, 3)])
def test_an_image_without_edges_has_no_candidates(shape):
    assert not len(find_candidates(np.full(shape, 90, np.uint8), classify=True).points)
