"""What is costly to make, made once. Tests must not change these files."""

import pytest
from hypothesis import settings

from statrec_ros.geometry.poses import angle_between, distance_between
from statrec_ros.simulation.cell import WORKPLACE, teaching_frames, teaching_views
from statrec_ros.simulation.recording import tour, write_bag
from statrec_ros.simulation.solids import ELBOW
from statrec_ros.workflows.threads import limit_library_threads

settings.register_profile("quick", max_examples=50, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
limit_library_threads()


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
    from statrec_ros.recognition.training import train

    path = tmp_path_factory.mktemp("models") / "elbow.statrec"
    save_model(train(teaching_views(ELBOW), ELBOW.part), path)
    return path


@pytest.fixture(scope="session")
def assert_near():
    """Asserts that a pose is good enough to pick by."""

    def check(pose, truth):
        assert distance_between(pose, truth) < 0.003
        assert angle_between(pose, truth) < 0.03

    return check
