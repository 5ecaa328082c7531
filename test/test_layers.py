"""A folder imports only the rows above its own, and only `nodes` imports ROS."""

import ast
from pathlib import Path

import pytest

import statrec_ros

PACKAGE = Path(statrec_ros.__file__).parent
ROWS = [
    {"__init__", "arrays", "errors", "jit", "settings", "tasks"},
    {"geometry"},
    {"features"},
    {"point_mixture", "appearance"},
    {"training"},
    {"recognition"},
    {"io"},
    {"workflows"},
    {"report", "simulation"},
    {"nodes"},
    {"cli"},
    {"__main__"},
]
ROS = ("rclpy", "launch", "launch_ros", "_msgs", "_srvs", "_interfaces")
FILES = sorted(PACKAGE.rglob("*.py"))


def place_of(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_by(statements):
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def allowed_for(place):
    if place == "interfaces":
        return {place}
    (row,) = (number for number, places in enumerate(ROWS) if place in places)
    return {place, "__version__"}.union(*ROWS[: max(row, 1)])


@pytest.mark.parametrize("place", sorted({place_of(file) for file in FILES}))
def test_imports_point_upwards(place):
    for file in (file for file in FILES if place_of(file) == place):
        for top, *rest in imported_by(ast.walk(ast.parse(file.read_text()))):
            assert top != "statrec_ros" or rest[0] in allowed_for(place), f"{file} imports {rest}"
            assert place == "nodes" or not top.endswith(ROS), f"{file} imports {top}"


def test_commands_import_nodes_only_when_they_run():
    for file in PACKAGE.glob("cli/*.py"):
        at_the_top = imported_by(ast.parse(file.read_text()).body)
        assert ["statrec_ros", "nodes"] not in [name[:2] for name in at_the_top], file
