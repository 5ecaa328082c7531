"""Searching a frame for the models that were taught from plain images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from statrec_ros.appearance.observation import Observation
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import AnyFrame, Frame
from statrec_ros.recognition.detection import Detection, ImageDetection
from statrec_ros.recognition.flat.localizer import FlatLocalizer
from statrec_ros.recognition.flat.table_localizer import TableLocalizer
from statrec_ros.recognition.images.localizer import ImageLocalizer
from statrec_ros.recognition.images.methods import by_density
from statrec_ros.recognition.images.model import ImageModel
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll

D = TypeVar("D", Detection, ImageDetection)


class Found(NamedTuple):
    """Metric detections, those in the image, and each localizer's best rejected one."""

    metric: list[Detection]
    in_image: list[ImageDetection]
    rejected: list[tuple[str, float] | None]


class ImageSearcher:
    """A localizer for each density. Without a plane, metric parts are found in the image.

    `problem` says so if that was the case in the last frame.
    """

    def __init__(
        self, models: Sequence[ImageModel], settings: LocalizerSettings, run_all: RunAll
    ) -> None:
        mixtures, others = by_density(models, settings.method)
        metric, plain = ([m for m in mixtures if m.metric is kind] for kind in (True, False))
        self._by_looks = ImageLocalizer(others, settings, run_all) if others else None
        self._by_edges = FlatLocalizer(plain, settings, run_all) if plain else None
        self._on_table = TableLocalizer(metric, settings, run_all) if metric else None
        self._off_table = FlatLocalizer(metric, settings, run_all) if metric else None
        self._metric_names = ", ".join(model.part.name for model in metric)
        self.problem: InputError | None = None

    @property
    def is_metric(self) -> bool:
        """Whether it may give metric detections."""
        return self._on_table is not None

    def search(self, frame: AnyFrame, observe: Callable[[], Observation]) -> Found:
        """`observe` gives the frame's wavelet features, if they are needed."""
        metric, groups, rejected = None, [], []
        if self._on_table and isinstance(frame, Frame):
            metric = self._on_table.localize(frame)
            rejected.append(None if metric is None else self._on_table.best_rejected)
        if self._by_looks:
            groups.append(self._by_looks.localize(observe(), frame.stamp_ns))
            rejected.append(self._by_looks.best_rejected)
        for localizer in filter(None, (self._by_edges, self._off_table)):
            needed = localizer is self._by_edges or metric is None
            groups.append(localizer.localize(frame) if needed else [])
            rejected.append(localizer.best_rejected if needed else None)
        self.problem = self._no_plane() if self._on_table and metric is None else None
        return Found(metric or [], merged(groups), rejected)

    def _no_plane(self) -> InputError:
        return InputError(
            "Without a table below the camera, these flat parts get pixels but no metric pose: "
            f"{self._metric_names}",
            "Set plane_frame to the table's TF frame, and let the camera look down on it.",
        )


def merged(groups: Sequence[Sequence[D]]) -> list[D]:
    """Several localizers' detections, best first, with their instance numbers interleaved."""
    if len(groups) == 1:
        return list(groups[0])
    renumbered = (
        replace(found, instance=found.instance * len(groups) + index)
        for index, group in enumerate(groups)
        for found in group
    )
    return sorted(renumbered, key=lambda found: -found.score)
