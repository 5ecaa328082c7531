from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.errors import InputError
from statrec_ros.geometry.mesh import surface_net
from statrec_ros.geometry.part import Part
from statrec_ros.io.models import load_model
from statrec_ros.model.surface import flat_surface
from statrec_ros.simulation.solids import ELBOW

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "v1"


def assert_closed(mesh):
    """Each edge has one triangle on its left, and one on its right."""
    edges = Counter((t[i - 1], t[i]) for t in mesh.triangles.tolist() for i in range(3))
    assert set(edges.values()) == {1} and all((b, a) in edges for a, b in edges)


def volume(mesh):
    return np.linalg.det(mesh.vertices[mesh.triangles]).sum() / 6


@given(st.integers(0, 10_000), st.floats(-1, 1))
def test_any_field_gives_a_closed_surface_that_faces_outward(seed, level):
    field = np.random.default_rng(seed).normal(level, 1, (5, 6, 7))
    mesh = surface_net(np.pad(field, 1, constant_values=-1))
    assert_closed(mesh)
    assert volume(mesh) > 0


def test_a_balls_vertices_lie_on_it():
    mesh = surface_net(8.3 - np.linalg.norm(np.indices((21, 21, 21)) - 10, axis=0))
    assert np.linalg.norm(mesh.vertices - 10, axis=1) == pytest.approx(8.3, abs=0.06)


def test_the_elbows_surface_fits_it_and_leaves_its_notch_open(elbow_file):
    mesh = load_model(elbow_file).surface
    assert_closed(mesh)
    assert 1000 < len(mesh.triangles) <= 4000
    assert volume(mesh) == pytest.approx((90 * 26 + 32 * 36) * 30e-9, rel=0.1)
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx(np.ptp(ELBOW.vertices, axis=0), abs=0.001)
    assert scipy.spatial.cKDTree(mesh.vertices).query(ELBOW.vertices)[0].max() < 0.005


def test_symmetry_mends_a_notch_that_only_one_side_has():
    points = np.mgrid[-25:26, -25:26, 0:1].reshape(3, -1).T / 1000
    face = points[np.linalg.norm(points - [0.025, 0, 0], axis=1) > 0.015]
    notched, mended = (
        volume(flat_surface(Part("plate", (0.06, 0.06, 0.01), symmetry=order), face, 4000))
        for order in (1, 4)
    )
    assert notched < 0.9 * mended and mended == pytest.approx(0.05**2 * 0.01, rel=0.08)


def test_a_thin_washer_keeps_its_hole_and_its_height():
    points = np.mgrid[-30:31, -30:31, 0:1].reshape(3, -1).T / 1000
    face = points[abs(np.linalg.norm(points, axis=1) - 0.02) < 0.008]
    mesh = flat_surface(Part("washer", (0.06, 0.06, 0.001)), face, 4000)
    assert_closed(mesh)
    assert volume(mesh) == pytest.approx(np.pi * (28**2 - 12**2) * 1e-9, rel=0.15)


def test_version_1_gets_a_surface_unless_it_reports_pixels():
    models = [load_model(path) for path in VERSION_1.rglob("*.statrec")]
    assert {model.is_metric for model in models} == {True, False}
    for model in models:
        if model.is_metric:
            assert_closed(model.surface)
            assert 0.1 < volume(model.surface) / np.prod(model.part.size) < 1
        else:
            with pytest.raises(InputError, match="no surface"):
                model.surface_with(1000)
