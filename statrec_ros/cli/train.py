"""Learn a part's model: from posed views, or from plain images with --flat or --turntable."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from statrec_ros.cli.collect import add_teaching_flags, collect_views
from statrec_ros.cli.console import progress_bar, say
from statrec_ros.cli.flags import overridden
from statrec_ros.cli.image_lessons import add_image_flags, image_set, is_image_lesson
from statrec_ros.cli.inputs import inputs_of
from statrec_ros.cli.sources import add_source_flags, bop_scene, refuse_camera_flag, wants_depth
from statrec_ros.errors import InputError
from statrec_ros.io.models import require_model_path
from statrec_ros.io.sources import POSED, Kind, kind_of
from statrec_ros.io.views import ViewsFolder
from statrec_ros.report.page import report_training
from statrec_ros.settings import PartSettings
from statrec_ros.training.training_set import TrainingSet
from statrec_ros.workflows.lessons import brief_of
from statrec_ros.workflows.teaching import train_and_save

_OF_BAGS = {"object_frame", "object_pose", "plane_frame"}
_OF_FIRST_SIDE = {"size", "center", "object_pose"}


def add_train_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `train`."""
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


def run_train(options: Namespace) -> int:
    """Learn a part's model: from posed views, or from plain images with --flat or --turntable."""
    require_model_path(options.out, options.name, inputs_of(options))
    if is_image_lesson(options) and options.add:
        raise InputError("--add takes posed views", "Put all images into one folder.")
    data = image_set(options) if is_image_lesson(options) else _course(options)
    with progress_bar() as progress:
        model = train_and_save(data, options.out, progress, say)
    for line in report_training(model, options.out):
        say(line)
    return 1 if model.faults else 0


def _course(options: Namespace) -> TrainingSet:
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
        later = {f"{source}/{name}": views for name, views in more.later_sides.items()}
        course = replace(course, later_sides=course.later_sides | {str(source): more.views} | later)
    if vars(options).get("depth") == "only" and all(view.depth is None for view in course.views):
        raise InputError(f"{options.source} has no depth", "Leave out --depth only.")
    return course if wants_depth(options) else course.mapped(lambda view: replace(view, depth=None))


def _read(options: Namespace) -> TrainingSet:
    kind = kind_of(options.source)
    if kind not in POSED:
        raise InputError(
            f"{options.source} does not say where the part is in its images",
            "Train from a bag or collected views, or give --flat or --turntable.",
        )
    refuse_camera_flag(options)
    if kind is Kind.BAG:
        with TemporaryDirectory() as scratch:
            return collect_views(options, options.name, Path(scratch)).folder.training_set()
    if _OF_BAGS & vars(options).keys():
        raise InputError(
            f"The poses in {options.source} are fixed",
            "Leave out --object-frame, --object-pose and --plane-frame.",
        )
    if kind is Kind.VIEWS:
        return _corrected(ViewsFolder(options.source).training_set(), options)
    part = brief_of(options.name, overridden(PartSettings(), options))
    return TrainingSet.of(bop_scene(options).views(options.object_id), part)


def _corrected(course: TrainingSet, options: Namespace) -> TrainingSet:
    """With the name, the box and the symmetry that the flags give."""
    told = course.spec.part
    remembered = PartSettings(told.size or (0.0, 0.0, 0.0), told.center, str(told.symmetry))
    return course.about(brief_of(options.name, overridden(remembered, options)))
