"""From views, or from a fixed camera's images, to a file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from statrec_ros.appearance.background import learn_static
from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import place_of
from statrec_ros.io.backgrounds import save_background
from statrec_ros.io.files import require_writable
from statrec_ros.io.models import Model, save_model
from statrec_ros.recognition.examination import examine
from statrec_ros.recognition.inheritance import with_frame_of
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.site import Site
from statrec_ros.recognition.survey import reframed, survey
from statrec_ros.recognition.training import train
from statrec_ros.tasks import Progress, part_of
from statrec_ros.workflows.course import Course
from statrec_ros.workflows.library import Library, model_files

M = TypeVar("M", bound=Model)

STEADY_SHARE = 0.8  # of a static scene's pixels; passers-by keep the others busy
MAX_STEADY_SIGMA = 0.25  # log units; noise and flicker make 0.1, a moving camera 0.5


def train_and_save(training: Callable[[Progress], M], path: Path, progress: Progress) -> M:
    """Whatever is at `path` stays as it is unless training ends well."""
    require_writable(path)
    model = training(progress)
    progress(1.0, "saving")
    save_model(model, path)
    return model


def teach(course: Course, path: Path, progress: Progress) -> ObjectModel:
    """The examined model that is to replace whatever is at `path`, among the models beside it."""
    lesson, start = course.lesson, 0.0 if course.lesson.box else 0.2
    assert not course.later
    found = survey(course.views, lesson.part, bool(lesson.pose), part_of(progress, 0, start))
    views = course.views if lesson.pose else reframed(course.views, found.given_from_object)
    model = train(views, found.part, part_of(progress, start, 0.6))
    if not lesson.box:
        place = lesson.pose or place_of(found.given_from_object)
        model = replace(
            model, site=Site(lesson.frame, place, not lesson.part.size, not lesson.pose)
        )
    others = [
        m for m in Library.load(model_files([path.parent])).models if isinstance(m, ObjectModel)
    ]
    if earlier := _earlier(path, model):
        model = with_frame_of(earlier, model, views)
    return replace(model, verdict=examine(views, model, others, part_of(progress, 0.6, 1)))


def _earlier(path: Path, model: ObjectModel) -> ObjectModel | None:
    """The model of the same class that is at `path`, if there is one that can be read."""
    found = Library.load([path], [model.part.name]).models
    return next((each for each in found if isinstance(each, ObjectModel)), None)


def learn_and_save_background(images: Sequence[Image], path: Path) -> None:
    """Refuses images that have too little in common."""
    require_writable(path)
    background = learn_static(images)
    if np.quantile(background.sigma[..., 0], STEADY_SHARE) > MAX_STEADY_SIGMA:
        raise InputError(
            "The images do not show one and the same scene",
            "Take them with a fixed camera, while little moves before it.",
        )
    save_background(background, path)
