"""Find the taught parts in every frame of a source."""

from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path

from statrec_ros.cli.console import say
from statrec_ros.cli.flags import add_flags, overridden
from statrec_ros.cli.models import add_models_flag, load_library
from statrec_ros.cli.outputs import Outputs, add_output_flags
from statrec_ros.cli.sources import add_bag_flags, add_source_flags, open_source
from statrec_ros.errors import InputError
from statrec_ros.io.backgrounds import load_background
from statrec_ros.io.snapshots import is_snapshot, snapshot_background, snapshot_settings
from statrec_ros.localization.depth_search import taught_without_depth
from statrec_ros.localization.localizer import Localizer
from statrec_ros.settings import LocalizerNodeSettings, LocalizerSettings
from statrec_ros.tasks import thread_pool
from statrec_ros.workflows.drops import Dropped, Drops, dropping
from statrec_ros.workflows.tallies import FALLBACK, DepthTally, Tally
from statrec_ros.workflows.threads import thread_count


def add_localize_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `localize`."""
    add_source_flags(parser, "A bag, a views folder, a BOP scene, a snapshot, images or a video.")
    add_models_flag(parser)
    parser.add_argument(
        "--frame", default="", help="A bag's TF frame for the poses. Default: the camera's."
    )
    parser.add_argument(
        "--background",
        type=Path,
        metavar="FILE",
        help="A fixed camera's, from 'statrec background'.",
    )
    add_output_flags(parser)
    add_flags(parser, "searching", LocalizerSettings)
    add_flags(parser, "speed", LocalizerNodeSettings, "threads")
    add_bag_flags(parser)


def run_localize(options: Namespace) -> None:
    """Find the taught parts in every frame of a source."""
    library, saved, scene = load_library(options), LocalizerSettings(), options.background
    if is_snapshot(options.source):
        saved = snapshot_settings(options.source)
        scene = scene or snapshot_background(options.source)
    settings, tally, drops = overridden(saved, options), Tally(), Drops()
    depths, outputs = DepthTally(), Outputs(options, library.parts)
    background = load_background(scene) if scene else None
    threads = thread_count(overridden(LocalizerNodeSettings(), options).threads)
    source = open_source(options, library.metric, options.frame)
    with source as (items, _), thread_pool(threads) as run_all:
        localizer = Localizer(library.models, settings, run_all, background, ids=count())
        if settings.depth == "only" and (unsearched := taught_without_depth(library.models)):
            say(str(unsearched))
        with outputs.opened():
            for item in items:
                try:
                    frame = item.frame()
                    with dropping("refused"):
                        result = localizer.process(frame)
                except Dropped as drop:
                    drops.add(drop)
                    outputs.add_dropped(item, drop)
                else:
                    tally.add(result)
                    depths.add(result)
                    outputs.add(result)
    _report_problems(tally, drops)
    if summary := str(depths):
        say(summary)
    share = f", {tally.axes_share:.0%} of them by the per-axis search" if library.metric else ""
    say(
        f"{tally.answers} detections in {tally.frames} frames{share}. "
        f"The results are in {', '.join(map(str, outputs.paths))}."
    )


def _report_problems(tally: Tally, drops: Drops) -> None:
    if drops.counts:
        example = drops.commonest()
        problem = InputError(f"Frames were dropped ({drops}). {example.cause}", example.remedy)
        if not tally.frames:
            raise problem
        say(str(problem))
    if tally.fallbacks:
        say(f"In {tally.fallbacks} of {tally.frames} frames: {FALLBACK}")
    for warning, frames in tally.warnings.items():
        say(f"In {frames} of {tally.frames} frames: {warning}")
    if tally.fault:
        say(f"In {tally.faulty} of {tally.frames} frames: {tally.fault}")
    elif tally.shift_warning:
        say(tally.shift_warning)
