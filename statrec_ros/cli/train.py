"""Learn a part's model: from posed views, or from plain images with --flat or --turntable."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from statrec_ros.cli.collect import add_teaching_flags, collect_views
from statrec_ros.cli.console import progress_bar, say
from statrec_ros.cli.flags import overridden
from statrec_ros.cli.image_lessons import add_image_flags, image_training, is_image_lesson
from statrec_ros.cli.inputs import inputs_of
from statrec_ros.cli.sources import add_source_flags, bop_scene, refuse_camera_flag, wants_depth
from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import UNMOVED
from statrec_ros.io.models import Model, faults_of, require_model_path
from statrec_ros.io.sources import POSED, Kind, kind_of
from statrec_ros.io.views import Lesson, ViewsFolder
from statrec_ros.report.announcement import announce
from statrec_ros.settings import PartSettings
from statrec_ros.tasks import Progress
from statrec_ros.workflows.course import Course
from statrec_ros.workflows.lessons import brief_of
from statrec_ros.workflows.teaching import teach, train_and_save

_OF_BAGS = {"object_frame", "object_pose", "plane_frame"}
_OF_FIRST_SIDE = {"size", "center", "object_pose"}


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_source_flags(
        parser, "A bag, a views folder or a BOP scene; without poses, also images or a video."
    )
    parser.add_argument("--name", required=True, help="The part's class name.")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.statrec",
        help="The model. One that is there is kept as FILE.statrec.previous.",
    )
    parser.add_argument("--object-id", type=int, metavar="N", help="The part in a BOP scene.")
    parser.add_argument(
        "--add",
        type=Path,
        nargs="+",
        default=[],
        metavar="SOURCE",
        help="More views, each source after the part was moved or turned over.",
    )
    add_image_flags(parser)
    add_teaching_flags(parser)


def run(options: Namespace) -> int:
    """Run the command. The status is 1 if the model has failed its verdict."""
    require_model_path(options.out, options.name, inputs_of(options))
    if is_image_lesson(options):
        if options.add:
            raise InputError("--add takes posed views", "Put all images into one folder.")
        training: Callable[[Progress], Model] = image_training(options)
    else:
        training = partial(teach, _course(options), options.out, say)
    with progress_bar() as progress:
        model = train_and_save(training, options.name, options.out, progress)
    for line in announce(model, options.out):
        say(line)
    return 1 if faults_of(model) else 0


def _course(options: Namespace) -> Course:
    if overridden(PartSettings(), options).side > 1:
        raise InputError("A later side needs the first one", "Train on that, and give --add.")
    for source in options.add:
        if kind_of(source) not in POSED:
            raise InputError(
                f"--add takes posed views, and {source} has no poses",
                "Add a bag, a views folder or a BOP scene.",
            )
    course = _read(options)
    for source in options.add:
        flags = {key: value for key, value in vars(options).items() if key not in _OF_FIRST_SIDE}
        if kind_of(source) is not Kind.BAG:
            flags = {key: value for key, value in flags.items() if key not in _OF_BAGS}
        more = _read(Namespace(**flags | {"source": source}))
        later = {f"{source}/{name}": views for name, views in more.later.items()}
        course = replace(course, later=course.later | {str(source): more.views} | later)
    if vars(options).get("depth") == "only" and all(view.depth is None for view in course.views):
        raise InputError(f"{options.source} has no depth", "Leave out --depth only.")
    return course if wants_depth(options) else course.without_depth()


def _read(options: Namespace) -> Course:
    kind = kind_of(options.source)
    if kind not in POSED:
        raise InputError(
            f"{options.source} does not say where the part is in its images",
            "Train from a bag or collected views, or give --flat or --turntable.",
        )
    refuse_camera_flag(options)
    if kind is Kind.BAG:
        with TemporaryDirectory() as scratch:
            return Course.of(collect_views(options, options.name, Path(scratch)).folder)
    if _OF_BAGS & vars(options).keys():
        raise InputError(
            f"The poses in {options.source} are fixed",
            "Leave out --object-frame, --object-pose and --plane-frame.",
        )
    if kind is Kind.VIEWS:
        with (folder := ViewsFolder(options.source)).reading():
            return _corrected(Course.of(folder), options)
    lesson = Lesson(brief_of(options.name, overridden(PartSettings(), options)), "", UNMOVED, True)
    return Course(lesson, bop_scene(options).views(options.object_id), {})


def _corrected(course: Course, options: Namespace) -> Course:
    """With the name, the box and the symmetry that the flags give."""
    told = course.lesson.part
    remembered = PartSettings(told.size or (0.0, 0.0, 0.0), told.center, str(told.symmetry))
    return course.about(brief_of(options.name, overridden(remembered, options)))
