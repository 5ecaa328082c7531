"""What the launch files share. An argument that is left empty leaves its parameter alone.

`ros2 launch` runs in the system's Python, so this may import only what package.xml names.
Humble's NumPy is also too old for the rest of this package.
"""

from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import yaml
from launch.actions import DeclareLaunchArgument
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext
from statrec_ros.settings import NODE_SETTINGS, camera_info_topic
from statrec_ros.settings_base import is_text

PACKAGE = "statrec_ros"


def declare_arguments(*executables: str, image_topic: str = "image") -> list[DeclareLaunchArgument]:
    """The common arguments, and one for each parameter of these nodes."""
    arguments = {
        "image_topic": (image_topic, "The camera's topic, raw or compressed."),
        "camera_info_topic": ("", "Its CameraInfo topic. Empty means the image topic's sibling."),
        "depth_topic": ("", "Its registered depth, raw or compressedDepth, if there is any."),
        "namespace": ("", "The nodes' namespace."),
        "params_file": ("", "A YAML file of parameters. Arguments win over it."),
        "use_sim_time": ("", "true to follow /clock."),
    }
    for executable in executables:
        arguments |= {f.name: ("", f.metadata["description"]) for f in _entries(executable)}
    return [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]


def camera_remappings(image_topic: str, info_topic: str, depth_topic: str) -> list[tuple[str, str]]:
    """The remappings that connect a node to a camera."""
    depth = "depth/compressedDepth" if depth_topic.endswith("/compressedDepth") else "depth"
    return [
        ("image", image_topic.removesuffix("/compressed")),
        ("camera_info", info_topic or camera_info_topic(image_topic)),
        (depth, depth_topic or "depth"),
    ]


def node(
    context: LaunchContext,
    executable: str,
    remappings: list[tuple[str, str]] | None = None,
    defaults: str = "",
    arguments: list[str] | None = None,
    **fixed: Any,
) -> Node:
    """A node whose parameters are, by rising rank: `defaults`, params_file, arguments, `fixed`."""
    given = context.launch_configurations
    values = {f.name: _value(f, given[f.name]) for f in _entries(executable) if given[f.name]}
    if given["use_sim_time"]:
        values["use_sim_time"] = _parse(given["use_sim_time"])
    if remappings is None:
        topics = given["image_topic"], given["camera_info_topic"], given["depth_topic"]
        remappings = camera_remappings(*topics)
    return Node(
        package=PACKAGE,
        executable=executable,
        namespace=given["namespace"] or None,
        parameters=[
            source for source in (defaults, given["params_file"], values | fixed) if source
        ],
        remappings=remappings,
        arguments=arguments,
        output="screen",
    )


def rviz(context: LaunchContext, config: Path) -> list[Node]:
    """RViz in the nodes' namespace and on their clock, if the argument `rviz` is true."""
    given = context.launch_configurations
    viewer = Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"] or None,
        arguments=["-d", str(config)],
        parameters=[{"use_sim_time": bool(_parse(given["use_sim_time"]))}],
    )
    return [viewer] if _parse(given["rviz"]) else []


def _entries(executable: str) -> list[Any]:
    return [entry for group in NODE_SETTINGS[executable] for entry in fields(group)]


def _value(entry: Field[Any], text: str) -> Any:
    """Return an argument as its parameter's value. Text keeps its spelling, also in a list."""
    if not is_text(entry):
        return _parse(text)
    if isinstance(entry.default, str):
        return ParameterValue(text, value_type=str)
    return ParameterValue(yaml.load(text, yaml.BaseLoader) or [""])


def _parse(text: str) -> Any:
    """ROS refuses a list of mixed types, such as [0.5, 0, 0]."""
    value = yaml.safe_load(text)
    if isinstance(value, list):
        return [float(item) if isinstance(item, int) else item for item in value]
    return value
