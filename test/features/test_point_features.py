import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from statrec_ros.features.edges import canny_pixels, find_edges
from statrec_ros.features.lookup import REACH, edge_distances
from statrec_ros.features.points import CELL
from statrec_ros.features.pyramid import (
    PyramidLevel,
    color_bins,
    filter_by_color,
    histogram_of_colors,
    weigh_by_color,
)
from statrec_ros.geometry.camera import Camera

SIDE = 96
CAMERA = Camera(SIDE, SIDE, 100.0, 100.0, 48.0, 48.0)
Y, X = np.mgrid[:SIDE, :SIDE]
ANGLES = st.floats(0, 2 * np.pi)


def beyond(angle, point, blur=0.7):
    """The blurred half plane whose normal has this angle."""
    return ndtr(((X - point[0]) * np.cos(angle) + (Y - point[1]) * np.sin(angle)) / blur)


def gray(share):
    return np.rint(60 + 120 * share).astype(np.uint8)


def central(points):
    return np.abs(points - 48).max(axis=1) < 40


@given(ANGLES, st.floats(47, 49))
def test_edge_points_lie_on_the_edge_with_its_normal(angle, x):
    edges = find_edges(gray(beyond(angle, (x, 48))))
    normal, kept = np.array([np.cos(angle), np.sin(angle)]), central(edges.points)
    assert kept.sum() > 55
    assert np.abs((edges.points[kept] - (x, 48)) @ normal).max() < 0.08
    assert (edges.normals[kept] @ normal).min() > np.cos(np.radians(2))


@given(ANGLES)
def test_weights_add_up_to_the_contours_length(angle):
    radius = 25 + angle
    disc = ndtr((radius - np.hypot(X - 48 - np.cos(angle), Y - 48)) / 0.7)
    features = PyramidLevel.of(gray(disc), CAMERA).features
    assert features.is_edge.all()
    assert features.weights.sum() == pytest.approx(2 * np.pi * radius, rel=0.03)


def test_corners_lie_where_their_arms_cross():
    found = []
    for angle in np.arange(0.1, 6.2, 0.3):
        apex = (48 + np.sin(5 * angle), 48.3)
        image = gray(beyond(angle, apex) * beyond(angle + np.pi / 2, apex))
        features = PyramidLevel.of(image, CAMERA).features
        found += [np.linalg.norm(corner - apex) for corner in features.points[~features.is_edge]]
    assert len(found) >= 15
    assert max(found) < 0.4


def test_a_soft_shadow_and_noise_hardly_count():
    shadow = 0.4 * beyond(np.pi, (25, 0), blur=4)
    noise = np.random.default_rng(0).normal(0, 0.015, X.shape)
    features = PyramidLevel.of(gray(beyond(0, (70, 0)) - shadow + noise), CAMERA).features
    assert (
        features.weights @ (np.abs(features.points[:, 0] - 70) > 1) < 0.03 * features.weights.sum()
    )


def test_an_image_that_is_out_of_focus_keeps_its_edges():
    assert (
        PyramidLevel.of(gray(beyond(0.3, (48, 48), blur=2.5)), CAMERA).features.weights.sum() > 80
    )


def test_a_blank_image_has_no_features():
    assert len(PyramidLevel.of(gray(0 * X), CAMERA).features.points) == 0


@given(st.integers(0, 1000))
def test_each_cell_lists_its_own_points_also_in_a_subset(seed):
    rng = np.random.default_rng(seed)
    image = gray(cv2.GaussianBlur(rng.normal(size=X.shape), (0, 0), 4) > 0)
    features = PyramidLevel.of(image, CAMERA).features
    features = features.subset(rng.random(len(features.points)) < 0.5)
    columns, rows = np.clip(features.points // CELL, 0, SIDE // CELL - 1).astype(int).T
    index = np.arange(len(rows))
    assert np.all(
        (features.starts[rows, columns] <= index) & (index < features.starts[rows, columns + 1])
    )


@given(ANGLES, st.floats(-8, 8))
def test_the_table_finds_a_parallel_edge_and_no_crossing_one(angle, offset):
    level = PyramidLevel.of(gray(beyond(angle, (48, 48))), CAMERA)
    nx, ny = np.cos(angle), np.sin(angle)
    pixels = np.array([(48 + offset * nx, 48 + offset * ny)] * 2)
    parallel, crossing = edge_distances(level.nearest, pixels, np.array([(-nx, -ny), (ny, -nx)]))
    assert parallel == pytest.approx(abs(offset), abs=0.2)
    assert crossing > REACH


@given(st.integers(0, 1000), st.integers(20, 70))
def test_edge_pixels_are_those_of_opencvs_canny(seed, width):
    image = gray(
        3
        * cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(50, width)), (0, 0), 2).clip(
            -0.15, 0.5
        )
    )
    dx, dy = (cv2.Sobel(image, cv2.CV_16S, *order, ksize=5) for order in ((1, 0), (0, 1)))
    for slopes in (dx, dy):
        slopes[:2] = slopes[-2:] = slopes[:, :2] = slopes[:, -2:] = 0
    expected = np.flatnonzero(cv2.Canny(dx, dy, 700, 1800, L2gradient=True))
    found = canny_pixels(dx, dy, 700.0, 1800.0, 2)
    assert len(np.setxor1d(found, expected)) <= 0.01 * len(expected)


def test_a_color_histogram_keeps_or_favors_the_edges_of_its_color():
    image = np.full((SIDE, SIDE, 3), 120, np.uint8)
    cv2.circle(image, (25, 48), 15, (40, 60, 200), -1, cv2.LINE_AA)
    cv2.circle(image, (70, 48), 15, (200, 60, 40), -1, cv2.LINE_AA)
    level, red = (
        PyramidLevel.of(image, CAMERA),
        histogram_of_colors(color_bins(image[44:52, 20:30])),
    )
    points = filter_by_color(level, red, 0.1).features.points
    assert len(points) > 70
    assert points[:, 0].max() < 48 < level.features.points[:, 0].max()
    weighted = weigh_by_color(level, red).features
    own = weighted.points[:, 0] < 48
    assert weighted.weights[~own].sum() == pytest.approx(
        level.features.weights @ (level.features.points[:, 0] > 48), rel=0.05
    )
    assert np.median(weighted.clutter[~own]) > 2 * np.median(weighted.clutter[own])
    colorless = PyramidLevel.of(np.dstack([image[..., 2]] * 3), CAMERA)
    assert filter_by_color(colorless, red, 0.1) is colorless
