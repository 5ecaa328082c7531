"""One collector at a time writes to a views folder, and readers never get a mix."""

import subprocess
import sys

import pytest

from statrec_ros.cli.main import main
from statrec_ros.errors import InputError
from statrec_ros.io.bags import open_bag
from statrec_ros.io.collection import Collector
from statrec_ros.io.sources import BagCamera
from statrec_ros.io.views import ViewsFolder, capture_spec_of
from statrec_ros.settings import CameraSettings, PartSettings, SelectionSettings

HOLDER = """
import pathlib, sys
from statrec_ros.io.files import FolderLock
lock = FolderLock(pathlib.Path(sys.argv[1]))
print(lock.acquire(), flush=True)
input()
"""


@pytest.fixture
def folder(tmp_path):
    return ViewsFolder(tmp_path / "elbow")


@pytest.fixture
def camera(short_bag):
    with open_bag(short_bag) as bag:
        yield BagCamera(bag, CameraSettings(), "base_link")


@pytest.fixture
def images(camera):
    return list(camera)


@pytest.fixture
def collector(folder, camera, elbow_settings):
    def made(path=folder.path, resume=False, **part):
        spec = capture_spec_of("elbow", PartSettings.parse(elbow_settings | part), rectified=False)
        return Collector(path, spec, SelectionSettings(resume=resume), camera.synchronizer, print)

    return made


def test_the_second_is_kept_out_until_the_first_has_closed(collector, folder, images, tmp_path):
    collector().capture(images[5])  # so that the first has to set a view aside
    first, second = collector(), collector()
    first.capture(images[0])
    (tmp_path / "link").symlink_to(folder.path)
    for other in (second, collector(side=2), collector(tmp_path / "link", resume=True)):
        with pytest.raises(InputError, match="Another collector is writing"):
            other.capture(images[1])
    first.capture(images[1])
    first.close()
    second.capture(images[2])
    counts = [len(ViewsFolder(tmp_path / name).views()) for name in ("elbow.1", "elbow.2", "elbow")]
    assert counts == [1, 2, 1]


def test_one_that_resumes_takes_in_what_was_added_while_it_waited(collector, folder, images):
    first = collector()
    first.capture(images[0])
    second = collector(resume=True)
    with pytest.raises(InputError, match="Another collector"):
        second.undo()
    first.capture(images[1])
    first.close()
    second.capture(images[2])
    assert len(second.directions) == len(folder.views()) == 3


def test_one_that_resumes_never_adds_to_another_lesson(collector, folder, images):
    collector().capture(images[0])
    waiting = collector(resume=True)
    collector(size=[0.1, 0.1, 0.05]).capture(images[1])
    for synced in images[2:4]:
        with pytest.raises(InputError, match="another box"):
            waiting.capture(synced)
    assert len(folder.views()) == 1


def test_a_killed_collector_leaves_no_lock(folder, short_bag, capsys):
    collect = ["collect", str(short_bag), "--out", str(folder.path)]
    command = [sys.executable, "-c", HOLDER, folder.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"True\n"
        assert main(collect) == 2
        holder.kill()
    assert capsys.readouterr().err.count("Another collector is writing") == 1
    assert main(collect) == 0


def test_a_reader_allows_for_new_views_but_not_for_a_new_lesson(collector, folder, images):
    first = collector()
    first.capture(images[0])
    with folder.reading():
        first.capture(images[1])
    first.close()
    with pytest.raises(InputError, match="while they were being read"), folder.reading():
        second = collector()
        for synced in images[2:]:
            second.capture(synced)


def test_later_sides_are_set_aside_even_without_a_first_view(collector, folder, images):
    collector().capture(images[0])
    collector(side=2).capture(images[1])
    folder.remove_last()
    collector().capture(images[2])
    assert not folder.later_sides()
    assert len(ViewsFolder(folder.path.with_name("elbow.1")).later_sides()) == 1
