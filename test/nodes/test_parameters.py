"""Text that YAML reads as a number or a truth value gives the right value, or a message."""

import pytest

from statrec_ros.io.files import safe_name
from statrec_ros.nodes.base import spelling_of


def appending(*arguments):
    return ["sh", "-c", 'exec "$@" ' + " ".join(map(str, arguments)), "sh"]


def test_nodes_take_text_as_it_is_spelled(rig, tmp_path):
    (file := tmp_path / "p.yaml").write_text(
        "/**:\n  ros__parameters: {name: 007, depth: off, rectified: yes, classes: [no, on]}"
    )
    rig.start("view_collector", appending("--params-file", file), views_dir=tmp_path)
    rig.start("localizer", appending("--params-file", file), models_dir=tmp_path)
    rig.start("trainer", appending("-p", "name:=1e3"), views_dir=tmp_path)
    assert rig.next_status("view_collector")["folder"] == str(tmp_path / safe_name("007"))
    rig.await_status("localizer", "message", "no model of no, on")
    assert "1e3" in rig.call("/trainer/train")[1]
    assert "as rectified" in rig.log_of("localizer").read_text()


def test_a_live_change_is_understood_or_refused(rig, tmp_path):
    rig.start("localizer", models_dir=tmp_path)
    rig.start("view_collector", views_dir=tmp_path)
    assert rig.set("localizer", depth=False)[0] and rig.set("view_collector", symmetry=6)[0]
    for misread in (False, 7, 1000.0):
        success, reason = rig.set("view_collector", name=misread)
        assert not success and "in quotes" in reason
    assert not rig.set("localizer", classes=[7, 8])[0]


@pytest.mark.parametrize(
    ("texts", "value", "spelling"),
    [
        (["name:=010"], 8, "010"),
        (["name:=0x1F"], 31, "0x1F"),
        (["name:=08"], 8.0, "08"),
        (["name:=1.10"], 1.1, "1.10"),
        (["name:=bracket", "trainer:name:=N"], False, "N"),
        (["name:=7", "trainer:name:=007"], 7, None),
        (["other_name:=7"], 7, None),
    ],
)
def test_the_spelling_is_found_unless_it_is_ambiguous(texts, value, spelling):
    arguments = [word for text in texts for word in ("-p", text)]
    assert spelling_of("name", value, arguments) == spelling
