"""Every posed part of a crowded frame is reported."""

import numpy as np
import pytest

from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame
from statrec_ros.io.models import load_model
from statrec_ros.localization.localizer import Localizer
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import looking_at
from statrec_ros.simulation.solids import ELBOW, render


@pytest.mark.parametrize("pitch", [(0.125, 0.125), (0.097, 0.07)], ids=["apart", "packed"])
def test_all_posed_parts_of_a_large_tray_are_found(elbow_file, pitch):
    places = (np.argwhere(np.ones((8, 8))) - 3.5) * pitch
    camera = Camera(1200, 1200, 1200.0, 1200.0, 600.0, 600.0)
    above = looking_at((0, 0, 0), azimuth=0, elevation=1.4, distance=1.2)
    image = render(camera, above, [(ELBOW, ELBOW.resting(*place)) for place in places])
    settings = LocalizerSettings(distance_range=(1.0, 1.5))
    localizer = Localizer([load_model(elbow_file)], settings)
    found = localizer.localize(Frame(image, camera, target_from_camera=above))
    misses = np.linalg.norm([each.pose[:2, 3] - places for each in found], axis=2)
    assert len(found) == 64 and misses.min(axis=0).max() < 0.01
