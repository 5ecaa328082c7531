"""The exact fit of one pose, with all the states that show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from transforms3d.axangles import axangle2mat

from statrec_ros.arrays import Flags, Floats
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, rigid, transform
from statrec_ros.points.assignment import Body, Match, Scene, assign, empty_match, scene_of
from statrec_ros.points.information import information
from statrec_ros.points.model import PointModel
from statrec_ros.points.refine import curvature, refine
from statrec_ros.points.states import States

FINEST = 1.5  # times the taught views' resolution; a finer octave shows edges that were not taught
APPROACH = np.array([1.8, 1.3, 1.0, 0.8])  # px of blur
FINISHING_STEPS = 10  # at the blur that the fit's own misses call for
FINISHING_BLUR = (0.25, 1.0)  # px
BLUR_GAIN = 1.8  # px for each px^2 of roughness
JUDGING_BLUR = 0.7  # px; an edge in another light or at another distance may be off by this
MIRROR_TILTS = np.radians([1.0, 30.0])
OWN_SHARE = 0.3  # of a feature's responsibility, from which it is the part's


@dataclass(frozen=True, eq=False)
class Fit:
    """A refined pose, and how it explains the features of the level that it was fitted on."""

    pose: Pose  # camera_from_object
    level: Level
    log_ratio: float
    match: Match
    body: Body

    @property
    def information(self) -> Floats:
        """(6, 6) about the box's centre, as if features were independent.

        The M step pulls with Q's curvature, though the features hold less information where edges
        coincide. The sandwich of the two allows for how far that pull can mislead.
        """
        scene = scene_of(self.level.features, self.level.camera)
        held = information(scene, self.body, self.pose, self.match)
        pulled = curvature(scene, self.body, self.pose, self.match)[0]
        return np.asarray(held @ np.linalg.pinv(pulled, hermitian=True) @ held)

    @cached_property
    def explained(self) -> Flags:
        """Which of the level's features are the part's."""
        count = len(self.level.features.weights)
        return np.bincount(self.match.pairs[:, 1], self.match.shares, count) > OWN_SHARE


def fit_pose(full: Level, model: PointModel, part: Part, start: Pose) -> Fit:
    """Refine at the octave of the frame that is nearest to the taught one."""
    pose = start.copy()
    distance = float(np.linalg.norm(transform(pose, np.array(part.center))))
    level = full.at_most(FINEST * distance / model.octaves[0].resolution)
    scene, states = (
        scene_of(level.features, level.camera),
        model.nearest(distance / level.camera.fx),
    )
    body, match = _seen(states, part, pose, scene)
    refine(scene, body, pose, APPROACH, match)
    blur = np.clip(BLUR_GAIN * roughness(match), *FINISHING_BLUR)
    body, match = _seen(states, part, pose, scene)
    refine(scene, body, pose, np.full(FINISHING_STEPS, blur), match)
    log_ratio, count = assign(scene, body, pose, JUDGING_BLUR, match)
    match = match._replace(pairs=match.pairs[:count].copy(), shares=match.shares[:count].copy())
    return Fit(pose, level, log_ratio, match, body)


def roughness(match: Match) -> float:
    """The mean squared offset of edges from their states, in px^2."""
    found = np.minimum(match.found, match.expected)
    return float(found @ (match.offsets[:, 0] / (match.found + 1e-9)) ** 2 / (found.sum() + 1e-9))


def _seen(states: States, part: Part, pose: Pose, scene: Scene) -> tuple[Body, Match]:
    """The states that show at this pose, and room for their E steps."""
    visible = states.seen_from(part.direction_to_camera(pose))
    return Body.of(visible, part, states.resolution), empty_match(
        len(visible.weights), len(scene.features.weights)
    )


def mirrored(fit: Fit) -> Pose | None:
    """The pose's mirror image in depth, which looks alike if the matched states are nearly flat.

    None if their plane faces the camera so squarely, or so little, that there is no such twin.
    """
    points = transform(fit.pose, fit.body.states.means)
    weights = np.minimum(fit.match.found, fit.match.expected) + 1e-9
    middle = weights @ points / weights.sum()
    normal = np.linalg.eigh((points - middle).T * weights @ (points - middle))[1][:, 0]
    sight = middle / np.linalg.norm(middle)
    axis = np.cross(normal * np.sign(normal @ sight), sight)
    tilt = np.arcsin(min(float(np.linalg.norm(axis)), 1.0))
    if not MIRROR_TILTS[0] < tilt < MIRROR_TILTS[1]:
        return None
    turn = axangle2mat(axis, 2 * tilt)
    return rigid(turn, middle - turn @ middle) @ fit.pose
