"""Warns of parts that lie nearer or farther than the search looks."""

import math
from collections.abc import Iterable, Sequence

from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import Pose, inverse
from statrec_ros.geometry.vectors import transform_point
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.detection import Result, object_pose
from statrec_ros.localization.pipeline import Pipeline

WIDER = 2.0  # times nearer and farther than both the searched and the taught distances
TRIALS = (1, 4, 16, 64, 256)  # frames without a sure part so far; each costs a wider search
TRIAL_PERIOD = 1024  # such frames between the later trials


class DistanceMonitor:
    """Checks the distances of what is found, and now and then searches an empty frame at others.

    A trial's warning stands until a part is found, or the next trial finds none.
    """

    def __init__(self, pipelines: Sequence[Pipeline], min_score: float) -> None:
        self._pipelines = [each for each in pipelines if each.classes[0].model.is_posed]
        self._min_score, self._empty_frames = min_score, 0
        self._standing: tuple[InputError, ...] = ()

    def warnings(self, result: Result) -> tuple[InputError, ...]:
        """Take a frame's result. Return a warning for each class that is out of range."""
        classes = {known.model.name: known for each in self._pipelines for known in each.classes}
        if sure := [found for found in result.detections if found.score >= self._min_score]:
            self._standing, camera_from_target = (), inverse(result.frame.camera_pose)
            return _warnings(
                (known, camera_from_target @ object_pose(found, known.part))
                for found in sure
                if (known := classes.get(found.label))
            )
        self._empty_frames += 1
        if self._empty_frames in TRIALS or self._empty_frames % TRIAL_PERIOD == 0:
            self._standing = _warnings(
                (classes[found.known.model.name], found.pose)
                for each in self._pipelines
                for found in each.probe(
                    result.frame, [k.at_distances(_wider_distances(k)) for k in each.classes]
                )
                if found.probability >= self._min_score
            )
        return self._standing


def _wider_distances(known: KnownClass) -> tuple[float, float]:
    distances = (*known.distances, *known.model.distances)
    return min(distances) / WIDER, max(distances) * WIDER


def _warnings(seen: Iterable[tuple[KnownClass, Pose]]) -> tuple[InputError, ...]:
    """Their texts hold no measured number, so that they can be counted."""
    warnings = {}
    for known, pose in seen:
        (near, far), (nearest, farthest) = known.distances, _wider_distances(known)
        if near <= (distance := math.hypot(*transform_point(pose, known.part.center))) <= far:
            continue
        side, wanted = (
            ("nearer", (nearest, far)) if distance < near else ("farther", (near, farthest))
        )
        warnings[known] = InputError(
            f"'{known.model.name}' was seen {side} than the searched distances of {near:.2f} to "
            f"{far:.2f} m, where parts are missed",
            f"Move the camera, or set distance_range (--distance) to {wanted[0]:.2f} and "
            f"{wanted[1]:.2f}.",
        )
    return tuple(warnings.values())
