"""No test runs a benchmark, so these keep a change in the package from breaking one unseen."""

import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROGRAMS = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts)
    for file in sorted(ROOT.glob("benchmarks/**/*.py"))
    if "parser_of(" in file.read_text() and file.stem != "running"
]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_benchmark_starts(name, monkeypatch, capsys):
    if "speed" in name:
        pytest.importorskip("vision_msgs")
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        import_module(name).main()
    assert f"python -m {name.removesuffix('.__main__')}" in capsys.readouterr().out
