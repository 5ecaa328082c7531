"""Teach held-out parts on a rendered board, into a work folder that `run_cells.py` then scores.

Each teaching view keeps its part, and gets the board in place of its table and its shadows.
"""

import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
import yaml

from benchmarks.held_out import HeldOutPart, parts_in
from benchmarks.running import parser_of
from benchmarks.tables import header, row
from statrec_ros import InputError, View, read_drawing, read_views, save_model, train
from statrec_ros.arrays import Image
from statrec_ros.geometry.depth_buffer import render_depths
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.poses import Pose, from_xyz_rpy, inverse, rigid, to_xyz_rpy
from statrec_ros.io.board_sheet import PRINTED
from statrec_ros.io.bop import Scene
from statrec_ros.simulation.desk import SAMPLES, board_picture
from statrec_ros.tasks import limit_library_threads

ROOMY = 0.1  # m; the diagonal of a part for which the board is printed at 100%


def on_board(view: View, mesh: Mesh, object_from_board: Pose, scale: float) -> Image:
    """Return the view's part before the board."""
    camera, pose = view.camera, view.camera_from_object
    fine = camera.resized(SAMPLES * camera.width, SAMPLES * camera.height)
    depths = render_depths(*mesh, pose, fine.intrinsics, (0, 0, fine.width, fine.height)).near
    size, mask = (camera.width, camera.height), np.isfinite(depths).astype(np.float32)
    layers = (
        cv2.resize(mask, size, interpolation=cv2.INTER_AREA),
        board_picture(camera, pose @ object_from_board, scale),
    )
    alpha, board = (cv2.GaussianBlur(each, (0, 0), 0.6)[..., None] for each in layers)
    image = alpha * view.image + (1 - alpha) * np.random.default_rng(0).normal(0.85 * board, 2)
    return image.round().clip(0, 255).astype(np.uint8)


def teach(part: HeldOutPart, photos: Path) -> tuple[str, str, str]:
    """Save its model, in the scenes' frame. Return its verdict, and two errors in percent."""
    mesh = read_drawing(part.folder / f"meshes/{part.name}.stl", "mm").mesh
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    scale = float(np.linalg.norm(high - low)) / ROOMY
    object_from_board = rigid(np.eye(3), (*(low + high)[:2] / 2, low[2]))
    views = Scene(part.folder / part.described["teach"], False).views(part.described["id"])
    for index, view in enumerate(views):
        cv2.imwrite(str(photos / f"{index}.png"), on_board(view, mesh, object_from_board, scale))
    board = replace(
        PRINTED, marker_size=scale * PRINTED.marker_size, spacing=scale * PRINTED.spacing
    )
    (photos / "board.yaml").write_text(yaml.dump(asdict(board)))
    data = read_views(photos, board=photos / "board.yaml")
    found, true = (
        [np.linalg.norm(pose[:3, 3]) for pose in poses]
        for poses in zip(
            *(
                (v.camera_from_object, views[int(v.name)].camera_from_object @ object_from_board)
                for v in data.views
            ),
            strict=True,
        )
    )
    ratios = data.views[0].camera.fx / views[0].camera.fx, np.median(np.divide(found, true))
    model = train(data, part.name)
    origin = to_xyz_rpy(inverse(object_from_board @ from_xyz_rpy(model.found_placement.place)))
    save_model(replace(model, part=replace(model.part, origin=origin)), part.file())
    return model.faults or "passed", *(f"{100 * (ratio - 1):+.2f}" for ratio in ratios)


def main() -> None:
    """Print each part's verdict and errors."""
    parser = parser_of("board", __doc__)
    parser.add_argument("cells", nargs="+", type=Path, help="folders of make_cells.py")
    options = parser.parse_args()
    limit_library_threads()
    header("Part", "Verdict", "Focal length, %", "Distance, %")
    for part in parts_in(options.cells, options.out):
        part.file().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as photos:
            try:
                outcome = teach(part, Path(photos))
            except InputError as error:
                outcome = error.cause, "-", "-"
        part.file().with_suffix(".log").write_text(f"exit {int(outcome[0] != 'passed')}")
        row(part.name, *outcome)


if __name__ == "__main__":
    main()
