"""All that a part is taught from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from statrec_ros.appearance.teaching import ImageBox
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import Part, PartSpec
from statrec_ros.geometry.poses import ZERO_XYZ_RPY, Pose, XyzRpy, from_xyz_rpy, require_radians


@dataclass(frozen=True)
class CaptureSpec:
    """What was taught: the part, its pose in a TF frame, and the kind of images.

    Without a pose, the views' object frame is the TF frame itself. `side` counts the ways in which
    the part has lain.
    """

    part: PartSpec
    frame: str
    pose: XyzRpy | None
    rectified: bool
    side: int = 1

    def __post_init__(self) -> None:
        if self.pose:
            require_radians(self.pose[3:])

    @property
    def frame_from_object(self) -> Pose:
        """The pose of the frame that the views' poses refer to."""
        return from_xyz_rpy(self.pose or ZERO_XYZ_RPY)

    @property
    def box(self) -> Part | None:
        """The part, if both its size and its pose were given."""
        return self.part.part if self.pose else None


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What is known of a part, its posed views, and those of each later side by a name for it.

    Views are in the order in which they were taken. The poses of a later side's refer to any frame
    in which the part rested meanwhile.
    """

    spec: CaptureSpec
    views: Sequence[View]
    later_sides: dict[str, Sequence[View]] = field(default_factory=dict)

    @classmethod
    def of(cls, views: Sequence[View], part: Part | PartSpec) -> "TrainingSet":
        """Return the set of views whose poses are those of the part's object frame."""
        spec = PartSpec.of(part) if isinstance(part, Part) else part
        return cls(CaptureSpec(spec, "", ZERO_XYZ_RPY, True), views)

    @property
    def name(self) -> str:
        """The class's name."""
        return self.spec.part.name

    def renamed(self, name: str) -> "TrainingSet":
        """Return the same set for a class of this name."""
        return self.about(replace(self.spec.part, name=name))

    def about(self, part: PartSpec) -> "TrainingSet":
        """Return the same views with something else said about the part."""
        return replace(self, spec=replace(self.spec, part=part))

    def mapped(self, change: Callable[[View], View]) -> "TrainingSet":
        """Return the same set with each view of each side changed."""
        later = {name: list(map(change, views)) for name, views in self.later_sides.items()}
        return TrainingSet(self.spec, list(map(change, self.views)), {**later})


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Images without poses, of one of three kinds.

    "flat" ones show a flat part anywhere, the first before a plain backdrop. If its `height` is
    given in meters, the frames know the plane that it rests on, and the model gets metric poses.
    "turntable" ones make one turn in equal steps. "boxes" are upright, and lie around the part or
    around many individuals of the class.
    """

    name: str
    kind: Literal["flat", "turntable", "boxes"]
    frames: Sequence[Frame]
    boxes: Sequence[ImageBox] = ()
    height: float | None = None

    def renamed(self, name: str) -> "ImageSet":
        """Return the same set for a class of this name."""
        return replace(self, name=name)
