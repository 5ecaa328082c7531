"""Render piles from three views that lie 30 degrees apart, as the scenes `views_PART`.

    PYTHONPATH=DIR/../tools/cells ENV/bin/python benchmarks/pile_views.py CELLS --seed 3

It runs in the environment of `make_cells.py`, which has filled `CELLS` for that seed. The bin and
the camera are those of its `bin`. Lengths are millimeters.
"""

import argparse
from pathlib import Path

import make_cells
import numpy as np
from scipy.spatial.transform import Rotation

COUNTS = (18, 12, 6)  # parts in each pile
TILT = np.degrees(np.arcsin(np.sin(np.radians(15)) / np.sin(np.radians(60))))  # from straight above


def shoot_piles(cell):
    """Three frames of each pile, in one light."""
    size, rng = cell.size, cell.rng
    walls = 1.1 * size, 0.8 * size
    others = [make_cells.crate(cell.camera, *walls, 1.1 * size), cell.tables[1]]
    for count in COUNTS:
        places = [
            (1.08 * (k % 2 - 0.5), rng.uniform(-0.25, 0.25), 0.6 + 1.03 * (k // 2))
            for k in range(count)
        ]
        dropped = [
            make_cells.rigid(Rotation.random(rng=rng), np.multiply(at, size)) for at in places
        ]
        poses, first = make_cells.settle(cell.part, dropped, walls, 2.0), rng.uniform(0, 7)
        for k in range(3):
            azimuth = first + 2 * np.pi * k / 3
            view = make_cells.looking(
                (0, 0, 0.3 * size), 1.35 * cell.distance, TILT, azimuth, azimuth
            )
            cell.shoot(poses, others, view, make_cells.HD, 0 if k else 2.0)
    cell.save("views")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    arguments, camera = parser.parse_args(), make_cells.Camera()
    parts = make_cells.catalogue(make_cells.FAMILIES, arguments.seed)
    for number, (name, part) in enumerate(parts.items(), 1):
        shoot_piles(make_cells.Cell(camera, arguments.cells, name, number, part, []))
