"""Replay a bag to the view collector, train when it ends, and exit.

The bag plays under a prefix of its own, /tf and /clock included, so a live cell is not disturbed.
"""

import os

from launch.actions import DeclareLaunchArgument, OpaqueFunction, RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessExit
from launch.events.process import ProcessExited
from launch_ros.actions import Node

from launch import Action, LaunchContext, LaunchDescription
from statrec_ros.nodes.launching import camera_remappings, declare_arguments, node

REPLAY_ARGUMENTS = ("bag", "rate", "image_topic", "camera_info_topic", "depth_topic")


def nodes(context: LaunchContext) -> list:
    given, prefix = context.launch_configurations, f"/statrec_replay_{os.getpid()}"
    private = [(topic, prefix + topic) for topic in ("/tf", "/tf_static", "/clock")]
    camera = camera_remappings(f"{prefix}/image", f"{prefix}/camera_info", f"{prefix}/depth")
    replay = [f"--{name.replace('_', '-')}={given[name]}" for name in REPLAY_ARGUMENTS]
    if tf_topics := given["tf_topic"].split():
        replay += ["--tf-topic", *tf_topics]
    collector = node(
        context, "view_collector", camera + private, arguments=replay, auto_capture=True
    )
    trainer = node(context, "trainer", private, once=True)
    return [after(collector, trainer), after(trainer, Shutdown(reason="done")), collector]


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
            DeclareLaunchArgument("rate", default_value="1.0", description="Its greatest speed."),
            DeclareLaunchArgument(
                "tf_topic",
                default_value="",
                description="The robot's TF, if the bag has several. Separate topics by spaces.",
            ),
            *declare_arguments("view_collector", "trainer", image_topic=""),
            OpaqueFunction(function=nodes),
        ]
    )
