"""From a search's many coarse poses to the few that are worth an exact fit."""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import kernel
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.symmetry import distinct
from statrec_ros.geometry.vectors import moved
from statrec_ros.points.aspects import INSIDES, SAMPLES, Aspects
from statrec_ros.points.assignment import Body, scene_of
from statrec_ros.points.heats import projected, run_heat
from statrec_ros.points.refine import move


class Heat(NamedTuple):
    """One round of quick EM. The best of the previous round enter."""

    entries: int
    samples: int  # states
    blurs: tuple[float, ...]  # percent of the box's diagonal
    varied: bool = False  # each entry brings variants of itself, to get out of a local maximum


_FINAL = (1.2, 1.0, 0.8, 0.7)
_WIDE = (2.4, 1.8, 1.4, 1.1)
FROM_AXES = (Heat(40, SAMPLES // 2, _WIDE), Heat(10, SAMPLES, _FINAL))
FROM_JOINT = (
    Heat(800, SAMPLES // 3, (3.0, 2.4, 1.8, 1.4)),
    Heat(40, SAMPLES // 2, _WIDE, varied=True),
    Heat(12, SAMPLES, _WIDE, varied=True),
    Heat(30, SAMPLES, _FINAL),
)
FROM_APPEARANCE = (Heat(1, SAMPLES, _WIDE, varied=True), Heat(4, SAMPLES, _FINAL))
AGAIN = (
    Heat(1, SAMPLES, _WIDE[1:], varied=True),
    Heat(3, SAMPLES, _WIDE[1:], varied=True),
    Heat(6, SAMPLES, _FINAL),
)
FROM_TRACK = (Heat(1, SAMPLES, (3.5, *_WIDE, *_FINAL)),)

# A shift in box diagonals, a zoom, and a turn in radians: about what the searches' grids leave.
VARIANTS = np.random.default_rng(0).normal(size=(97, 6)) * (0.015, 0.015, 0.05, 0.2, 0.2, 0.12)
OFFSPRING = 8
CHANCE = 0.3  # nats for each state, which clutter gives too
COLOUR = 1.0  # nats for each state if the inside has the part's colour, and against it if not
SPILL = 1.2  # likewise against it, if the surroundings have that colour
SEEN_SHARE = 0.3  # of a part's inside shows its colour, at the least
FINALISTS = 4
BEHIND = 0.3  # of the best merit, within which a pose may still win


def winnow(
    level: Level,
    part: Part,
    aspects: Aspects,
    poses: Floats,
    heats: tuple[Heat, ...],
    least_gain: float,
) -> list[Pose]:
    """Refine ranked poses (N, 4, 4), ever fewer with ever more care; give the best distinct ones.

    `least_gain` is what they have to reach, in nats for each state above chance.
    """
    if not len(poses):
        return []
    scene, bodies = (
        scene_of(level.features, level.camera),
        Body.of(aspects.states, part, aspects.resolution),
    )
    for heat, following in zip(heats, (*heats[1:], heats[-1]), strict=True):
        poses = (
            _with_variants(poses[: heat.entries], bodies)
            if heat.varied
            else poses[: heat.entries].copy()
        )
        blurs = 0.01 * np.array(heat.blurs)
        gains, expected, chosen = run_heat(
            scene, level.nearest, bodies, aspects.sights, heat.samples, poses, blurs
        )
        gains += _colour_gains(level, aspects, chosen, poses) - CHANCE
        merits = gains * np.sqrt(expected)  # in standard deviations of clutter, roughly
        order = np.argsort(-merits, kind="stable")[: 5 * following.entries]
        order = order[distinct(poses[order], bodies.centre, part.diameter, part.symmetry)]
        poses, gains, merits = poses[order], gains[order], merits[order]
    return list(poses[(gains > least_gain) & (merits >= (1 - BEHIND) * merits[0])][:FINALISTS])


def _colour_gains(level: Level, aspects: Aspects, chosen: Integers, poses: Floats) -> Floats:
    if not level.tinted:
        return np.zeros(len(poses))
    suited = level.suitability(
        projected(aspects.insides, chosen, level.camera.matrix @ poses[:, :3])
    )
    inside, around = suited[:, :INSIDES].mean(axis=1), suited[:, INSIDES:].mean(axis=1)
    return np.asarray(COLOUR * (inside - SEEN_SHARE) - SPILL * around)


@kernel
def _with_variants(poses: Floats, body: Body) -> Floats:
    family, change = np.empty((len(poses) * (OFFSPRING + 1), 4, 4)), np.empty(6)
    for i in range(len(family)):
        family[i] = poses[i % len(poses)]
        if i >= len(poses):
            variant, centre = VARIANTS[i % len(VARIANTS)], moved(family[i], body.centre)
            for axis in range(3):
                shift = 2 * body.radius * variant[axis] if axis < 2 else 0.0
                change[axis], change[3 + axis] = (
                    shift + variant[2] * centre[axis],
                    variant[3 + axis],
                )
            move(family[i], body.centre, change)
    return family
