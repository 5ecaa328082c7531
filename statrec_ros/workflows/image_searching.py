"""Searching a frame for the models that were taught from plain images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from statrec_ros.appearance.observation import Observation
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import AnyFrame, Frame
from statrec_ros.recognition.detection import Detection, ImageDetection
from statrec_ros.recognition.flat.localizer import FlatLocalizer
from statrec_ros.recognition.flat.table_localizer import TableLocalizer
from statrec_ros.recognition.images.localizer import ImageLocalizer
from statrec_ros.recognition.images.methods import by_density
from statrec_ros.recognition.images.model import ImageModel
from statrec_ros.recognition.instances import Ids
from statrec_ros.recognition.reasons import Reason
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll


class Found(NamedTuple):
    """Metric detections, those in the image, and each localizer's best rejected one.

    `problem` says why the metric parts could get no metric pose, if so.
    """

    metric: list[Detection]
    in_image: list[ImageDetection]
    rejected: list[tuple[str, float] | None]
    problem: InputError | None


class ImageSearcher:
    """A localizer for each density.

    Without a plane, metric parts are found in the image, and are not pickable.
    """

    def __init__(
        self, models: Sequence[ImageModel], settings: LocalizerSettings, run_all: RunAll, ids: Ids
    ) -> None:
        mixtures, others = by_density(models, settings.method)
        metric, plain = ([m for m in mixtures if m.metric is kind] for kind in (True, False))
        self._by_looks = ImageLocalizer(others, settings, run_all, ids) if others else None
        self._by_edges = FlatLocalizer(plain, settings, run_all, ids) if plain else None
        self._on_table = TableLocalizer(metric, settings, run_all, ids) if metric else None
        self._off_table = FlatLocalizer(metric, settings, run_all, ids) if metric else None
        self._metric_names = [model.name for model in models if model.part]

    def search(self, frame: AnyFrame, observe: Callable[[], Observation]) -> Found:
        """`observe` gives the frame's wavelet features, if they are needed."""
        metric, in_image, rejected = None, [], []
        if self._on_table and isinstance(frame, Frame):
            metric = self._on_table.localize(frame)
            rejected.append(None if metric is None else self._on_table.best_rejected)
        if self._by_looks:
            in_image += self._by_looks.localize(frame.image, observe(), frame.stamp_ns)
            rejected.append(self._by_looks.best_rejected)
        off_table = self._off_table if metric is None else None
        for localizer in filter(None, (self._by_edges, off_table)):
            in_image += localizer.localize(frame)
            rejected.append(localizer.best_rejected)
        in_image = [
            replace(found, reason=Reason.NO_PLANE) if found.label in self._metric_names else found
            for found in in_image
        ]
        problem = self._no_plane() if self._metric_names and metric is None else None
        return Found(metric or [], in_image, rejected, problem)

    def _no_plane(self) -> InputError:
        outcome = "these flat parts get pixels but no metric pose, and are not pickable: "
        outcome += ", ".join(self._metric_names)
        if not self._on_table:
            return InputError(
                f"The method 'appearance' does not use the table's plane, so {outcome}",
                "Set method to auto or points.",
            )
        return InputError(
            f"Without a table below the camera, {outcome}",
            "Set plane_frame to the table's TF frame, and let the camera look down on it.",
        )
