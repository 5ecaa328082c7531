"""Sampling, smoothing, simplifying and rendering meshes, against a ball's and a box's formulas."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.depth_buffer import interpolate_corners, render_triangles
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.poses import from_rpy, transform

BALL, BOX = (
    Mesh(np.array(each.vertices), np.array(each.faces))
    for each in (trimesh.creation.icosphere(4), trimesh.creation.box((1, 2, 4)))
)


def test_samples_fall_on_faces_by_their_areas():
    points, normals = BOX.sampled(2800)
    assert np.abs(normals).sum(axis=0) == pytest.approx([1600, 800, 400], abs=3)
    assert np.abs(points / (0.5, 1, 2)).max(axis=1) == pytest.approx(1)


def test_normals_are_smooth_on_a_ball_and_flat_on_a_box_however_triangles_face():
    flipped = np.where(
        np.arange(len(BALL.triangles))[:, None] % 3, BALL.triangles, BALL.triangles[:, ::-1]
    )
    normals = Mesh(BALL.vertices, flipped).corner_normals(0.4)
    assert np.abs(np.sum(normals * BALL.vertices[flipped], axis=2)).min() > 0.9999
    assert BOX.corner_normals(0.4) == pytest.approx(BOX.normals[:, None].repeat(3, axis=1))


@settings(max_examples=8)
@given(st.integers(300, 6000))
def test_a_simplified_ball_is_a_ball(most):
    mesh, kept = BALL.simplified(most)
    assert most / 3 < len(mesh.triangles) == len(kept) <= most and mesh.is_sound
    assert np.linalg.norm(mesh.vertices, axis=1) == pytest.approx(1, abs=0.04)


@settings(max_examples=8)
@given(st.floats(-3, 3), st.floats(-3, 3))
def test_interpolated_corners_lie_on_each_pixels_ray_at_its_depth(roll, pitch):
    pose, camera = from_rpy((0, 0, 5), roll, pitch, 0), Camera(64, 64, 50.0, 50.0, 31.5, 31.5)
    owners, depth = render_triangles(*BOX, pose, camera.intrinsics, 64)
    corners = BOX.vertices[BOX.triangles]
    points = transform(pose, interpolate_corners(*BOX, pose, camera.intrinsics, owners, corners))
    assert camera.project(points) == pytest.approx(np.argwhere(owners >= 0)[:, ::-1], abs=1e-6)
    assert points[:, 2] == pytest.approx(depth[owners >= 0])
