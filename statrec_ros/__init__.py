"""Statistical learning, localization and identification of parts for robot cells.

    import statrec_ros as sr

    model = sr.train(sr.read_views("teach_bag"), name="bracket")
    sr.save_model(model, "bracket.statrec")
    localizer = sr.Localizer([sr.load_model("bracket.statrec")])
    for frame in sr.read_frames("cell_bag"):
        picks = [found for found in localizer.localize(frame) if found.pickable]

Nothing here needs ROS. Bad input raises `InputError`, which names the cause and a remedy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Camera",
    "Detection",
    "Frame",
    "Grasp",
    "ImageSet",
    "InputError",
    "Localizer",
    "LocalizerSettings",
    "Model",
    "Part",
    "Reason",
    "Region",
    "Result",
    "TrainingSet",
    "View",
    "load_model",
    "read_drawing",
    "read_frames",
    "read_grasps",
    "read_region",
    "read_views",
    "save_model",
    "thread_pool",
    "train",
]

_MODULES = {
    "errors": ["InputError"],
    "geometry.camera": ["Camera"],
    "geometry.frames": ["Frame", "View"],
    "geometry.part": ["Part"],
    "geometry.region": ["Region"],
    "io.collection": ["read_views"],
    "io.drawings": ["read_drawing"],
    "io.models": ["load_model", "save_model"],
    "io.picking_files": ["read_grasps", "read_region"],
    "io.sources": ["read_frames"],
    "localization.detection": ["Detection", "Reason", "Result"],
    "localization.localizer": ["Localizer"],
    "model": ["Model"],
    "picking.grasps": ["Grasp"],
    "settings": ["LocalizerSettings"],
    "tasks": ["thread_pool"],
    "training.pipeline": ["train"],
    "training.training_set": ["ImageSet", "TrainingSet"],
}

if TYPE_CHECKING:
    from statrec_ros.errors import InputError
    from statrec_ros.geometry.camera import Camera
    from statrec_ros.geometry.frames import Frame, View
    from statrec_ros.geometry.part import Part
    from statrec_ros.geometry.region import Region
    from statrec_ros.io.collection import read_views
    from statrec_ros.io.drawings import read_drawing
    from statrec_ros.io.models import load_model, save_model
    from statrec_ros.io.picking_files import read_grasps, read_region
    from statrec_ros.io.sources import read_frames
    from statrec_ros.localization.detection import Detection, Reason, Result
    from statrec_ros.localization.localizer import Localizer
    from statrec_ros.model import Model
    from statrec_ros.picking.grasps import Grasp
    from statrec_ros.settings import LocalizerSettings
    from statrec_ros.tasks import thread_pool
    from statrec_ros.training.pipeline import train
    from statrec_ros.training.training_set import ImageSet, TrainingSet
else:

    def __getattr__(name):
        """Import a name when it is first used, since NumPy, OpenCV and numba take a second."""
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")

    def __dir__():
        return sorted({*globals(), *__all__})
