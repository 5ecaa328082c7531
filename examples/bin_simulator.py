"""A bin of anvils in MuJoCo, with a hand camera and a suction cup. It stands in for a cell."""

from enum import Enum

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

import statrec_ros as sr
from statrec_ros.geometry.poses import from_quaternion, inverse, rigid, to_quaternion, transform
from statrec_ros.simulation.cell import CAMERA, WORKPLACE, take_frame, teaching_poses
from statrec_ros.simulation.solids import ANVIL, prism, rectangle, solid_of

PIECES = ANVIL.faces[:7], ANVIL.faces[7:]  # the plate and the block, which are convex
WALL = 0.004  # m
CUP_RADIUS, STEM, BODY_RADIUS, BODY = 0.005, 0.1, 0.02, 0.25  # m; the body with its way in
SEAL = (0.003, np.radians(12))  # from a face and from its normal, within which the cup holds
SIDES = ((0.0, 48), (np.pi / 2, 24), (np.pi, 24), (-np.pi / 2, 24))  # the roll, and the views


class Outcome(Enum):
    """What has become of a pick."""

    TAKEN = "taken"
    NO_SEAL = "no seal"
    COLLISION = "collision"


def teaching_set():
    """The views that a robot takes while the anvil is laid on four sides in turn."""
    sides = []
    for roll, count in SIDES:
        placed = ANVIL.resting(*WORKPLACE, roll=roll)
        given = placed if not roll else rigid(np.eye(3), placed[:3, 3])  # only a point near it
        sides.append([
            sr.View(take_frame([(ANVIL, placed)], pose, k).image, CAMERA, inverse(pose) @ given)
            for k, pose in enumerate(teaching_poses(count))
        ])  # fmt: skip
    first, *later = sides
    spec = sr.TrainingSet.of(first, ANVIL.part).spec
    return sr.TrainingSet(spec, first, {f"side {k}": views for k, views in enumerate(later, 2)})


class SimulatedBin:
    """`poses` are the true ones of the parts that are left, in the base frame."""

    def __init__(self, region, count, seed):
        self._rng = np.random.default_rng(seed)
        x, y, height = np.divide(region.size, (2, 2, 1))
        self._walls = [
            (region.pose[:3, 3] + sign * np.array(offset), np.array(half))
            for sign in (-1, 1)
            for offset, half in (
                ((x + WALL / 2, 0, 0), (WALL / 2, y + WALL, height / 2)),
                ((0, y + WALL / 2, 0), (x, WALL / 2, height / 2)),
            )
        ]
        self.poses = []
        for _ in range(count):  # one at a time, so that none bounces out
            place = region.pose[:3, 3] + (*self._rng.uniform(-1, 1, 2) * (x - 0.07, y - 0.07), 0.11)
            self.poses.append(rigid(Rotation.random(random_state=self._rng).as_matrix(), place))
            self._settle(0.5)
        self._settle(1.0)

    def look(self, base_from_camera, with_depth):
        """Return the hand camera's frame from this pose."""
        placements = [(ANVIL, pose) for pose in self.poses]
        for center, (x, y, z) in ((center, 1000 * half) for center, half in self._walls):
            wall = solid_of("wall", prism(rectangle(-x, -y, x, y), -z, z), albedo=0.4)
            placements.append((wall, rigid(np.eye(3), center)))
        seed = int(self._rng.integers(2**31))
        return take_frame(placements, base_from_camera, seed, with_depth=with_depth)

    def pick(self, grasp):
        """Move the cup in along the pose's z, and take the part that it seals on."""
        model, data = self._world(grasp)
        tool = model.body("tool").id
        if any(tool in model.geom_bodyid[contact.geom] for contact in data.contact):
            return Outcome.COLLISION
        reach, geom, normal = SEAL[0], np.zeros(1, np.int32), np.zeros(3)
        start, approach = transform(grasp, np.array([0, 0, -reach])), grasp[:3, 2].copy()
        gap = mujoco.mj_ray(model, data, start, approach, None, True, tool, geom, normal)
        index = model.geom_bodyid[geom[0]] - 1
        if not (0 <= gap < 2 * reach and index >= 0 and -normal @ approach > np.cos(SEAL[1])):
            return Outcome.NO_SEAL
        del self.poses[index]
        self._settle(0.5)
        return Outcome.TAKEN

    def _settle(self, seconds):
        model, data = self._world()
        mujoco.mj_step(model, data, round(seconds / model.opt.timestep))
        self.poses = [from_quaternion(q[:3], np.roll(q[3:], -1)) for q in data.qpos.reshape(-1, 7)]

    def _world(self, grasp=None):
        """The bin and its parts. The tool ends short of `grasp` by as much as its cup gives way."""
        spec = mujoco.MjSpec()
        spec.option.timestep = 0.001
        spec.default.geom.solref, spec.default.geom.friction = (0.003, 1), (0.6, 0.005, 0.0005)
        kinds, world = mujoco.mjtGeom, spec.worldbody
        world.add_geom(type=kinds.mjGEOM_PLANE, size=(0, 0, 1))
        for center, half in self._walls:
            world.add_geom(type=kinds.mjGEOM_BOX, pos=center, size=half)
        for k, faces in enumerate(PIECES):
            spec.add_mesh(name=str(k), uservert=np.unique(np.concatenate(faces), axis=0).ravel())
        for pose in self.poses:
            body = _free_body(world, pose)
            for k in range(len(PIECES)):
                body.add_geom(type=kinds.mjGEOM_MESH, meshname=str(k))
        if grasp is not None:
            tool = _free_body(world, grasp, name="tool")
            for radius, front, back in (
                (CUP_RADIUS, SEAL[0], STEM),
                (BODY_RADIUS, STEM, STEM + BODY),
            ):
                ends = (0, 0, -front, 0, 0, -back)
                tool.add_geom(type=kinds.mjGEOM_CYLINDER, size=(radius, 0, 0), fromto=ends)
        data = mujoco.MjData(model := spec.compile())
        mujoco.mj_forward(model, data)
        return model, data


def _free_body(world, pose, **names):
    body = world.add_body(pos=pose[:3, 3], quat=np.roll(to_quaternion(pose), 1), **names)
    body.add_freejoint()
    return body
