"""Learn the static background of a fixed camera."""

import math
from argparse import ArgumentParser, Namespace
from itertools import islice
from pathlib import Path

from statrec_ros.appearance.observation import MAX_STATIC_IMAGES
from statrec_ros.cli.console import say
from statrec_ros.cli.inputs import inputs_of
from statrec_ros.cli.sources import add_bag_flags, add_source_flags, open_source
from statrec_ros.io.archives import require_savable
from statrec_ros.io.backgrounds import BACKGROUND
from statrec_ros.workflows.backgrounds import learn_and_save_background


def add_background_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `background`."""
    add_source_flags(parser, "The fixed camera's images, video or bag.")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="For 'localize --background'."
    )
    add_bag_flags(parser)


def run_background(options: Namespace) -> None:
    """Learn the static background of a fixed camera."""
    require_savable(options.out, BACKGROUND, inputs_of(options))
    with open_source(options) as (items, total):
        spread = islice(items, 0, None, max(math.ceil(total / MAX_STATIC_IMAGES), 1))
        images = [item.frame().image for item in islice(spread, MAX_STATIC_IMAGES)]
    learn_and_save_background(images, options.out)
    say(f"Learned the background from {len(images)} images. It is in {options.out}.")
