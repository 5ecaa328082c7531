"""Keeps poses from being pickable while the set-up is at fault."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import AnyFrame, Frame, mirrored
from statrec_ros.geometry.part import Part
from statrec_ros.io.results import Result
from statrec_ros.recognition.setup.faults import UNMIRROR
from statrec_ros.recognition.setup.monitor import SetupMonitor
from statrec_ros.settings import LocalizerSettings

MIRRORED = InputError(
    "Parts are found only in the mirror image, so the images or the parts are mirrored", UNMIRROR
)
MIRROR_TRIALS = (3, 12, 48, 192, 768, 3072)  # frames without a part so far; each costs a search

Search = Callable[[AnyFrame], Result]


class SetupGuard:
    """One for each camera. It outlives the models, so that a reload forgets no fault.

    `advice` is what the user should mend although no pose is wrong by it.
    """

    def __init__(self) -> None:
        self.advice: InputError | None = None
        self._monitor, self._use_other_half = SetupMonitor(), False
        self._empty_frames: int | None = 0  # None once a part has been found

    def search(
        self,
        search: Search,
        frame: AnyFrame,
        parts: Mapping[str, Part],
        settings: LocalizerSettings,
    ) -> Result:
        """Return the frame's result, with its `fault` and nothing pickable if one is evident."""
        if isinstance(frame, Frame) and self._use_other_half:
            frame = frame.with_other_half()
        result = search(frame)
        self._try_mirror_image(search, result)
        if isinstance(frame, Frame):
            self._monitor.observe(frame, result.detections, parts, settings)
        if not (diagnosis := self._monitor.diagnosis):
            return result
        fault = diagnosis.fault
        if fault.rectified is not None:  # the images overrule their topic's name
            self._monitor, self._use_other_half = SetupMonitor(), not self._use_other_half
            advice = InputError(f"{fault.cause}, and are now taken so", fault.remedy)
            self.advice = advice if self._use_other_half else None
        detections = [replace(found, reason=fault.reason) for found in result.detections]
        return replace(result, detections=detections, fault=diagnosis.problem)

    def _try_mirror_image(self, search: Search, result: Result) -> None:
        if self._empty_frames is None:
            return
        if any(found.pickable for found in result.found):
            self._empty_frames = self.advice = None
            return
        self._empty_frames += 1
        if self._empty_frames in MIRROR_TRIALS and not (result.found or self.advice):
            found = search(mirrored(result.frame)).found
            self.advice = MIRRORED if any(each.pickable for each in found) else None
