"""From many coarse poses of one part to a few exact ones."""

from dataclasses import dataclass

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, transform
from statrec_ros.geometry.symmetry import same_pose
from statrec_ros.points.aspects import SAMPLES, Aspects
from statrec_ros.points.assignment import Body, Match, Scene, assign, empty_match
from statrec_ros.points.model import PointModel
from statrec_ros.points.refine import curvature, refine, refine_each
from statrec_ros.points.states import Visible

SEARCH_DIAMETER = 260  # px; a box that shows larger is searched for at a coarser octave
FINEST = 1.5  # times the taught views' resolution; a finer octave shows edges that were not taught
# Each heat: how many poses enter, with how many states, and the blurs in hundredths of the box.
HEATS = ((40, SAMPLES // 2, (2.6, 2.0, 1.6)), (8, SAMPLES, (1.6, 1.3, 1.0, 0.8, 0.7)))
FINALISTS = 3
BEHIND = 0.25  # of the best log ratio, within which a pose may still win
APPROACH = np.array([2.0, 1.5, 1.2, 1.0])  # px
FINISH = np.array([0.8, 0.6, 0.4, 0.4, 0.4])  # px
JUDGING_BLUR = 0.7  # px; an edge in another light or at another distance may be off by this


@dataclass(frozen=True, eq=False)
class Fit:
    """A refined pose, and how it explains the features of the level that it was fitted on."""

    pose: Pose  # camera_from_object
    level: Level
    log_ratio: float
    match: Match
    information: Floats  # (6, 6) about the box's centre, as if features were independent


def scene_of(level: Level) -> Scene:
    """A level in the form that kernels take."""
    camera = level.camera
    return Scene(
        level.features, (float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy))
    )


@dataclass(frozen=True, eq=False)
class Fitter:
    """Refines poses of one part."""

    model: PointModel
    part: Part
    aspects: Aspects

    def search_level(self, full: Level, distance: float) -> Level:
        """The octave in which the part is searched for at this distance."""
        return full.at_most(SEARCH_DIAMETER * distance / self.part.diameter)

    def winnow(self, level: Level, poses: Floats) -> list[Pose]:
        """Refine ranked poses in heats, each with fewer poses and more care; give the best distinct ones."""
        if not len(poses):
            return []
        depth = transform(poses[0], np.array(self.part.center))[2]
        hundredth = 0.01 * self.part.diameter * level.camera.fx / depth
        scene, bodies = scene_of(level), self._body(self.aspects.states)
        for entries, samples, blurs in HEATS:
            poses = poses[:entries]
            chosen = self._nearest_aspects(poses)
            scores = refine_each(scene, bodies, chosen, samples, poses, hundredth * np.array(blurs))
            order = np.argsort(-scores, kind="stable")
            poses, scores = poses[order], scores[order]
        finalists: list[Pose] = []
        for pose in poses[scores >= scores[0] - BEHIND * abs(scores[0])]:
            if not any(same_pose(pose, other, self.part) for other in finalists):
                finalists.append(pose)
        return finalists[:FINALISTS]

    def fit(self, full: Level, start: Pose) -> Fit:
        """Refine with all states that show, at the octave nearest to the taught one."""
        pose = start.copy()
        distance = np.linalg.norm(transform(pose, np.array(self.part.center)))
        level = full.at_most(FINEST * float(distance) / self.model.resolution)
        scene = scene_of(level)
        for blurs in (APPROACH, FINISH):
            body = self._body(self.model.states.seen_from(self.part.direction_to_camera(pose)))
            match = empty_match(len(body.states.weights), len(scene.features.weights))
            refine(scene, body, pose, blurs, match)
        log_ratio, count = assign(scene, body, pose, JUDGING_BLUR, match)
        match = match._replace(pairs=match.pairs[:count], shares=match.shares[:count])
        return Fit(pose, level, log_ratio, match, curvature(scene, body, pose, match)[0])

    def _body(self, states: Visible) -> Body:
        return Body(
            states, np.array(self.part.center, float), self.part.diameter / 2, self.model.resolution
        )

    def _nearest_aspects(self, poses: Floats) -> Integers:
        centres = poses[:, :3, :3] @ self.part.center + poses[:, :3, 3]
        sights = (centres[:, None] @ poses[:, :3, :3])[:, 0]
        return np.asarray((sights @ self.aspects.rotations[:, 2].T).argmax(axis=1))
