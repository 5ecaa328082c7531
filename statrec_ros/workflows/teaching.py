"""From a part's views to its examined model's file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import place_of
from statrec_ros.io.archives import previous_of
from statrec_ros.io.files import has_content
from statrec_ros.io.models import (
    Model,
    faults_of,
    load_good_model,
    load_model,
    name_of,
    require_model_path,
    save_model,
)
from statrec_ros.io.views import Lesson
from statrec_ros.recognition.examination.examining import examine
from statrec_ros.recognition.images.model import ImageModel
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.teaching.inheritance import (
    flat_with_frame_of,
    has_moved_origin,
    with_frame_of,
)
from statrec_ros.recognition.teaching.sides import Sides
from statrec_ros.recognition.teaching.site import Site
from statrec_ros.recognition.teaching.survey import Survey
from statrec_ros.tasks import Progress, shares_of
from statrec_ros.workflows.calibration_trials import train_first_side
from statrec_ros.workflows.course import Course
from statrec_ros.workflows.library import Library, model_files

M = TypeVar("M", bound=Model)


def train_and_save(
    training: Callable[[Progress], M], name: str, path: Path, progress: Progress
) -> M:
    """Train the class `name`, and save it. What is at `path` stays unless training ends well."""
    require_model_path(path, name)
    model = training(progress)
    progress(1.0, "saving")
    require_model_path(path, name)  # another training may have ended meanwhile
    save_model(model, path)
    return model


def teach(
    course: Course, path: Path, notify: Callable[[str], object], progress: Progress
) -> ObjectModel:
    """The examined model that is to replace whatever is at `path`, among the models beside it."""
    lesson = course.lesson
    fitting, *adding, examining = shares_of(
        progress, [1 if lesson.box else 2, *[2] * len(course.later), 1]
    )
    course, found, views, model = train_first_side(course, fitting, notify)
    sides = Sides.first(model, views, found.part)
    for (name, more), step in zip(course.later.items(), adding, strict=True):
        sides = sides.adding(name, more, step)
    model = replace(sides.model, site=_site_of(lesson, found))
    model = with_frame_of(_earlier_model(path, model.part.name), model, sides.views)
    others = _posed_models([file for file in model_files([path.parent]) if file != path])
    if course.later:  # whose views are corrected already
        verdict = examine(sides.views, replace(model, hand_eye=None), others, examining, sides.fit)
    else:
        verdict = examine(views, model, others, examining)
    return replace(model, verdict=verdict)


def teach_from_images(
    training: Callable[[Progress], ImageModel],
    frames: Sequence[Frame],
    path: Path,
    progress: Progress,
) -> ImageModel:
    """Return the model that is to replace whatever is at `path`. A metric one needs its frames."""
    model = training(progress)
    return flat_with_frame_of(_earlier_model(path, model.name), model, frames)


def _earlier_model(path: Path, name: str) -> Model | None:
    """Return the model whose reported frame a new one at `path` has to keep.

    That is the previous one if the file is empty, or has failed and was given no origin.
    """
    if not path.is_file():
        return None
    require_model_path(path, name)
    model = load_model(path).model if has_content(path) else None
    if model and (has_moved_origin(model) or not faults_of(model)):
        return model
    previous = load_good_model(previous_of(path))
    return previous.model if previous and name_of(previous.model) == name else model


def _site_of(lesson: Lesson, found: Survey) -> Site | None:
    place = lesson.pose or place_of(found.given_from_object)
    return None if lesson.box else Site(lesson.frame, place, not lesson.part.size, not lesson.pose)


def _posed_models(files: list[Path]) -> list[ObjectModel]:
    """Return the models from posed views in those files that can be read."""
    return [model for model in Library.load(files).models if isinstance(model, ObjectModel)]
