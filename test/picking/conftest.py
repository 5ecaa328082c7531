"""Bricks whose poses are given, so that picking is tested without a search."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.mesh import Mesh, surface_net
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import PoseEstimate, inverse
from statrec_ros.localization.detection import Detection, Result
from statrec_ros.localization.picker import FailedPicks, Picker
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import CAMERA, looking_at

PITCH = 0.002


@cache
def surface_of(size):
    half = np.rint(np.divide(size, 2 * PITCH)).astype(int) + 2
    points = PITCH * (np.moveaxis(np.indices(2 * half), 0, -1) - half + 0.5)
    vertices, triangles = surface_net((np.divide(size, 2) - np.abs(points)).min(axis=-1) / PITCH)
    return Mesh(PITCH * (vertices - half + 0.5), triangles)


@pytest.fixture(scope="session")
def brick():
    """Makes what picking reads of a model, for a brick of 60 x 40 x 20 mm by default."""

    def model(size=(0.06, 0.04, 0.02), **fields):
        part, surface = Part("brick", size, **fields), surface_of(size)
        return SimpleNamespace(
            name="brick",
            part=part,
            surface=surface,
            surface_points=surface.vertices,
            is_metric=True,
            is_posed=False,
            verdict=None,
        )

    return model


@pytest.fixture(scope="session")
def picked(brick):
    """Gives the result for sure bricks at these poses on the table, which number their ids."""

    def result(poses, camera=None, *, model=None, grasps=(), region=None, depth=None, **options):
        camera, model = looking_at() if camera is None else camera, model or brick()
        failures, first = options.pop("failures", FailedPicks()), options.pop("first_id", 0)
        motion, target = options.pop("motion", None), options.pop("target", np.eye(4))
        frame = Frame(
            np.zeros((CAMERA.height, CAMERA.width), np.uint8),
            CAMERA,
            target_from_camera=target @ camera,
            depth=depth,
            region=region and region.transformed(inverse(camera)),
        )
        reported = (target @ pose @ model.part.object_from_reported for pose in poses)
        estimates = (PoseEstimate(pose, 1e-8 * np.eye(6)) for pose in reported)
        found = [
            Detection("brick", 1.0, None, (0, 0), number, "axes", estimate, motion=motion)
            for number, estimate in enumerate(estimates, first)
        ]
        picker = Picker([model], LocalizerSettings(**options), {"brick": grasps}, failures)
        return picker.ranked(Result(frame, found))

    return result
