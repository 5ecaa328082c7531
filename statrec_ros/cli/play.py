"""Publish a bag's images, CameraInfo and TF."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from statrec_ros.cli.console import progress_bar
from statrec_ros.cli.ros import require_ros
from statrec_ros.cli.sources import reading_bag


def add_play_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `play`."""
    parser.add_argument("bag", type=Path, metavar="BAG", help="A ROS 2 or ROS 1 bag.")
    parser.add_argument("--loop", action="store_true", help="Start again at the end.")
    parser.add_argument("--clock", action="store_true", help="Publish the bag's time on /clock.")
    parser.add_argument(
        "--rate", type=float, default=1.0, metavar="R", help="Times the recorded speed. Default: 1."
    )
    parser.add_argument("--prefix", default="", help="A namespace for all topics, /tf included.")
    parser.add_argument("--wait", action="store_true", help="Start once a node has subscribed.")


def run_play(options: Namespace) -> None:
    """Publish a bag's images, CameraInfo and TF."""
    require_ros()
    from statrec_ros.nodes.replay import open_player, require_rate

    require_rate(options.rate)
    with reading_bag(options.bag) as bag, open_player(options.prefix, options.clock) as player:
        player.advertise(bag, options.wait)
        with progress_bar() as progress:
            player.play(bag, options.rate, progress)
            while options.loop:
                player.play(bag, options.rate, progress)
