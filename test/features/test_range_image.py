from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from statrec_ros.features.range_image import RangeImage, find_range_edges
from statrec_ros.geometry.poses import transform
from statrec_ros.simulation.cell import CAMERA, DISTANCE, WORKPLACE, looking_at
from statrec_ros.simulation.solids import ELBOW, render_depth

PLACED = ELBOW.resting(*WORKPLACE)


def edges_of(depth):
    return find_range_edges(RangeImage.of(depth.round(3), CAMERA))


def along(faces):
    way = np.linspace(0, 1, 300)[:, None, None]
    lines = [(way * face + (1 - way) * np.roll(face, 1, axis=0)).reshape(-1, 3) for face in faces]
    return transform(PLACED, np.concatenate(lines))


@settings(max_examples=8)
@given(st.floats(0, 6.28), st.floats(0.6, 1.55))
def test_features_lie_on_the_solids_edges_and_cover_its_top(azimuth, elevation):
    view = looking_at(azimuth=azimuth, elevation=elevation)
    points = transform(view, edges_of(render_depth(CAMERA, view, [(ELBOW, PLACED)])).points)
    inset = 3 * DISTANCE / CAMERA.fx / np.sin(elevation)  # 3 px, on the foreshortened top
    assert np.quantile(cKDTree(along(ELBOW.faces)).query(points)[0], 0.95) < inset
    assert np.quantile(cKDTree(points).query(along(ELBOW.faces[1:2]))[0], 0.9) < inset


@pytest.mark.parametrize(("elevation", "distance"), [(0.6, 0.4), (1.5, 0.4), (1.45, 0.2)])
def test_a_table_in_whole_millimetres_has_none(elevation, distance):
    view = looking_at(elevation=elevation, distance=distance)
    assert not len(edges_of(render_depth(CAMERA, view, [])).points)


@pytest.mark.parametrize("value", [0.0, np.nan, np.inf, -1.0])
def test_nor_has_depth_that_is_all_holes(value):
    assert not len(edges_of(np.full((480, 640), value)).points)


def test_a_lens_is_undone_without_blending_surfaces():
    camera = replace(CAMERA, distortion=(-0.25, 0.08, 0.0, 0.0))
    raw = np.indices((480, 640))[::-1].reshape(2, -1).T.astype(float)
    rays = cv2.undistortPoints(raw[:, None], camera.matrix, np.array(camera.distortion))
    step = np.where(rays[:, 0, 0] > 0.4, 0.5, 0.4).reshape(480, 640).astype(np.float32)
    depth = RangeImage.of(step, camera).depth
    assert set(np.unique(depth)) == set(np.unique(step))
    assert np.abs(np.argmax(depth > 0.45, axis=1) - (CAMERA.cx + 0.4 * CAMERA.fx)).max() < 2
