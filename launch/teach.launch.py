"""Teach a part with a live camera: the view collector and the trainer."""

from launch.actions import OpaqueFunction

from launch import LaunchContext, LaunchDescription
from statrec_ros.nodes.launching import declare_arguments, node


def nodes(context: LaunchContext) -> list:
    return [node(context, "view_collector"), node(context, "trainer", remappings=[])]


def generate_launch_description() -> LaunchDescription:
    arguments = declare_arguments("view_collector", "trainer")
    return LaunchDescription([*arguments, OpaqueFunction(function=nodes)])
