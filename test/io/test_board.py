"""The board's file and print, and the poses and the calibration that pictures of it give."""

import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros import InputError, read_frames
from statrec_ros.cli.main import main
from statrec_ros.geometry.poses import angle_between, distance_between, inverse
from statrec_ros.io.board import read_board
from statrec_ros.io.board_sheet import PAPERS, PIXELS_PER_METER, PRINTED, description, page
from statrec_ros.io.board_views import board_views
from statrec_ros.io.calibration import calibration_text
from statrec_ros.simulation.cell import CAMERA, looking_at, teaching_poses
from statrec_ros.simulation.desk import BASE_FROM_BOARD, photo

TRUTHS = [inverse(pose) @ BASE_FROM_BOARD for pose in teaching_poses(36)]


@pytest.fixture
def photos(board_photos, tmp_path):
    return shutil.copytree(board_photos, tmp_path / "photos")


def views_of(path, camera=None):
    (views,), found = board_views([path], PRINTED, camera, (said := []).append)
    return views, found, " ".join(said)


def test_the_layout_is_opencvs():
    grid = cv2.aruco.GridBoard((7, 9), PRINTED.marker_size, PRINTED.spacing, PRINTED.markers)
    theirs = np.array(grid.getObjPoints())
    assert (theirs - theirs.mean(axis=(0, 1))) * (1, -1, 1) == pytest.approx(
        PRINTED.squares, abs=1e-6
    )


@pytest.mark.parametrize("paper", PAPERS)
def test_the_print_has_its_papers_size_and_true_markers(paper, tmp_path):
    for _ in range(2):
        assert main(["board", "--paper", paper, "--out", str(tmp_path / "b.pdf")]) == 0
    assert read_board(tmp_path / "b.yaml") == PRINTED
    box = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) ", (tmp_path / "b.pdf").read_bytes())
    assert [float(side) * 0.0254 / 72 for side in box.groups()] == pytest.approx(PAPERS[paper])
    points, pixels = PRINTED.corners_in(image := page(paper)).centers
    placed = (pixels + 0.5 - np.divide(image.shape[::-1], 2)) * (1, -1) / PIXELS_PER_METER
    assert len(points) == 28 and placed == pytest.approx(points[:, :2], abs=3e-5)
    assert image[120:-120, 120:-120].astype(int).sum() - image.astype(int).sum() == 255 * (
        image[120:-120, 120:-120].size - image.size
    )  # a printer's margins of 6 mm are blank


def test_another_boards_file_is_not_overwritten(tmp_path):
    (tmp_path / "board.yaml").write_text("columns: 5")
    assert main(["board", "--out", str(tmp_path / "board.pdf")]) == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["columns: 5"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"0.022", b"22", "line 5: 'marker_size' is 22. Give it in meters"),
        (b"rows: 9", b"rows: 2.5", "whole number"),
        (b"6X6_250", b"6X6_50", "too few markers"),
        (b"DICT", b"ARUCO", "such as DICT_6X6_250"),
        (b"spacing", b"gap", "'gap' is not known"),
    ],
)
def test_a_wrong_file_is_explained(old, new, message, tmp_path):
    (tmp_path / "board.yaml").write_bytes(description().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_board(tmp_path / "board.yaml")


@settings(max_examples=10)
@given(st.floats(0, 6.3), st.floats(0.6, 1.4), st.floats(-3, 3))
def test_the_pose_is_found_with_a_third_of_the_image_hidden(azimuth, elevation, roll):
    image = photo([], camera := looking_at(azimuth=azimuth, elevation=elevation, roll=roll))
    image[:, :240] = 90
    found, truth = PRINTED.pose_in(image, CAMERA), inverse(camera) @ BASE_FROM_BOARD
    assert distance_between(found, truth) < 0.001 and angle_between(found, truth) < 0.005


def test_the_pictures_give_the_focal_length_and_the_scale(board_photos):
    views, camera, _ = views_of(board_photos)
    assert camera.fx == pytest.approx(CAMERA.fx, rel=0.002) and not camera.is_distorted
    for view in views:
        assert distance_between(view.camera_from_object, TRUTHS[int(view.name)]) < 0.002


def test_a_phones_files_work_as_they_are(photos):
    for file in sorted(photos.iterdir())[::2]:
        image, exif = cv2.imread(str(file)), PIL.Image.Exif()
        exif[PIL.ExifTags.Base.Orientation] = 1 + int(file.stem) % 3 // 2 * 5
        image = cv2.GaussianBlur(image, (0, 0), 1.7) if file.stem == "30" else image
        large = cv2.resize(image, (4000, 3000), interpolation=cv2.INTER_CUBIC)
        PIL.Image.fromarray(large).save(photos / f"IMG_{file.stem}.JPG", exif=exif)
    for file in photos.glob("*.png"):
        file.unlink()
    (photos / "IMG_99.JPG").write_text("cut off")
    views, camera, said = views_of(photos)
    assert camera.width == 4000 and camera.fx == pytest.approx(6.25 * CAMERA.fx, rel=0.005)
    assert len(views) >= 14 and "IMG_30" in said and "IMG_99" in said


def test_a_video_gives_its_sharpest_frames(board_photos, tmp_path):
    video = cv2.VideoWriter(
        str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 480)
    )
    for index in range(36):
        image = cv2.imread(str(board_photos / f"{index}.png"))
        for frame in (*[cv2.blur(image, (5, 1))] * 3, image):
            video.write(frame)
    video.release()
    views, camera, _ = views_of(tmp_path / "a.avi")
    assert sum(int(view.name) % 4 == 3 for view in views) >= 34
    assert camera.fx == pytest.approx(CAMERA.fx, rel=0.005)


@pytest.mark.parametrize("camera", [None, CAMERA])
def test_another_zoom_is_named(photos, camera):
    for index in (12, 13):
        zoomed = replace(CAMERA, fx=1.2 * CAMERA.fx, fy=1.2 * CAMERA.fy)
        cv2.imwrite(str(photos / f"{index}.png"), photo([], teaching_poses(36)[index], 0, zoomed))
    with pytest.raises(InputError, match="zoom is another in 12, 13 than"):
        views_of(photos, camera)


def test_another_layout_is_refused(board_photos):
    with pytest.raises(InputError, match="board's file"):
        board_views([board_photos], replace(PRINTED, columns=9, rows=7), None, print)


def test_the_board_gives_frames_their_table(board_photos, tmp_path):
    (tmp_path / "c.yaml").write_bytes(calibration_text(replace(CAMERA, distortion=(0.0,) * 5)))
    board = str(board_photos.with_name("board.yaml"))
    (frame,) = read_frames(board_photos / "20.png", camera=tmp_path / "c.yaml", board=board)
    assert distance_between(frame.camera_from_plane, TRUTHS[20]) < 0.001
