"""Publish the poses of the taught parts, by default in base_link."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction

from launch import LaunchContext, LaunchDescription
from statrec_ros.nodes.launching import declare_arguments, node, rviz

CONFIG = Path(__file__).parent.parent / "config"


def nodes(context: LaunchContext) -> list:
    localizer = node(context, "localizer", defaults=str(CONFIG / "localize.yaml"))
    return [localizer, *rviz(context, CONFIG / "statrec.rviz")]


def generate_launch_description() -> LaunchDescription:
    arguments = declare_arguments("localizer")
    viewer = DeclareLaunchArgument("rviz", default_value="false", description="true opens RViz.")
    return LaunchDescription([*arguments, viewer, OpaqueFunction(function=nodes)])
