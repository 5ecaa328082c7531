from dataclasses import replace

import cv2
import numpy as np
import pytest

from statrec_ros.errors import Dropped, InputError
from statrec_ros.geometry.poses import from_rpy
from statrec_ros.io.bags import open_bag
from statrec_ros.io.collection import Collector
from statrec_ros.io.sources import BagCamera
from statrec_ros.io.view_selection import blur_within
from statrec_ros.io.views import ViewsFolder, capture_spec_of
from statrec_ros.settings import CameraSettings, PartSettings, SelectionSettings
from statrec_ros.simulation.cell import take_frame, teaching_views, tour, write_bag
from statrec_ros.simulation.solids import ELBOW


@pytest.fixture
def folder(tmp_path):
    return ViewsFolder(tmp_path / "elbow")


@pytest.fixture
def notes():
    return []


@pytest.fixture
def collect(tmp_path_factory, folder, elbow_settings, notes):
    """Teaches from frames, and gives what became of each."""

    def outcomes(frames, time_offset=0.0, resume=False, **part):
        path = tmp_path_factory.mktemp("tour") / "bag"
        write_bag(path, tour(frames))
        spec = capture_spec_of("elbow", PartSettings.parse(elbow_settings | part), rectified=False)
        with open_bag(path) as bag:
            camera = BagCamera(bag, CameraSettings(time_offset=time_offset), spec.frame)
            selection = SelectionSettings(resume=resume)
            collector = Collector(folder.path, spec, selection, camera.synchronizer, notes.append)
            return [outcome(collector, synced) for synced in camera]

    return outcomes


def outcome(collector, synced):
    try:
        collector.capture(synced)
    except Dropped as drop:
        return drop.reason
    return "kept"


def test_stored_views_are_the_true_ones(collect, folder, short_tour):
    assert collect(short_tour) == ["kept"] * 6
    assert folder.spec().box == ELBOW.part
    for view, truth in zip(folder.views(), teaching_views(ELBOW, 6), strict=True):
        assert view.camera_from_object == pytest.approx(truth.camera_from_object, abs=1e-9)
        assert view.camera == truth.camera and np.array_equal(view.image, truth.image)


def test_poor_views_are_left_out(collect, short_tour):
    first, second, third = short_tour[:3]
    smeared = replace(second, image=cv2.blur(second.image, (21, 1)))
    blank = replace(second, image=np.zeros_like(second.image))
    aside, behind = (
        take_frame([], third.target_from_camera @ from_rpy([0] * 3, 0, pitch, 0))
        for pitch in (0.5, 3.0)
    )
    expected = ["kept", "not_new", "blurred", "blurred", "out_of_sight", "out_of_sight", "kept"]
    assert collect([first, first, smeared, blank, aside, behind, second]) == expected


def test_images_during_a_move_are_left_out(collect, short_tour):
    assert collect(short_tour, time_offset=0.13)[:-1] == ["moving"] * 5


def test_teaching_again_sets_the_earlier_views_aside(collect, folder, notes, short_tour):
    collect(short_tour[:4])
    collect(short_tour[4:])
    aside = ViewsFolder(folder.path.with_name("elbow.1"))
    assert (len(aside.views()), len(folder.views())) == (4, 2)
    assert str(aside.path) in notes[0]


def test_teaching_that_fails_leaves_the_earlier_views_in_place(collect, folder, short_tour):
    collect(short_tour[:4])
    assert set(collect(short_tour, object_pose=[5, 5, 5, 0, 0, 0])) == {"out_of_sight"}
    assert len(folder.views()) == 4


def test_resuming_adds_to_the_same_lesson_only(collect, folder, short_tour):
    collect(short_tour[:4])
    assert collect(short_tour[3:], resume=True) == ["not_new", "kept", "kept"]
    with pytest.raises(InputError, match="another box"):
        collect(short_tour, resume=True, size=[0.1, 0.1, 0.1])
    assert len(folder.views()) == 6


def test_a_folder_with_other_files_is_left_alone(collect, folder, short_tour):
    folder.path.mkdir()
    (folder.path / "000000.png").write_text("mine")
    assert collect(short_tour[:1]) == ["not_stored"]
    assert [file.read_text() for file in folder.path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"size": [98, 70, 38]}, "meters"),
        ({"symmetry": "round"}, "'round'"),
        ({"object_frame": "part"}, "where the part stands"),
        ({"object_pose": [1, 2, 3]}, "roll, pitch and yaw"),
    ],
)
def test_an_unclear_lesson_is_refused(elbow_settings, change, cause):
    with pytest.raises(InputError, match=cause):
        capture_spec_of("elbow", PartSettings.parse(elbow_settings | change), rectified=False)


@pytest.mark.parametrize("contrast", [60, 200])
@pytest.mark.parametrize("sigma", [1.5, 3.0])
def test_blur_is_measured_in_pixels_whatever_the_contrast(sigma, contrast):
    disc = cv2.circle(np.zeros((160, 160), np.float32), (80, 80), 50, contrast, -1)
    outline = np.array([(0, 0), (159, 0), (159, 159), (0, 159)], np.float32)
    blur = blur_within(outline, cv2.GaussianBlur(disc, (0, 0), sigma))
    assert blur == pytest.approx(sigma, rel=0.2)


def test_the_soft_shading_of_round_metal_is_not_taken_for_blur():
    rows = np.arange(160, dtype=np.float32)[:, None] - 80
    image = np.full((160, 160), 70, np.float32)
    image[55:106, 20:140] = (40 + 200 * np.exp(-((rows / 6) ** 2) / 2))[55:106]
    image += np.random.default_rng(0).normal(0, 1, image.shape).astype(np.float32)
    outline = np.array([(0, 0), (159, 0), (159, 159), (0, 159)], np.float32)
    sharp, defocused = (blur_within(outline, cv2.GaussianBlur(image, (0, 0), s)) for s in (0.7, 4))
    assert sharp < 1.5 < SelectionSettings.max_blur < defocused
