"""The pose of one side against others, by EM on all of their views at once.

Each side's states are fitted to the others' views, and theirs to its own. Only views from
directions that both have been taught take part, since the states' weights hold nowhere else.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.lookup import PackedFeatures, pack_features
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part, triple
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.point_mixture.pose_assignment import (
    Assignment,
    PackedMixture,
    VisibleStates,
    assign,
    empty_assignment,
    select_states,
)
from statrec_ros.point_mixture.pose_refinement import apply_increment, hessian_and_gradient
from statrec_ros.point_mixture.states import States, state_reliability
from statrec_ros.point_mixture.training_views import ViewFeatures, extract_view_features
from statrec_ros.training.reconstruction import MAX_DIAMETER

MIN_RELIABILITY = 0.5  # of a state that other light is expected to show too
TAUGHT = np.radians(14.0)  # from a taught direction, within which the weights hold
MIN_RATE = 1.0  # features a view, from which a state is due
TEST_BLUR = 0.8  # px
DAMPING = 1.0  # features, against a step that moves the rim by a pixel


@dataclass(frozen=True, eq=False)
class Side:
    """The part's states and the views of one way in which it lay, in a frame of their own."""

    states: States
    views: Sequence[ViewFeatures]

    @classmethod
    def of(cls, states: States, views: Sequence[View], part: Part) -> "Side":
        """Return the side with the views' features near this box."""
        return cls(states, [extract_view_features(v, part, None, MAX_DIAMETER) for v in views])

    @cached_property
    def edges(self) -> States:
        """The reliable edge states."""
        states = self.states
        return states.subset(states.is_edge & (state_reliability(states) > MIN_RELIABILITY))

    @cached_property
    def scenes(self) -> list[PackedFeatures]:
        """Each view's features, as kernels take them."""
        return [pack_features(view.features, view.camera) for view in self.views]

    @cached_property
    def directions(self) -> Floats:
        """The views' directions (V, 3)."""
        return np.reshape([view.direction for view in self.views], (-1, 3))


class Placed(NamedTuple):
    """A side, and where it lies in the object frame."""

    side: Side
    object_from_side: Pose

    @property
    def states(self) -> States:
        """The side's states in the object frame."""
        return self.side.states.transformed(self.object_from_side)


class _Match(NamedTuple):
    """One side's visible states in one view of another."""

    view: ViewFeatures
    scene: PackedFeatures
    shown: Integers
    visible: VisibleStates
    assignment: Assignment


def _matches(source: Placed, target: Placed, part: Part, reach: float = TAUGHT) -> Iterator[_Match]:
    """Yield the source's states in each of the target's views from a direction that it knows."""
    states, source_from_object = source.side.edges, inverse(source.object_from_side)
    center = triple(transform(source_from_object, np.array(part.center)))
    mixture = PackedMixture.of(states, part)
    mixture = mixture._replace(box=mixture.box._replace(center=center))
    directions = target.side.directions @ (source_from_object @ target.object_from_side)[:3, :3].T
    for index in np.flatnonzero(
        (directions @ states.directions.T).max(axis=1) > np.cos(reach)
    ).tolist():
        rates, scene = states.rates(directions[index]), target.side.scenes[index]
        if len(shown := np.flatnonzero(rates > MIN_RATE)):
            visible = select_states(mixture, rates, MIN_RATE)
            view = target.side.views[index]
            yield _Match(view, scene, shown, visible, empty_assignment(scene, visible))


def refine_side(
    new: Placed, known: Sequence[Placed], part: Part, blurs: Sequence[float], reach: float = TAUGHT
) -> Placed:
    """Return `new` after one EM step for each blur, in px.

    Views take part up to the angle `reach` from a taught direction.
    """
    pose = new.object_from_side.copy()
    moving = Placed(new.side, pose)
    pairs = [(a, b, sign) for old in known for a, b, sign in ((moving, old, 1), (old, moving, -1))]
    matches = [list(_matches(source, target, part, reach)) for source, target, _ in pairs]
    levers = np.repeat([1, part.diameter / 2], 3) / new.side.states.resolution
    for blur in blurs:
        hessian, gradient = np.diag(DAMPING * levers**2), np.zeros(6)
        for (source, target, sign), some in zip(pairs, matches, strict=True):
            target_from_object, axes = inverse(target.object_from_side), np.zeros((6, 6))
            target_from_source = target_from_object @ source.object_from_side
            for view, scene, _, visible, assignment in some:
                seen = view.camera_from_object @ target_from_source
                assign(scene, visible, seen, blur, assignment)
                curvature, pull = hessian_and_gradient(scene, visible, seen, assignment)
                axes[:3, :3] = view.camera_from_object[:3, :3] @ target_from_object[:3, :3]
                axes[3:, 3:] = axes[:3, :3]
                hessian += axes.T @ curvature @ axes
                gradient += sign * pull @ axes
        center = triple(transform(inverse(pose), np.array(part.center)))
        apply_increment(pose, center, np.linalg.solve(hessian, gradient))
    return moving


def counts(source: Placed, targets: Sequence[Placed], part: Part) -> Floats:
    """Return the features (2, L) that each of the source's edges finds, and those that are due."""
    sums = np.zeros((2, len(source.side.edges.means)))
    for target in targets:
        target_from_source = inverse(target.object_from_side) @ source.object_from_side
        for view, scene, shown, visible, assignment in _matches(source, target, part):
            assign(
                scene, visible, view.camera_from_object @ target_from_source, TEST_BLUR, assignment
            )
            due = assignment.expected[: len(shown)]
            sums[:, shown] += np.minimum(assignment.found[: len(shown)], due), due
    return sums
