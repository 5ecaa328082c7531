"""Teach a part with a live camera: the view collector and the trainer."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction

from launch import LaunchContext, LaunchDescription
from statrec_ros.nodes.launching import declare_arguments, node, rviz

CONFIG = Path(__file__).parent.parent / "config"


def nodes(context: LaunchContext) -> list:
    collector, trainer = node(context, "view_collector"), node(context, "trainer", remappings=[])
    return [collector, trainer, *rviz(context, CONFIG / "statrec.rviz")]


def generate_launch_description() -> LaunchDescription:
    arguments = declare_arguments("view_collector", "trainer")
    viewer = DeclareLaunchArgument("rviz", default_value="false", description="true opens RViz.")
    return LaunchDescription([*arguments, viewer, OpaqueFunction(function=nodes)])
