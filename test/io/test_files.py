import os
import re
import resource

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from statrec_ros.errors import InputError
from statrec_ros.io.files import safe_name, write_atomically


@given(st.text(), st.text())
@example("../up", "up")
@example("écrou M6", "ecrou M6")
@example("6 mm", "a__b_")
@example("x" * 300, "x" * 301)
def test_safe_names_are_valid_and_distinct(first, second):
    for name in map(safe_name, (first, second)):
        assert re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII) and "__" not in name
    assert (safe_name(first) == safe_name(second)) == (first == second)


def test_a_plain_name_stays():
    assert safe_name("bracket_M6") == "bracket_M6"


def test_a_write_that_fails_halfway_leaves_the_old_content(tmp_path):
    path, limits = tmp_path / "model", resource.getrlimit(resource.RLIMIT_FSIZE)
    write_atomically(path, b"old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match="free space"):
            write_atomically(path, bytes(5000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_links_and_pipes_are_written_through(tmp_path):
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("file")
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    for path in (link, pipe):
        write_atomically(path, b"pose")
    assert link.is_symlink() and (tmp_path / "file").read_bytes() == b"pose"
    assert pipe.is_fifo() and os.read(reader, 10) == b"pose"
    os.close(reader)
