"""From a frame that knows the table's plane to the metric poses of flat parts.

They are searched for in the overhead view. Each is then fitted in the real image with all six
parameters, so a part that leans on another, or lies on top of it, is reported as it is.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from statrec_ros.geometry.afar import camera_for, pose_of, similarity_of
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.overhead import Overhead
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.geometry.silhouette import NOWHERE
from statrec_ros.geometry.virtual_camera import facing
from statrec_ros.points.learning.flat import with_walls
from statrec_ros.points.pose.body import Box, Stock
from statrec_ros.points.search.winnowing import AGAIN
from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.decision.identification import Instance, best_rejected, identify
from statrec_ros.recognition.detection import Detection
from statrec_ros.recognition.flat.model import FlatModel
from statrec_ros.recognition.flat.search import (
    at_scales,
    grey_picture,
    search_flat,
    warm_up,
)
from statrec_ros.recognition.flat.verification import FlatHypothesis
from statrec_ros.recognition.instances import PROCESS_IDS, Ids
from statrec_ros.recognition.known import KnownClass, log_priors
from statrec_ros.recognition.reporting import detection_of
from statrec_ros.recognition.search.finalists import finalists
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.recognition.teaching.footing import MOST_TILT
from statrec_ros.recognition.tracking.tracker import Track, Tracker
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll, gathered, run_serially

FAR = 100.0  # m from the far camera to the table, whatever the real camera's height
SCALES = (0.93, 1.2)  # against a part on the table: up to a sixth of the way to the camera
WORTH_A_FIT = -10.0  # log odds; a leaning part fits the overhead view poorly


class TableLocalizer:
    """Finds flat parts whose size is known. One localizer serves one camera, a frame at a time.

    `best_rejected` is the label and score of the last frame's best fit that lost to "nothing".
    """

    def __init__(
        self,
        models: Sequence[FlatModel],
        settings: LocalizerSettings | None = None,
        run_all: RunAll = run_serially,
        ids: Ids = PROCESS_IDS,
    ) -> None:
        self._settings, self._run_all = settings or LocalizerSettings(), run_all
        priors = log_priors([model.part.name for model in models], self._settings)
        level = [at_scales(m, SCALES, p, FAR) for m, p in zip(models, priors, strict=True)]
        self._free = {known: _free_to_tilt(known) for known in level}
        self._tracker = Tracker(self._settings, ids)
        self.best_rejected: tuple[str, float] | None = None
        frame, found = warm_up(level[0])
        instance, track = Instance((found,), (1.0,), (found,)), Track(0, found.fit.pose, ())
        detection_of(instance, track, frame, self._settings)
        facing(np.ones(3))

    def localize(self, frame: Frame) -> list[Detection] | None:
        """The detections, best first. None if the camera does not look down on a known plane."""
        plane = frame.camera_from_plane
        if plane is None or not (overhead := Overhead.of(frame.camera, plane)):
            return None
        image = overhead.warp(frame.image)
        far = camera_for(image.shape, FAR / overhead.resolution())
        found = search_flat(grey_picture(image, far, list(self._free)), self._run_all)
        picture = grey_picture(frame.image, frame.camera, list(self._free.values()))
        tasks = [
            partial(self._refitted, each, _real_pose(each, far, overhead), picture, plane)
            for each in found
            if each.log_odds > WORTH_A_FIT
        ]
        hypotheses = gathered(self._run_all, tasks)
        instances, self.best_rejected = identify(hypotheses), best_rejected(hypotheses)
        pairs = zip(instances, self._tracker.update(frame, instances), strict=True)
        return [detection_of(instance, track, frame, self._settings) for instance, track in pairs]

    def _refitted(
        self, level: Hypothesis, start: Pose, picture: Picture, camera_from_plane: Pose
    ) -> list[Hypothesis]:
        """From the level pose. If the part leans, also from variants and from its mirror image."""
        known = self._free[level.known]
        fit = partial(FlatHypothesis.fitted, known, picture, search=level.search, taken=NOWHERE)
        fits = [fit(start)]
        # The overhead view has allowed for what hides it, and has no walls to roughen the fit.
        fits[0].log_odds = max(fits[0].log_odds, level.log_odds)
        if fits[0].fit.pose[:3, 2] @ camera_from_plane[:3, 2] < np.cos(MOST_TILT):
            fits += [fit(f.pose) for f in finalists(known, picture, fits[0].fit.pose[None], AGAIN)]
            fits.append(fit(max(fits, key=lambda each: each.support).fit.twin))
        return fits


def _real_pose(level: Hypothesis, far: Camera, overhead: Overhead) -> Pose:
    face = level.known.flat.face
    seen = similarity_of(level.fit.pose, face, far)
    return rigid(overhead.real_from_overhead) @ pose_of(seen, face, overhead.camera)


def _free_to_tilt(known: KnownClass) -> KnownClass:
    """The class as a 3-D part, with its walls."""
    model, part = known.flat, known.part
    walled = (with_walls(states, model.hull, part.size[2]) for states in model.points.octaves)
    aspects = replace(known.aspects, sketches=known.aspects.sketches._replace(box=Box.of(part)))
    return replace(known, octaves=tuple(Stock.of(s, part) for s in walled), aspects=aspects)
