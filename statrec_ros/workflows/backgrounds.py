"""From a fixed camera's images to the file of its static background."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from statrec_ros.appearance.observation import learn_static
from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.io.archives import require_savable
from statrec_ros.io.backgrounds import BACKGROUND, save_background
from statrec_ros.io.outputs import NO_INPUTS

STEADY_SHARE = 0.8  # of a static scene's pixels; passers-by keep the others busy
MAX_STEADY_SIGMA = 0.25  # log units; noise and flicker make 0.1, a moving camera 0.5


def learn_and_save_background(images: Sequence[Image], path: Path) -> None:
    """Refuses images that have too little in common."""
    require_savable(path, BACKGROUND, NO_INPUTS)
    background = learn_static(images)
    if np.quantile(background.sigma[..., 0], STEADY_SHARE) > MAX_STEADY_SIGMA:
        raise InputError(
            "The images do not show one and the same scene",
            "Take them with a fixed camera, while little moves before it.",
        )
    save_background(background, path)
