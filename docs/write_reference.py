"""The manual's reference of parameters and flags, from their definitions. `make docs` runs it."""

import json
from argparse import SUPPRESS, Action, ArgumentParser
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

from statrec_ros.cli.main import COMMANDS, command_named
from statrec_ros.settings import NODE_SETTINGS

MARK = "<!-- `make docs` writes the rest of this page. -->\n"
PARAMETERS_NOTE = (
    "A node's parameter is also an argument of its launch files, and a command takes it as the "
    "flag. A dagger (†) marks the nodes in which `ros2 param set` can change it."
)


def current_page(page: Path) -> str:
    """Return what the page should hold: its own text down to `MARK`, then the reference."""
    arguments = [(command, action) for command in COMMANDS for action in _actions_of(command)]
    blocks = [
        page.read_text(encoding="utf-8").partition(MARK)[0] + MARK.strip(),
        "## Commands",
        "\n".join(f"- `{command}`: {command_named(command).run.__doc__}" for command in COMMANDS),
        "They take these arguments, and the flags of [the parameters](#parameters).",
        _argument_table([pair for pair in arguments if not _is_setting(pair[1])]),
        "## Parameters",
        PARAMETERS_NOTE,
        _parameter_table([pair for pair in arguments if _is_setting(pair[1])]),
    ]
    return "\n\n".join(blocks) + "\n"


def _actions_of(command: str) -> list[Action]:
    parser = ArgumentParser(add_help=False)
    command_named(command).add_arguments(parser)
    return parser._actions


def _is_setting(action: Action) -> bool:
    """Return whether the flag was made from a setting, which leaves it without a default."""
    return action.default is SUPPRESS


def _argument_table(arguments: list[tuple[str, Action]]) -> str:
    """Return a row for each argument, shared by the commands in which it means the same."""
    commands = defaultdict(list)
    for command, action in arguments:
        commands[_usage(action), _meaning(action)].append(command)
    rows = [(usage, ", ".join(names), meaning) for (usage, meaning), names in commands.items()]
    return _table(("Argument", "Commands", "Meaning"), rows)


def _parameter_table(flags: list[tuple[str, Action]]) -> str:
    """Return a row for each setting, with the nodes and the commands that take it."""
    nodes = defaultdict(list)
    for node, groups in NODE_SETTINGS.items():
        for kind, live in groups.items():
            for entry in fields(kind):
                nodes[entry].append(f"{node}†" if live else node)
    rows = []
    for entry, names in nodes.items():
        usages = {command: _usage(flag) for command, flag in flags if flag.dest == entry.name}
        spellings = ", ".join([f"`{entry.name}`", *dict.fromkeys(usages.values())])
        users = ", ".join([*names, *usages])
        rows.append((spellings, _default(entry), users, entry.metadata["description"]))
    return _table(("Name", "Default (range)", "Taken by", "Meaning"), rows)


def _default(entry: Field[Any]) -> str:
    default, bounds = json.dumps(entry.default, separators=(",", ":")), entry.metadata["bounds"]
    return f"`{default}` ({bounds[0]:g}…{bounds[1]:g})" if bounds else f"`{default}`"


def _usage(action: Action) -> str:
    """Return how an argument is typed. argparse's own layout changes with Python's version."""
    usage = " ".join(["|".join(action.option_strings), _values(action)])
    return f"`{usage.strip()}`"


def _values(action: Action) -> str:
    """Return the placeholders of the values. A setting's single value needs none."""
    if isinstance(action.metavar, tuple):
        return " ".join(action.metavar)
    if action.nargs == 0 or (_is_setting(action) and not action.choices):
        return ""
    name = action.metavar or "|".join(action.choices or [action.dest.upper()])
    if isinstance(action.nargs, int):
        return " ".join([name] * action.nargs)
    return f"{name}..." if action.nargs in ("+", "*") else name


def _meaning(action: Action) -> str:
    required = "Required. " if action.required and action.option_strings else ""
    meaning = (action.help or "").replace("%(default)s", str(action.default)).replace("%%", "%")
    return f"{required}{meaning}".strip()


def _table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join([_row(titles), "|---" * len(titles) + "|", *map(_row, rows)])


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    reference = Path("docs/reference.md")
    reference.write_text(current_page(reference), encoding="utf-8")
