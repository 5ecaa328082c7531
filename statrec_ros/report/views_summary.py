"""A views folder in words: what it holds, and what training would miss."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import pairwise_angles, thin_out
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import inverse, transform
from statrec_ros.io.folders import read_picture
from statrec_ros.io.views import ViewsFolder
from statrec_ros.point_mixture.learning import NODE_SPACING
from statrec_ros.report.blind_spots import BlindSpots, bearings
from statrec_ros.report.numbers import numbers
from statrec_ros.report.overlay import draw_view
from statrec_ros.report.summaries import describe_box
from statrec_ros.training.registration import LEAST_WITNESSES
from statrec_ros.training.training_set import CaptureSpec
from statrec_ros.training.view_checks import MIN_VIEWS, showing_the_box
from statrec_ros.workflows.guessing import provisional

AMPLE_DIRECTIONS = 30  # with fewer, most parts are missed from some sides
SMALL_DIAMETER = 80  # px of a box's diagonal, below which poses are seldom pickable
SAMPLES = 6  # views that a page shows


@dataclass(frozen=True, eq=False)
class Holdings:
    """The views of one side, without their pixels but for a few."""

    lesson: CaptureSpec
    views: list[View]
    samples: list[View]
    damage: list[str]
    part: Part | None  # the box, or a guess at it if the cameras look at one place

    @classmethod
    def of(cls, folder: ViewsFolder) -> "Holdings":
        """Every image is read."""
        lesson, records, views, damage = folder.lesson(), folder.records, [], []
        samples: list[View] = []
        for index, record in enumerate(records):
            try:
                view = read_picture(record, View)
            except InputError as error:
                damage.append(str(error))
                continue
            views.append(replace(view, image=np.zeros((0, 0), np.uint8)))
            if index * SAMPLES >= len(samples) * len(records):
                samples.append(view)
        cameras = [inverse(view.camera_from_object) for view in views]
        part = provisional(lesson, cameras, views[0].camera) if views else lesson.box
        return cls(lesson, views, samples, damage, part)

    @property
    def blind_spots(self) -> BlindSpots | None:
        """Those that a model of these views would have."""
        if not (self.part and self.views):
            return None
        poses = (view.camera_from_object for view in self.views)
        directions = np.array([self.part.direction_to_camera(pose) for pose in poses])
        return BlindSpots(directions, self.part.symmetry)

    @property
    def obstacles(self) -> list[str]:
        """Why training would refuse the views, as far as their poses tell."""
        if too_few := lack_of_views(len(self.views), self.lesson):
            return [*self.damage, too_few]
        if len(self.views) < MIN_VIEWS:  # of a later side, which only training can judge
            return self.damage
        if self.part is None:
            return [
                *self.damage,
                "The cameras do not look at one place from different sides. Move the camera "
                "around the part, and keep that in the middle of the image. If you did, check that "
                "TF is in metres, and that the images' frame is optical.",
            ]
        try:
            showing_the_box(self.views, self.part)
        except InputError as error:
            return [*self.damage, str(error)]
        return self.damage

    def pictures(self) -> Iterator[tuple[Image, str]]:
        """The samples and their captions, with the box if that was given."""
        box = self.lesson.box
        for view in self.samples:
            yield draw_view(view, box, "") if box else view.image, f"View {view.name}"


def lack_of_views(count: int, lesson: CaptureSpec) -> str:
    """That so many are too few to train on. Empty if they may do."""
    least = MIN_VIEWS if lesson.side == 1 else LEAST_WITNESSES
    needed = f"Training needs at least {least} views, and there are {count}."
    return f"{needed} Collect about fifty." if count < least else ""


def describe_lesson(lesson: CaptureSpec) -> list[str]:
    """What was said about the part."""
    if lesson.side > 1:
        return ["Training will find how the part lies, from where these views overlap the others"]
    box, place = lesson.part.part, lesson.pose
    return [
        describe_box(box) if box else "No size was given, so training will find the box",
        f"Its pose in '{lesson.frame}': {numbers(place)}"
        if place
        else f"No place was given, so training will find the part in '{lesson.frame}'",
    ]


def describe_coverage(holdings: Holdings) -> Iterator[str]:
    """From where the views see the part, and what would make a better model."""
    part, spots = holdings.part, holdings.blind_spots
    if not (part and spots):
        return
    centres = [transform(view.camera_from_object, np.array(part.center)) for view in holdings.views]
    distances, elevations = np.linalg.norm(centres, axis=1), bearings(spots.taught)[:, 1]
    sides = _different(spots.taught)
    yield f"Distances from {distances.min():.3f} to {distances.max():.3f} m"
    yield (
        f"{sides} different directions, at elevations from {elevations.min():.0f} to "
        f"{elevations.max():.0f} degrees"
    )
    yield f"Blind directions: {spots.describe()}"
    if elevations.max() < 0:
        yield (
            "Advice: every camera is below the part. Unless the frame's z points down, the images' "
            "frame is not an optical one, with x right, y down and z forward."
        )
    if MIN_VIEWS <= sides < AMPLE_DIRECTIONS:
        yield "Advice: these are few directions. About fifty give a better model."
    diameter = holdings.views[0].camera.fx * part.diameter / np.median(distances)
    if holdings.lesson.box and diameter < SMALL_DIAMETER:
        yield f"Advice: the box is only {diameter:.0f} pixels across. Move the camera closer."


def describe_readiness(obstacles: list[str], command: str) -> list[str]:
    """What is missing, or else the next command."""
    missing = [f"Missing for training: {obstacle}" for obstacle in obstacles]
    return missing or [f"Ready for training. Next: {command}"]


def _different(directions: Floats) -> int:
    return len(thin_out(pairwise_angles(directions, directions), NODE_SPACING))
