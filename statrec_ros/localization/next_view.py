"""Where to look from next, when nothing is pickable: the view that best settles the doubt."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from statrec_ros.arrays import Floats
from statrec_ros.geometry.directions import MAX_EXTRAPOLATION
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import direction_angles
from statrec_ros.geometry.poses import Pose, inverse, rigid, transform
from statrec_ros.geometry.vectors import rotation_to_z, unit_vectors
from statrec_ros.localization.detection import Detection, Reason, Rival, object_pose
from statrec_ros.model import Model
from statrec_ros.picking.occlusion import Body, visibility
from statrec_ros.point_mixture.states import STATE_SPACING

# What another view can mend. A part that is covered or has no free grasp stays so from any side.
DOUBTS = {
    Reason.LOW_SCORE,
    Reason.UNCERTAIN_POSITION,
    Reason.UNCERTAIN_ANGLE,
    Reason.AT_BORDER,
    Reason.OCCLUDED,
}
SWINGS, AZIMUTHS = np.radians([20.0, 35.0]), 8  # about the part, from the present line of sight
MAX_TILT = np.radians(50.0)  # from straight above, unless the camera is lower already
FAMILIAR = np.radians(15.0)  # from a direction that has been tried in vain, within which is no news
MAX_TRIED = 8  # such places of the camera, that are remembered
FINALISTS = 4  # views in which the other parts and the walls are drawn


class ViewPlanner:
    """Suggests views, and remembers from where the camera has looked in vain."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        self._models, self._tried = models, deque[Floats](maxlen=MAX_TRIED)

    def forget(self) -> None:
        """Begin afresh, since something is pickable and the scene is about to change."""
        self._tried.clear()

    def suggest(
        self, frame: Frame, detections: Sequence[Detection], bodies: Sequence[Body], up: Floats
    ) -> Pose | None:
        """Return `target_from_camera` for the likeliest doubtful part, or else for the region.

        A part that is still pickable has failed to be picked, perhaps for its distance.
        `bodies` are the frame's metric parts and `up` a direction, both in the camera's frame.
        """
        doubtful = [d for d in detections if d.estimate and (d.pickable or d.reason in DOUBTS)]
        doubtful = [d for d in doubtful if self._models[d.label].is_posed]
        if found := max(doubtful, key=lambda each: each.score * each.visible, default=None):
            body = self._body(frame, found)
            aim = body.center
        elif frame.region and frame.region.pose[2, 3] > 0:
            aim = frame.region.pose[:3, 3]
        else:
            return None
        cameras = _cameras_around(aim, up)
        directions = unit_vectors(cameras[:, :3, 3] - aim)
        gains = self._novelty(frame, aim, directions)
        if found:
            gains *= self._information(frame, found, body, directions)
            finalists = np.argsort(-gains)[:FINALISTS]
            gains = gains[finalists] * [
                _visible(frame, body, bodies, c) for c in cameras[finalists]
            ]
            cameras = cameras[finalists]
        else:
            gains *= directions @ up
        return np.asarray(frame.camera_pose @ cameras[gains.argmax()])

    def _body(self, frame: Frame, found: Detection | Rival) -> Body:
        model = self._models[found.label]
        return Body(model, inverse(frame.camera_pose) @ object_pose(found, model.part))

    def _novelty(self, frame: Frame, aim: Floats, directions: Floats) -> Floats:
        """From near 0 for a direction that has been tried, to 1. The present one now has been."""
        here, aim = frame.camera_pose[:3, 3], transform(frame.camera_pose, aim)
        tried = unit_vectors(np.reshape(self._tried, (-1, 3)) - aim)
        if not (tried @ unit_vectors(here - aim) > np.cos(FAMILIAR / 2)).any():
            self._tried.append(here)
        cosines = (directions @ frame.camera_pose[:3, :3].T @ tried.T).max(axis=1, initial=-1)
        return np.asarray(np.clip(np.arccos(cosines.clip(-1, 1)) / FAMILIAR, 0.1, 1) ** 2)

    def _information(
        self, frame: Frame, found: Detection, body: Body, directions: Floats
    ) -> Floats:
        """How much each direction (N, 3) of the camera's frame would tell about the doubt."""
        if found.reason is Reason.LOW_SCORE and found.rivals:
            rival = self._body(frame, found.rivals[0])
            return _shown(body, directions, rival) + _shown(rival, directions, body) + 1
        edges = _shown(body, directions) + 1
        if found.reason not in (None, Reason.UNCERTAIN_POSITION):
            return edges
        vaguest = np.linalg.eigh(found.covariance[:3, :3])[1][:, -1] @ frame.camera_pose[:3, :3]
        return np.asarray(edges * (1 - (directions @ vaguest) ** 2))


def _cameras_around(aim: Floats, up: Floats) -> Floats:
    """Poses (N, 4, 4) that face the point from as far away as now, and roll as little as can be."""
    to_aim = rotation_to_z(aim.copy()).T
    azimuths = 2 * np.pi * np.arange(AZIMUTHS) / AZIMUTHS
    rays = [(np.tan(s) * np.cos(a), np.tan(s) * np.sin(a), 1) for s in SWINGS for a in azimuths]
    rotations = np.array([to_aim @ rotation_to_z(np.array(ray)).T for ray in rays])
    heights = -rotations[:, :, 2] @ up
    kept = rotations[heights >= min(np.cos(MAX_TILT), -to_aim[:, 2] @ up, heights.max())]
    return np.array([rigid(each, aim - np.linalg.norm(aim) * each[:, 2]) for each in kept])


def _shown(body: Body, directions: Floats, unlike: Body | None = None) -> Floats:
    """The features (N,) that a part shows to each direction; only those that `unlike` lacks."""
    states, part, pose = body.model.octaves[-1], body.model.part, body.pose
    weights = states.weights
    if unlike:
        theirs = transform(inverse(pose) @ unlike.pose, unlike.model.octaves[-1].means)
        gaps = scipy.spatial.cKDTree(theirs).query(states.means)[0]
        weights = weights[gaps > STATE_SPACING * states.resolution]
    angles = direction_angles(directions @ pose[:3, :3], states.directions, part)
    nearest = weights.sum(axis=0)[angles.argmin(axis=1)]
    return np.asarray(nearest * (angles.min(axis=1) < MAX_EXTRAPOLATION))


def _visible(frame: Frame, body: Body, bodies: Sequence[Body], old_from_new: Pose) -> float:
    """The share of the part that the others and the walls would leave in sight."""
    new_from_old, region = inverse(old_from_new), frame.region
    others = [each for each in bodies if not np.allclose(each.pose, body.pose)]
    moved = [Body(each.model, new_from_old @ each.pose) for each in (body, *others)]
    walls = region.transformed(new_from_old).wall_mesh if region and region.walls else None
    return float(visibility(moved, frame.camera, walls).visible[0])
