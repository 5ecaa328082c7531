"""Publish the poses of the taught parts, by default in base_link."""

from pathlib import Path

from launch.actions import OpaqueFunction

from launch import LaunchContext, LaunchDescription
from statrec_ros.nodes.launching import declare_arguments, node

DEFAULTS = Path(__file__).parent.parent / "config" / "localize.yaml"


def nodes(context: LaunchContext) -> list:
    return [node(context, "localizer", defaults=str(DEFAULTS))]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([*declare_arguments("localizer"), OpaqueFunction(function=nodes)])
