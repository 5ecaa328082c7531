"""What is costly to make, made once. Tests must not change these files."""

from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
from hypothesis import settings

from statrec_ros.geometry.poses import angle_between, distance_between
from statrec_ros.nodes.transport import use_default_middleware
from statrec_ros.simulation.cell import (
    WORKPLACE,
    teaching_frames,
    teaching_poses,
    teaching_views,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW
from statrec_ros.tasks import limit_library_threads

settings.register_profile("quick", max_examples=50, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
limit_library_threads()
use_default_middleware()
collect_ignore = [] if find_spec("rclpy") else ["nodes"]


def pytest_report_header():
    return ["There is no ROS here, so test/nodes is left out."] if collect_ignore else []


def pytest_addoption(parser):
    parser.addoption("--soak-seconds", type=float, default=0, help="0 shows each fault once.")


@pytest.fixture(scope="session")
def short_tour():
    """Six frames of the elbow at the workplace."""
    return teaching_frames(ELBOW, count=6)


@pytest.fixture(scope="session")
def short_bag(short_tour, tmp_path_factory):
    path = tmp_path_factory.mktemp("bags") / "short"
    write_bag(path, tour(short_tour))
    return path


@pytest.fixture(scope="session")
def elbow_settings():
    """The parameters that teach the elbow at the workplace."""
    place = [*ELBOW.resting(*WORKPLACE)[:3, 3].tolist(), 0, 0, 0]
    return {"size": list(ELBOW.part.size), "object_pose": place}


@pytest.fixture(scope="session")
def elbow_file(tmp_path_factory):
    """A trained model of the elbow, alone in its folder."""
    from statrec_ros.io.models import save_model
    from statrec_ros.training.pipeline import train
    from statrec_ros.training.training_set import TrainingSet

    path = tmp_path_factory.mktemp("models") / "elbow.statrec"
    training_set = TrainingSet.of(teaching_views(ELBOW), ELBOW.part)
    save_model(train(training_set, "elbow", verdict=False), path)
    return path


@pytest.fixture(scope="session")
def board_photos(tmp_path_factory):
    """A folder with photos of a dark elbow on the board, and beside it the board's file."""
    from statrec_ros.io.board_sheet import description
    from statrec_ros.simulation.desk import photo

    (folder := tmp_path_factory.mktemp("desk") / "photos").mkdir()
    folder.with_name("board.yaml").write_bytes(description())
    placements = [(replace(ELBOW, albedo=0.55), ELBOW.resting(*WORKPLACE))]
    for index, pose in enumerate(teaching_poses(36)):
        cv2.imwrite(str(folder / f"{index}.png"), photo(placements, pose, index))
    return folder


@pytest.fixture(scope="session")
def mesh_of():
    """Gives a solid as trimesh's mesh, in millimeters."""
    import trimesh

    def triangles(face):
        """By clipping ears."""
        normal, left = np.cross(face, np.roll(face, -1, axis=0)).sum(axis=0), list(face)
        while len(left) > 2:
            a, b, c, *rest = left
            sides = [
                np.cross(q - p, np.array([c, *rest]) - p) @ normal
                for p, q in ((a, b), (b, c), (c, a))
            ]
            is_ear = sides[0][0] > 0 and not (np.min(sides, axis=0)[1:] >= 0).any()
            yield from [(a, b, c)] * bool(is_ear)
            left = [a, c, *rest] if is_ear else [b, c, *rest, a]

    def of(solid):
        corners = 1000 * np.array([each for face in solid.faces for each in triangles(face)])
        return trimesh.Trimesh(**trimesh.triangles.to_kwargs(corners))

    return of


@pytest.fixture(scope="session")
def failed_elbow(elbow_file):
    """The elbow's model, with the verdict of one that did not find its held-out view."""
    from statrec_ros.io.models import load_model
    from statrec_ros.model.verdict import Trial, Verdict

    verdict = Verdict((Trial("000007", (0.0, 0.6, 0.8)),))
    return replace(load_model(elbow_file), verdict=verdict)


@pytest.fixture(scope="session")
def assert_near():
    """Asserts that a pose is good enough to pick by."""

    def check(pose, truth):
        assert distance_between(pose, truth) < 0.003
        assert angle_between(pose, truth) < 0.03

    return check


@pytest.fixture(scope="session")
def badge():
    """A flat part of 70 x 50 pixels, on black."""
    image = np.zeros((90, 110), np.uint8)
    image[20:70, 20:90] = 200
    cv2.circle(image, (37, 36), 9, 90, -1, cv2.LINE_AA)
    cv2.fillConvexPoly(image, np.array([(55, 63), (83, 63), (83, 30)]), 120, cv2.LINE_AA)
    return image


@pytest.fixture(scope="session")
def with_badge(badge):
    """Pastes the badge with its centre at a pixel, turned counter-clockwise by degrees."""

    def pasted(scene, pixel, angle=0, scale=1):
        affine = cv2.getRotationMatrix2D((54.5, 44.5), angle, scale)
        affine[:, 2] += np.subtract(pixel, (54.5, 44.5))
        layer, alpha = (
            cv2.warpAffine(x * 1.0, affine, scene.shape[::-1]) for x in (badge, badge > 0)
        )
        return (layer + (1 - alpha) * scene).round().astype(np.uint8)

    return pasted


@pytest.fixture(scope="session")
def badge_file(badge, tmp_path_factory):
    """A flat model of the badge, alone in its folder."""
    from statrec_ros.cli.main import main

    image = tmp_path_factory.mktemp("badge") / "badge.png"
    cv2.imwrite(str(image), badge)
    path = image.with_suffix(".statrec")
    assert main(["train", str(image), "--flat", "--name", "badge", "--out", str(path)]) == 0
    return path


@pytest.fixture(scope="session")
def shelves():
    """A fixed camera's patchy scene, with that seed's noise, shifted by some pixels."""
    patches = np.random.default_rng(0).uniform(30, 160, (12, 16))
    scene = cv2.GaussianBlur(np.kron(patches, np.ones((20, 20))), (0, 0), 1)

    def image(seed, shift=0):
        noise = np.random.default_rng(seed).normal(0, 1.5, scene.shape)
        return (np.roll(scene, shift, (0, 1)) + noise).round().astype(np.uint8)

    return image
