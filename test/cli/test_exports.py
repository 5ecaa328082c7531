import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from statrec_ros.io.models import load_model, save_model


@pytest.fixture
def model(elbow_file):
    """With a lying axis, and a frame that is reported 0.1 m above the taught one."""
    model = load_model(elbow_file)
    part = replace(model.part, symmetry=0, axis=(1.0, 0.0, 0.0), origin=(0, 0, 0.1, 0, 0, 0))
    save_model(replace(model, part=part), Path("m.statrec"))
    return load_model("m.statrec")


def corners_in(path):
    if path.suffix == ".STL":
        facets = np.fromfile(path, [("vectors", "<f4", (4, 3)), ("rest", "<u2")], offset=84)
        assert int.from_bytes(path.read_bytes()[80:84], "little") == len(facets)
        return facets["vectors"][:, 1:]
    rows = [line.split() for line in path.read_text().split("end_header\n")[-1].splitlines()]
    vertices = np.array([r[-3:] for r in rows if r[0] == "v" or len(r) == 3], float)
    faces = np.array([r[1:] for r in rows if r[0] in ("f", "3") and len(r) == 4], int)
    return vertices[faces - (path.suffix == ".obj")]


@pytest.mark.parametrize("name", ["m.STL", "m.ply", "m.obj"])
def test_a_surface_is_in_the_reported_frame_and_replaces_only_its_kind(
    statrec, refused, model, name
):
    for _ in range(2):
        assert statrec("inspect", "m.statrec", "--surface", name) == 0
    wanted = model.surface.vertices[model.surface.triangles] - [0, 0, 0.1]
    assert np.allclose(corners_in(Path(name)), wanted, atol=1e-7)
    Path(name).write_text("solid from CAD")
    assert "overwritten" in refused("inspect", "m.statrec", "--surface", name)
    assert Path(name).read_text() == "solid from CAD"


def test_the_symmetries_are_listed_as_in_bop(statrec, refused, model):
    for _ in range(2):
        assert statrec("inspect", "m.statrec", "--symmetries", "info.json") == 0
    entry = json.loads(Path("info.json").read_text())["1"]
    assert entry["symmetries_continuous"] == [{"axis": [1, 0, 0], "offset": [0, 0, -100]}]
    assert (
        entry.items() >= model.symmetries.items()
        and entry["min_z"] < -100 < entry["min_z"] + entry["size_z"]
    )
    Path("info.json").write_text('{"1": {"diameter": 102.1}}')
    assert "overwritten" in refused("inspect", "m.statrec", "--symmetries", "info.json")


def test_what_cannot_be_exported_writes_nothing(refused, model, badge_file, short_bag):
    assert "no mesh format" in refused("inspect", "m.statrec", "--surface", "m.step")
    assert "no surface" in refused("inspect", badge_file, "--surface", "m.stl")
    assert "not a model" in refused("inspect", short_bag, "--surface", "m.stl")
    assert "same path" in refused("inspect", "m.statrec", "--surface", "m.stl", "--out", "m.stl")
    assert "input" in refused(
        "inspect", "m.statrec", "--surface", "m.stl", "--symmetries", "m.statrec"
    )
    assert [path.name for path in Path().iterdir()] == ["m.statrec"]


def test_set_origin_knows_a_lying_axis(statrec, model, capsys):
    for position, off in (((0.03, 0, 0), False), ((0, 0, 0.03), True)):
        assert statrec("set-origin", "m.statrec", "--position", *position) == 0
        assert ("off the symmetry axis" in capsys.readouterr().out) == off
