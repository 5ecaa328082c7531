"""Replay a bag to the view collector, train when it ends, and exit.

The bag plays under a prefix of its own, /tf and /clock included, so a live cell is not disturbed.
"""

import os
from pathlib import Path

from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
    TimerAction,
)
from launch.event_handlers import OnProcessExit
from launch.events import matches_action
from launch.events.process import ProcessExited, ShutdownProcess
from launch_ros.actions import Node

from launch import Action, LaunchContext, LaunchDescription
from statrec_ros.io.bags import open_bag
from statrec_ros.nodes.launching import PACKAGE, camera_remappings, declare_arguments, node
from statrec_ros.workflows.bag_camera import find_depth_topic, find_image_topic, find_info_topic

CATCH_UP = 1.5  # s in which the collector stores the images that it has received


def nodes(context: LaunchContext) -> list:
    given, prefix = context.launch_configurations, f"/statrec_replay_{os.getpid()}"
    path = Path(given["bag"]).expanduser()
    with open_bag(path) as bag:
        image = find_image_topic(bag, given["image_topic"])
        info = find_info_topic(bag, image, given["camera_info_topic"])
        depth = find_depth_topic(bag, image, given["depth_topic"]) or "/depth"
    private = [(topic, prefix + topic) for topic in ("/tf", "/tf_static", "/clock")]
    camera = camera_remappings(prefix + image, prefix + info, prefix + depth)
    collector = node(context, "view_collector", camera + private, auto_capture=True)
    trainer = node(context, "trainer", private, once=True)
    play = ["play", str(path), "--prefix", prefix, "--rate", given["rate"], "--clock", "--wait"]
    player = Node(package=PACKAGE, executable="statrec", arguments=play, output="screen")

    end_collector = EmitEvent(event=ShutdownProcess(process_matcher=matches_action(collector)))
    return [
        after(player, TimerAction(period=CATCH_UP, actions=[end_collector])),
        after(collector, trainer),
        after(trainer, Shutdown(reason="done")),
        collector,
        player,
    ]


def after(process: Node, then: Action) -> RegisterEventHandler:
    """Go on once the process has ended well, and fail if it has not."""

    def on_exit(event: ProcessExited, context: LaunchContext) -> list:
        if context.is_shutdown:
            return []
        if event.returncode:
            raise RuntimeError(f"{event.process_name} has failed; its message is above.")
        return [then]

    return RegisterEventHandler(OnProcessExit(target_action=process, on_exit=on_exit))


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A ROS 2 or ROS 1 bag of the teaching."),
            DeclareLaunchArgument("rate", default_value="1.0", description="The replay's speed."),
            *declare_arguments("view_collector", "trainer", image_topic=""),
            OpaqueFunction(function=nodes),
        ]
    )
