"""What training has found out in place of a tape measure."""

from dataclasses import dataclass

from statrec_ros.geometry.poses import Place


@dataclass(frozen=True)
class Site:
    """The object frame's place in the TF frame in which the part was taught, and what was found."""

    frame: str
    place: Place
    found_box: bool
    found_frame: bool
