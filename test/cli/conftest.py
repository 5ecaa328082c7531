import json
from pathlib import Path

import pytest

from statrec_ros.cli.main import main


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def statrec():
    return lambda *words: main([str(word) for word in words])


@pytest.fixture
def refused(statrec, capsys):
    """Runs a command that must fail, and gives its message."""

    def message(*words):
        assert statrec(*words) == 2
        (line,) = (t for t in capsys.readouterr().err.splitlines() if t.startswith("statrec: "))
        return line

    return message


@pytest.fixture
def localize(statrec):
    """Runs the command, and gives its lines."""

    def lines(source, models, *flags):
        assert statrec("localize", source, "--out", "out.jsonl", "--models", models, *flags) == 0
        return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]

    return lines


@pytest.fixture
def part(elbow_settings):
    return ["--size", *elbow_settings["size"], "--object-pose", *elbow_settings["object_pose"]]
