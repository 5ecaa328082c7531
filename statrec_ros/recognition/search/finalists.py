"""Which of the poses that a search proposes get an exact fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.silhouette import Silhouette, uncovered
from statrec_ros.geometry.vectors import moved
from statrec_ros.points.search.winnowing import Heats, winnow
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.search.picture import Picture

BEHIND = 0.3  # of the best merit, within which a pose may still win
SAME_SPOT = 0.25  # of the smaller box's apparent diagonal


class Finalist(NamedTuple):
    """A pose after its heats."""

    known: KnownClass
    pose: Floats
    merit: float


def finalists(known: KnownClass, picture: Picture, poses: Floats, heats: Heats) -> list[Finalist]:
    """Those of the poses (N, 4, 4) that come through these heats well, best first."""
    if not len(poses):
        return []
    poses, merits = winnow(
        picture.search_level(known), known.aspects.sketches, poses, heats, known.bar
    )
    return [
        Finalist(known, poses[i], merit)
        for i, merit in enumerate(merits.tolist())
        if merit >= (1 - BEHIND) * merits[0]
    ]


def not_taken(known: KnownClass, picture: Picture, poses: Floats, taken: Silhouette) -> Floats:
    """Return the poses (N, 4, 4) that put the box's centre outside of what is taken."""
    rays = poses[:, :3] @ (*known.part.centre, 1) @ picture.camera.matrix.T
    return poses[uncovered(taken, rays[:, :2] / rays[:, 2:], 1.0)]


def unbeaten(groups: Sequence[Sequence[Finalist]]) -> list[list[Finalist]]:
    """The groups without those that are far behind another in the same spot. None is left empty."""
    if sum(map(bool, groups)) < 2:
        return [list(group) for group in groups if group]
    all_ = [finalist for group in groups for finalist in group]
    centres = np.array([moved(each.pose, each.known.part.centre) for each in all_])
    spots = centres[:, :2] @ [1, 1j] / centres[:, 2]
    merits = np.array([each.merit for each in all_])
    reach = SAME_SPOT * np.array([each.known.part.diameter for each in all_]) / centres[:, 2]
    near = np.abs(spots[:, None] - spots) < np.minimum.outer(reach, reach)
    standing = iter((merits >= (1 - BEHIND) * (near * merits).max(axis=1)).tolist())
    return list(filter(None, ([each for each in group if next(standing)] for group in groups)))
