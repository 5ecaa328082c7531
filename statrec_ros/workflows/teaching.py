"""From a part's views to its examined model's file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from statrec_ros.geometry.poses import place_of
from statrec_ros.io.files import require_writable
from statrec_ros.io.models import Model, save_model
from statrec_ros.io.views import Lesson
from statrec_ros.recognition.examination.examining import examine
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.teaching.inheritance import with_frame_of
from statrec_ros.recognition.teaching.sides import Sides
from statrec_ros.recognition.teaching.site import Site
from statrec_ros.recognition.teaching.survey import Survey, reframed, survey
from statrec_ros.recognition.training import train
from statrec_ros.tasks import Progress, shares_of
from statrec_ros.workflows.course import Course
from statrec_ros.workflows.library import Library, model_files

M = TypeVar("M", bound=Model)


def train_and_save(training: Callable[[Progress], M], path: Path, progress: Progress) -> M:
    """Whatever is at `path` stays as it is unless training ends well."""
    require_writable(path)
    model = training(progress)
    progress(1.0, "saving")
    save_model(model, path)
    return model


def teach(course: Course, path: Path, progress: Progress) -> ObjectModel:
    """The examined model that is to replace whatever is at `path`, among the models beside it."""
    lesson = course.lesson
    surveying, fitting, *adding, examining = shares_of(
        progress, [0 if lesson.box else 1, 1, *[2] * len(course.later), 1]
    )
    found = survey(course.views, lesson.part, bool(lesson.pose), surveying)
    views = course.views if lesson.pose else reframed(course.views, found.given_from_object)
    sides = Sides.first(train(views, found.part, fitting), views, found.part)
    for (name, more), step in zip(course.later.items(), adding, strict=True):
        sides = sides.adding(name, more, step)
    model = replace(sides.model, site=_site_of(lesson, found))
    if earlier := _posed_models([path], model.part.name):
        model = with_frame_of(earlier[0], model, sides.views)
    others = _posed_models([file for file in model_files([path.parent]) if file != path])
    if course.later:  # whose views are corrected already
        verdict = examine(sides.views, replace(model, hand_eye=None), others, examining, sides.fit)
    else:
        verdict = examine(views, model, others, examining)
    return replace(model, verdict=verdict)


def _site_of(lesson: Lesson, found: Survey) -> Site | None:
    place = lesson.pose or place_of(found.given_from_object)
    return None if lesson.box else Site(lesson.frame, place, not lesson.part.size, not lesson.pose)


def _posed_models(files: list[Path], *names: str) -> list[ObjectModel]:
    """Those that can be read, of these classes or of any."""
    return [model for model in Library.load(files, names).models if isinstance(model, ObjectModel)]
