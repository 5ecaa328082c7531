"""The manual's reference of parameters and flags, from their definitions. `make docs` runs it."""

import json
from argparse import Action, ArgumentParser
from collections import Counter
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, NamedTuple

from statrec_ros.cli.main import COMMANDS, command_named
from statrec_ros.settings import NODE_SETTINGS
from statrec_ros.settings.base import limits_of

MARK = "<!-- `make docs` writes the rest of this page. -->\n"


class _Group(NamedTuple):
    title: str
    rows: tuple[str, ...]


def current_pages(docs: Path) -> dict[Path, str]:
    """What the pages should hold: their own text down to `MARK`, then the reference."""
    references = {docs / "parameters.md": _parameters(), docs / "commands.md": _commands()}
    return {
        page: "\n\n".join([page.read_text().partition(MARK)[0] + MARK.strip(), *blocks]) + "\n"
        for page, blocks in references.items()
    }


def _parameters() -> list[str]:
    blocks = []
    for node, groups in NODE_SETTINGS.items():
        rows = [_parameter(entry, live) for kind, live in groups.items() for entry in fields(kind)]
        blocks += [f"## {node}", _table(["Name", "Default", "Live", "Meaning"], *rows)]
    return blocks


def _parameter(entry: Field[Any], live: bool) -> str:
    meaning = f"{entry.metadata['description']} {limits_of(entry)}".strip()
    return _row(f"`{entry.name}`", f"`{json.dumps(entry.default)}`", "yes" if live else "", meaning)


def _commands() -> list[str]:
    """A section for each command, then one for each group of flags that several take."""
    groups = {name: _groups_of(name) for name in COMMANDS}
    uses = Counter(group for each in groups.values() for group in each if len(group.rows) > 1)
    shared = [group for group, count in uses.items() if count > 1]
    blocks = []
    for name in COMMANDS:
        command = command_named(name)
        rows = [row for group in groups[name] if group not in shared for row in group.rows]
        blocks += [
            f"## statrec {name}",
            str(command.__doc__),
            _table(["Argument", "Meaning"], *rows),
        ]
        if links := [_link(group.title) for group in groups[name] if group in shared]:
            blocks.append(f"It also takes the flags for {', '.join(links)}.")
    for group in shared:
        blocks += [f"## Flags for {group.title}", _table(["Flag", "Meaning"], *group.rows)]
    return blocks


def _groups_of(name: str) -> list[_Group]:
    parser = ArgumentParser(add_help=False)
    command_named(name).add_arguments(parser)
    return [
        _Group(str(group.title), tuple(map(_argument, group._group_actions)))
        for group in parser._action_groups
    ]


def _argument(action: Action) -> str:
    """Not by argparse's formatter, whose layout changes with Python's version."""
    usage = " ".join([" | ".join(action.option_strings), _values(action)]).strip()
    required = "Required. " if action.required and action.option_strings else ""
    meaning = (action.help or "").removesuffix(" (default: %(default)s)")  # Python 3.10 adds that
    meaning = meaning.replace("%(default)s", str(action.default)).replace("%%", "%")
    return _row(f"`{usage}`", f"{required}{meaning}".strip())


def _values(action: Action) -> str:
    if action.nargs == 0:
        return ""
    if isinstance(action.metavar, tuple):
        return " ".join(action.metavar)
    name = action.metavar or "|".join(action.choices or [action.dest.upper()])
    if isinstance(action.nargs, int):
        return " ".join([name] * action.nargs)
    return f"{name}..." if action.nargs in ("+", "*") else name


def _link(title: str) -> str:
    anchor = title.replace("'", "").replace(" ", "-").lower()
    return f"[{title}](#flags-for-{anchor})"


def _table(titles: list[str], *rows: str) -> str:
    return "\n".join([_row(*titles), "|---" * len(titles) + "|", *rows])


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    for page, text in current_pages(Path("docs")).items():
        page.write_text(text)
