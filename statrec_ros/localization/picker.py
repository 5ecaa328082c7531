"""From a frame's detections to picks: what speaks against each, its grasps, and their order."""

import math
from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame, depth_misfit
from statrec_ros.geometry.poses import inverse, transform
from statrec_ros.localization.detection import DepthUse, Detection, Reason, Result, object_pose
from statrec_ros.localization.next_view import ViewPlanner
from statrec_ros.localization.tracking import SAME_INSTANCE
from statrec_ros.model import Model
from statrec_ros.picking.collision import point_cloud
from statrec_ros.picking.grasps import Grasp, GraspSet, Obstacles
from statrec_ros.picking.occlusion import Body, covered_fractions, load_kernels, visibility
from statrec_ros.picking.scene import depth_points, holds_something, up_direction
from statrec_ros.settings import LocalizerSettings

WHOLLY_IN_IMAGE = 0.98  # of a silhouette
MAX_COVERED = 0.03  # of a part's area from above; the surfaces' errors give less
# Each of these costs a part as much in the pick order as being barely sure enough does:
HIDDEN_COST = 0.1  # of its silhouette
DEPTH_COST = 0.3  # box diagonals by which it lies lower; less would favor errors of distance
SLANT_COST = math.radians(15.0)  # of its best grasp from the vertical, if there is no depth
MAX_FAILURES = 100  # that are remembered
MAX_REPORTED = 20_000  # instances whose place is remembered: half a minute of an untracked tray

UNSEEN_FLOOR = InputError(
    "Some of the bin's floor is out of sight, so the bin never counts as empty",
    "Move the camera back, or correct the region.",
)


class _Sighting(NamedTuple):
    instance: int
    label: str
    place: tuple[float, ...] | None  # of the box's center, unless it moves or has no metric pose


class FailedPicks:
    """The picks that a planner has reported as failed. Any thread may report one.

    They are known by their place too, since an arm that hides a part also ends its track.
    """

    def __init__(self) -> None:
        self._reported: OrderedDict[int, _Sighting] = OrderedDict()
        self._failures: deque[_Sighting] = deque(maxlen=MAX_FAILURES)

    def add(self, instance: int) -> None:
        """Send an instance to the back of the pick order. Raises if it has not been reported."""
        if not (sighting := self._reported.get(instance)):
            raise InputError(
                f"The failed pick names the instance {instance}, which has not been reported",
                "Give the 'instance' of a recent detection.",
            )
        self._failures.append(sighting)

    def count(self, found: Detection, model: Model) -> int:
        """Remember a detection, and return how often picking it has failed."""
        place, reach = None, SAME_INSTANCE * model.part.diameter
        if found.estimate and not found.moving:
            place = tuple(Body(model, object_pose(found, model.part)).center.tolist())
        self._reported[found.instance] = _Sighting(found.instance, found.label, place)
        self._reported.move_to_end(found.instance)
        if len(self._reported) > MAX_REPORTED:
            self._reported.popitem(last=False)
        return sum(
            instance == found.instance
            or bool(label == found.label and place and there and math.dist(place, there) < reach)
            for instance, label, there in self._failures.copy()
        )


class Picker:
    """Judges a frame's detections together, and puts the best to pick in front."""

    def __init__(
        self,
        models: Sequence[Model],
        settings: LocalizerSettings,
        grasps: Mapping[str, Sequence[Grasp]],
        failures: FailedPicks,
    ) -> None:
        self._models = {model.name: model for model in models}
        self._parts = {model.name: model.part for model in models if model.is_metric}
        self._settings, self._failures, self._depth_scale = settings, failures, 1.0
        self._planner = ViewPlanner(self._models)
        if unknown := sorted(grasps.keys() - self._parts.keys()):
            raise InputError(
                f"There are grasps for '{unknown[0]}', but no model of it with metric poses",
                "Remove them, or teach the part from posed views.",
            )
        self._grasps = {
            name: GraspSet(self._models[name], some, settings.grasp_clearance)
            for name, some in grasps.items()
            if some
        }
        if self._parts:
            load_kernels()
        # Training searches with many models that have no verdict yet, and seldom needs a surface.
        _ = [model.surface for model in models if model.verdict and model.is_metric]

    def ranked(self, result: Result) -> Result:
        """Return the result with the detections in the frame's region, in pick order."""
        frame, metric = result.frame, result.metric
        scales = (found.depth_scale for found in metric if found.depth is DepthUse.USED)
        self._depth_scale = next(scales, self._depth_scale)
        camera_from_target = inverse(frame.camera_pose)
        bodies = [
            Body(self._models[d.label], camera_from_target @ object_pose(d, self._parts[d.label]))
            for d in metric
        ]
        depth_scale = None if self._settings.depth == "off" else self._depth_scale
        scene = _Scene(frame, bodies, result.suspects, depth_scale)
        picks = [*self._metric_picks(metric, scene), *_image_picks(result)]
        for index, (found, cost) in enumerate(picks):
            if failures := self._failures.count(found, self._models[found.label]):
                picks[index] = replace(found, failed_picks=failures), cost
        picks.sort(key=lambda pick: _rank(*pick))
        result = replace(result, detections=[found for found, _ in picks])
        result = self._with_bin_check(result, scene) if scene.bin else result
        untried = any(found.pickable and not found.failed_picks for found in result.detections)
        if untried or result.status in ("empty", "fault"):
            self._planner.forget()
            return result
        return replace(
            result, next_view=self._planner.suggest(frame, result.metric, bodies, scene.up)
        )

    def _metric_picks(
        self, detections: Sequence[Detection], scene: "_Scene"
    ) -> list[tuple[Detection, float]]:
        """Those in the region, each with its cost. The others are still in the way."""
        if not detections:
            return []
        frame, bodies, picks = scene.frame, scene.bodies, []
        walls = scene.bin.wall_mesh if scene.bin else None
        in_image, visible = visibility(bodies, frame.camera, walls)
        covered = costs = np.zeros_like(visible)
        if len(bodies) > 1:
            covered, heights = covered_fractions(bodies, scene.up), scene.centers @ scene.up
            diameter = np.median([body.model.part.diameter for body in bodies])
            costs = (1 - visible) / HIDDEN_COST + (heights.max() - heights) / diameter / DEPTH_COST
        inside = frame.region.contains(scene.centers) if frame.region else np.ones(len(bodies))
        for i in np.flatnonzero(inside).tolist():
            found, grasps = detections[i], None
            reason = found.reason or self._obstruction(found, in_image[i], visible[i], covered[i])
            if known := self._grasps.get(found.label):
                grasps = () if reason else scene.free_grasps(known, bodies[i])
                reason = reason or (None if grasps else Reason.NO_GRASP)
            if (reason, visible[i], grasps) != (found.reason, found.visible, found.grasps):
                found = replace(found, reason=reason, visible=float(visible[i]), grasps=grasps)
            picks.append((found, costs[i] + self._doubt(found) + scene.blind_cost(grasps)))
        return picks

    def _obstruction(
        self, found: Detection, in_image: float, visible: float, covered: float
    ) -> Reason | None:
        """One that the border cuts may be entering or leaving, unless it was seen to rest."""
        settings = self._settings
        may_move = settings.tracking and (found.moving or not found.motion)
        failed = {
            Reason.AT_BORDER: in_image < (WHOLLY_IN_IMAGE if may_move else settings.min_visible),
            Reason.COVERED: covered > MAX_COVERED,
            Reason.OCCLUDED: visible < settings.min_visible,
        }
        return next((reason for reason in failed if failed[reason]), None)

    def _doubt(self, found: Detection) -> float:
        """Up to about 1 each for the score and the position of a pickable detection."""
        settings, sigma = self._settings, math.sqrt(found.covariance[:3, :3].trace())
        shares = (1 - found.score, 1 - settings.min_score), (sigma, settings.max_position_sigma)
        return sum(value / limit for value, limit in shares if limit)

    def _with_bin_check(self, result: Result, scene: "_Scene") -> Result:
        """A bin is empty only if all of it is in sight, and shows nothing.

        Without depth, a part whose distance is wrong may seem to lie under the floor.
        """
        assert scene.bin
        if not scene.bin.shows_floor_to(result.frame.camera):
            return replace(result, leftovers=True, warnings=(*result.warnings, UNSEEN_FLOOR))
        if result.detections or not self._parts:
            return result
        if len(points := scene.depth_points):
            left = holds_something(scene.bin, points, list(self._parts.values()))
        else:
            camera = result.frame.camera
            pixels = (camera.project(body.center)[0].tolist() for body in scene.possible)
            left = any(scene.bin.floor.covers(camera, (x, y)) for x, y in pixels)
        return replace(result, leftovers=left)


class _Scene:
    """One frame's parts in the camera's frame. Without a `depth_scale`, its depth is not used."""

    def __init__(
        self,
        frame: Frame,
        bodies: Sequence[Body],
        suspects: Sequence[Body],
        depth_scale: float | None,
    ) -> None:
        self.frame, self.bodies, self._depth_scale = frame, bodies, depth_scale
        self.possible = [*bodies, *suspects]
        self.bin = frame.region if frame.region and frame.region.walls else None

    @cached_property
    def centers(self) -> Floats:
        return np.array([body.center for body in self.bodies])

    @cached_property
    def up(self) -> Floats:
        return up_direction(self.frame, self.bodies)

    @cached_property
    def depth_points(self) -> Floats:
        frame = self.frame
        if frame.depth is None or not self._depth_scale or depth_misfit(frame):
            return np.empty((0, 3))
        distance = self.bin.pose[2, 3] if self.bin else self.centers[:, 2].max()
        return depth_points(frame.depth, frame.camera, float(distance)) / self._depth_scale

    @cached_property
    def _obstacles(self) -> Obstacles:
        surfaces = (
            transform(pose, model.surface_points)
            for model, pose in (self.bodies if len(self.depth_points) else self.possible)
        )
        cloud, table = point_cloud(np.vstack([*surfaces, self.depth_points])), None
        if self.bin:
            table = self.bin.floor.pose
        return Obstacles(
            cloud, self.up, self.bin, self.frame.camera_from_plane if table is None else table
        )

    def blind_cost(self, grasps: Sequence[Grasp] | None) -> float:
        """Without depth, a slanted way in may pass through a part that was not recognized."""
        if not grasps or len(self.depth_points):
            return 0.0
        up = self.frame.camera_pose[:3, :3] @ self.up
        return math.acos(min(-float(grasps[0].pose[:3, 2] @ up), 1.0)) / SLANT_COST

    def free_grasps(self, known: GraspSet, body: Body) -> tuple[Grasp, ...]:
        """Return a part's free grasps in the target frame."""
        free = known.free(body.pose, self._obstacles)
        return tuple(replace(grasp, pose=self.frame.camera_pose @ grasp.pose) for grasp in free)


def _image_picks(result: Result) -> list[tuple[Detection, float]]:
    """The detections without a metric pose. Only the border is known to hide their boxes."""
    frame, region, picks = result.frame, result.frame.region, []
    height, width = frame.image.shape[:2]
    image = cv2.boxPoints((((width - 1) / 2, (height - 1) / 2), (width, height), 0))
    for found in result.detections:
        if found.image_pose and (not region or region.covers(frame.camera, found.pixel)):
            box = found.image_pose.outline(found.pixel).astype(np.float32)
            shown = cv2.intersectConvexConvex(box, image)[0] / max(cv2.contourArea(box), 1e-9)
            picks.append((replace(found, visible=min(round(shown, 3), 1.0)), 1 - found.score))
    return picks


def _rank(found: Detection, cost: float) -> tuple[bool, int, float]:
    return (False, found.failed_picks, cost) if found.pickable else (True, 0, -found.score)
