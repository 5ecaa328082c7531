import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.features.range_image import RangeImage
from statrec_ros.geometry.camera import Camera

CAMERA = Camera(160, 120, 600.0, 600.0, 79.5, 59.5)
Y, X = np.indices((120, 160))


def across(angle):
    """Each pixel's signed distance from a line through the image's middle."""
    return (X - 79.5) * np.cos(angle) + (Y - 59.5) * np.sin(angle)


def edge_points(depth):
    found = RangeImage.of(depth.astype(np.float32), CAMERA).contours
    keep = (found.salience > 0.5) & (np.abs(found.points - (80, 60)).max(axis=1) < 45)
    return found.points[keep], found.normals[keep]


@settings(max_examples=20)
@given(st.floats(0, np.pi), st.sampled_from(["step", "ridge", "valley"]))
def test_a_step_or_a_crease_gives_one_contour_in_its_place(angle, kind):
    gap, pixel = across(angle), 0.5 / 600
    heights = {"step": 30.0 * (gap > 0), "ridge": 0.6 * np.abs(gap), "valley": -0.6 * np.abs(gap)}
    points, normals = edge_points(0.5 + pixel * heights[kind])
    normal = np.array([np.cos(angle), np.sin(angle)])
    assert 75 < len(points) < 190
    assert np.abs((points - (79.5, 59.5)) @ normal).max() < 1
    assert np.median(np.abs(normals @ normal)) > 0.97


@pytest.mark.parametrize("slope", [0.0, 2.0])
def test_a_noisy_plane_with_holes_has_none_at_any_slope(slope):
    rng = np.random.default_rng(0)
    depth = 0.5 / (1 + slope * across(0.4) / 600) + rng.normal(0, 0.0003, X.shape)
    depth[rng.random(X.shape) < 0.05] = 0
    depth[20:60, 30:70] = np.nan
    assert len(edge_points(depth)[0]) < 10


def test_an_edge_has_the_depth_of_its_near_side_and_a_large_hole_has_none():
    depth = np.where(X < 80, 0.4, 0.6).astype(np.float32)
    depth[:40, :40] = 0
    depths = RangeImage.of(depth, CAMERA).edge_depths
    assert depths[[90, 90, 90, 20], [79, 81, 90, 20]] == pytest.approx([0.4, 0.4, 0.6, 0])
