"""Keeps poses from being pickable while the set-up is at fault."""

from collections.abc import Mapping
from dataclasses import replace

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part
from statrec_ros.io.results import Result
from statrec_ros.recognition.setup.monitor import SetupMonitor
from statrec_ros.settings import LocalizerSettings


class SetupGuard:
    """One for each camera. It outlives the models, so that a reload forgets no fault."""

    def __init__(self) -> None:
        self._monitor = SetupMonitor()

    def checked(
        self, result: Result, parts: Mapping[str, Part], settings: LocalizerSettings
    ) -> Result:
        """Return the result, with its `fault` and nothing pickable if one is evident."""
        if isinstance(result.frame, Frame):
            self._monitor.observe(result.frame, result.detections, parts, settings)
        if not (diagnosis := self._monitor.diagnosis):
            return result
        detections = [replace(found, reason=diagnosis.fault.reason) for found in result.detections]
        return replace(result, detections=detections, fault=diagnosis.problem)
