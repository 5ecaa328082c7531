"""Teach a part and find it again from Python, without ROS. It renders its own two bags.

python examples/train_and_localize.py [FOLDER]
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import statrec_ros as sr
from statrec_ros.simulation.cell import WORKPLACE, take_frame, teaching_frames, tour, write_bag
from statrec_ros.simulation.solids import ELBOW

TAUGHT_AT = [*ELBOW.resting(*WORKPLACE)[:3, 3], 0, 0, 0]  # x, y, z, roll, pitch, yaw
TRUE_POSES = [ELBOW.resting(0.53, 0.02, yaw=0.8), ELBOW.resting(0.46, -0.03, yaw=-2.1)]


def record(folder: Path) -> None:
    """Stand in for a robot, which moves its camera around the part, and later finds it moved."""
    write_bag(folder / "teach_bag", tour(teaching_frames(ELBOW)))
    write_bag(folder / "cell_bag", tour([take_frame([(ELBOW, pose)]) for pose in TRUE_POSES]))


def main(folder: Path) -> None:
    """Train from the first bag, and print the poses that are found in the second."""
    record(folder)
    views = sr.read_views(folder / "teach_bag", size=ELBOW.part.size, object_pose=TAUGHT_AT)
    model = sr.train(views, name="elbow")
    if model.faults:
        sys.exit(f"The model has failed its verdict: {model.faults}")
    sr.save_model(model, folder / "elbow.statrec")

    models = [sr.load_model(folder / "elbow.statrec")]
    localizer = sr.Localizer(models, sr.LocalizerSettings(tracking=False))
    frames = sr.read_frames(folder / "cell_bag", frame="base_link")
    for frame, truth in zip(frames, TRUE_POSES, strict=True):
        for found in localizer.localize(frame):
            state = "pickable" if found.pickable else f"not pickable ({found.reason})"
            error = 1000 * np.linalg.norm(found.position - truth[:3, 3])
            print(f"{found.label} at {found.position.round(3)} m, {error:.1f} mm off, {state}")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
