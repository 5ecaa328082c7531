"""Launch files name only real executables and parameters. This needs no `launch`."""

import ast
import re
import subprocess
import sys
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from xml.etree import ElementTree

import pytest

from statrec_ros.settings import NODE_SETTINGS

ROOT = Path(__file__).parent.parent
EXECUTABLES = dict(
    re.findall(r'"(\w+) = \{NAME\}\.([\w.]+):main"', (ROOT / "setup.py").read_text())
)


def calls_of(file, name):
    calls = (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call))
    return [call for call in calls if ast.unparse(call.func) == name]


def test_every_node_is_an_executable():
    assert EXECUTABLES.keys() == {"statrec", *NODE_SETTINGS}
    pytest.importorskip("rclpy")
    assert all(import_module(f"statrec_ros.{module}").main for module in EXECUTABLES.values())


def test_the_manifest_names_the_packages_that_are_launched():
    source = (ROOT / "statrec_ros/nodes/launching.py").read_text()
    declared = {entry.text for entry in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    assert {"rviz2"} <= set(re.findall(r'package="(\w+)"', source)) <= declared


def test_launching_needs_no_library_from_pip():
    files = [*ROOT.glob("launch/*.launch.py"), ROOT / "statrec_ros/nodes/launching.py"]
    ours = {m for file in files for m in re.findall(r"from (statrec_ros\S*)", file.read_text())}
    ours.remove("statrec_ros.nodes.launching")
    script = f"import sys, {', '.join(ours)}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"mcap", "numba", "rosbags", "threadpoolctl", "zstandard"}
    assert "statrec_ros.arrays" not in loaded  # its types need a newer NumPy than Humble's


@pytest.mark.parametrize("file", sorted(ROOT.glob("launch/*.launch.py")), ids=lambda f: f.name)
def test_a_launch_file_starts_what_it_declares(file):
    (declaration,) = calls_of(file, "declare_arguments")
    started = {call.args[1].value: call.keywords for call in calls_of(file, "node")}
    assert started.keys() == {argument.value for argument in declaration.args}
    for name, keywords in started.items():
        real = {entry.name for group in NODE_SETTINGS[name] for entry in fields(group)}
        assert {keyword.arg for keyword in keywords} <= real | {
            "remappings",
            "defaults",
            "arguments",
        }
    for name in re.findall(r'"(\w+\.(?:yaml|rviz))"', file.read_text()):
        assert (ROOT / "config" / name).is_file()
