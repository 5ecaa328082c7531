"""Keep the good views of a part from a bag."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from statrec_ros.cli.console import counting, say
from statrec_ros.cli.flags import add_flags, overridden
from statrec_ros.cli.sources import add_bag_flags, bag_camera, reading_bag
from statrec_ros.errors import InputError
from statrec_ros.io.outputs import Inputs
from statrec_ros.report.inspection import lack_of_views
from statrec_ros.settings import LocalizerSettings, PartSettings, SelectionSettings
from statrec_ros.workflows.collecting import Collector
from statrec_ros.workflows.drops import Dropped, Drops
from statrec_ros.workflows.lessons import lesson_of, reference_frame


def add_collect_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `collect`."""
    parser.add_argument("source", type=Path, metavar="BAG", help="A ROS 2 or ROS 1 bag.")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="VIEWS", help="The folder for the views."
    )
    parser.add_argument("--name", help="The part's class name. Default: the folder's.")
    add_teaching_flags(parser)


def add_teaching_flags(parser: ArgumentParser) -> None:
    """The flags that `collect_views` reads."""
    add_flags(parser, "the part", PartSettings)
    add_flags(parser, "choosing a bag's views", SelectionSettings)
    add_flags(parser, "depth", LocalizerSettings, "depth")
    add_bag_flags(parser)


def run_collect(options: Namespace) -> None:
    """Keep the good views of a part from a bag."""
    if Inputs([options.out]).folder_around(options.source):  # earlier views would take it along
        raise InputError(f"{options.out} holds the bag", "Choose a new or empty folder.")
    name = options.name or options.out.resolve().name
    collector = collect_views(options, name, options.out)
    say(f"The views are in {collector.folder.path}.")
    if too_few := lack_of_views(len(collector.directions), collector.lesson):
        say(too_few)


def collect_views(options: Namespace, name: str, out: Path) -> Collector:
    """Fill the folder `out` from the bag `options.source`, and return the closed collector."""
    part, drops = overridden(PartSettings(), options), Drops()
    with reading_bag(options.source) as bag:
        camera = bag_camera(bag, options, reference_frame(part))
        lesson = lesson_of(name, part, camera.pairer.rectified)
        selection = overridden(SelectionSettings(), options)
        with closing(Collector(out, lesson, selection, camera.pairer, say)) as collector:
            for shot in counting(camera, len(camera)):
                try:
                    collector.capture(shot)
                except Dropped as drop:
                    if drop.reason == "not_stored":
                        raise
                    drops.add(drop)
    for line in collector.account(camera.topic, len(camera), drops):
        say(line)
    return collector
