"""The reference page of the parameters, from their definitions."""

import json
from dataclasses import Field, fields
from typing import Any

from statrec_ros.settings import NODE_SETTINGS, limits_of

_INTRODUCTION = """\
# Parameters

Each is also an argument of its node's launch files. Those of the part, the choice of views, the
camera and the search are flags of `statrec` too: `min_score` is `--min-score`,
`distance_range` is `--distance` and `scale_range` is `--scale`.
Live ones can be changed with `ros2 param set`.

`make docs` writes this page from `statrec_ros/settings.py`.
"""


def parameters_page() -> str:
    """The page, in Markdown."""
    lines = [_INTRODUCTION]
    for node, groups in NODE_SETTINGS.items():
        lines += [f"## {node}\n", "| Name | Default | Live | Meaning |", "|---|---|---|---|"]
        lines += [_row(entry, live) for group, live in groups.items() for entry in fields(group)]
        lines.append("")
    return "\n".join(lines)


def _row(entry: Field[Any], live: bool) -> str:
    meaning = f"{entry.metadata['description']} {limits_of(entry)}".strip()
    return (
        f"| `{entry.name}` | `{json.dumps(entry.default)}` | {'yes' if live else ''} | {meaning} |"
    )


if __name__ == "__main__":
    print(parameters_page(), end="")
