"""A fixed camera is taught by moving the board, with no TF at all."""

from dataclasses import replace

import cv2

from statrec_ros.simulation.cell import film, take_frame, write_bag


def test_the_collector_takes_the_board_for_tf(rig, board_photos, tmp_path):
    images = [cv2.imread(str(board_photos / f"{index}.png"), 0) for index in (10, 20, 30)]
    still = take_frame([])
    frames = [replace(still, image=image) for image in images for _ in range(15)]
    write_bag(tmp_path / "bag", [each for each in film(frames) if "tf" not in each.topic])
    rig.start("view_collector", views_dir=tmp_path, board=board_photos.with_name("board.yaml"))
    rig.play(tmp_path / "bag", 0.5)
    rig.await_status("view_collector", "views", "3", 20)
