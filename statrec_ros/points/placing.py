"""States in another frame."""

from dataclasses import replace

from statrec_ros.geometry.poses import Pose, transform
from statrec_ros.points.states import States


def carried(states: States, new_from_old: Pose) -> States:
    """The same states, seen from the same sides."""
    turn = new_from_old[:3, :3]
    return replace(
        states,
        means=transform(new_from_old, states.means),
        covariances=turn @ states.covariances @ turn.T,
        tangents=states.tangents @ turn.T,
        directions=states.directions @ turn.T,
    )
