import io
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.arrays import Floats, Integers
from statrec_ros.errors import InputError
from statrec_ros.geometry.part import Part
from statrec_ros.io import archives, schema

ORIGIN = Path("tree.statrec")


@dataclass(frozen=True)
class Leaf:
    counts: Integers
    scale: float

    def __post_init__(self):
        if self.scale <= 0:
            raise ValueError("the scale is not positive")


@dataclass(frozen=True)
class Tree:
    part: Part
    means: Floats
    leaves: tuple[Leaf, ...]
    spare: Leaf | None
    flag: bool


TREE = Tree(
    Part("écrou ../6", (0.1, 0.2, 0.3), symmetry=6),
    np.arange(6, dtype=np.float32).reshape(2, 3),
    (Leaf(np.array([1, 2], np.uint8), np.float64(0.1)), Leaf(np.zeros(0, int), 2)),
    None,
    True,
)


@contextmanager
def in_the_schema():
    keys = {kind: {entry.name: entry.name for entry in fields(kind)} for kind in (Leaf, Tree)}
    with patch.dict(schema.RECORDS, keys), patch.dict(schema.FORMATS, {Tree: ("Tree", 1)}):
        yield


@pytest.fixture(scope="module", autouse=True)
def known_records():
    with in_the_schema():
        yield


with in_the_schema():
    PACKED = archives.pack(TREE)


def edited(member, change):
    content = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(PACKED)) as old, zipfile.ZipFile(content, "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return content.getvalue()


def test_a_tree_comes_back_as_it_was():
    tree = archives.unpack(PACKED, ORIGIN, Tree)
    assert (tree.part, tree.spare, tree.flag) == (TREE.part, None, True)
    assert tree.means.dtype == np.float32 and np.array_equal(tree.means, TREE.means)
    assert [(leaf.counts.tolist(), leaf.scale) for leaf in tree.leaves] == [([1, 2], 0.1), ([], 2)]
    assert archives.pack(TREE) == PACKED


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"version": 1', b'"version": 2', "its format is 2"),
        (b'"Tree"', b'"Background"', "it holds a Background"),
        (b'"flag"', b'"flags"', "'flag' is missing and 'flags' is unknown"),
        (b"true", b'"yes"', "in 'flag', found str in place of bool"),
        (b'"scale": 0.1', b'"scale": -1', "not positive"),
        (b'"symmetry": 6', b'"symmetry": -6', "symmetry is -6"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(InputError, match=f"tree.statrec.*{cause}"):
        archives.unpack(edited("statrec.json", lambda text: text.replace(old, new)), ORIGIN, Tree)


def test_pickled_arrays_are_refused():
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    with pytest.raises(InputError, match="pickle"):
        archives.unpack(edited("0.npy", lambda _: pickled.getvalue()), ORIGIN, Tree)


@given(st.integers(0, len(PACKED) - 1), st.integers(1, 255))
def test_damage_is_refused_or_harmless(at, flips):
    with pytest.raises(InputError):
        archives.unpack(PACKED[:at], ORIGIN, Tree)
    damaged = PACKED[:at] + bytes([PACKED[at] ^ flips]) + PACKED[at + 1 :]
    with suppress(InputError):
        assert np.array_equal(archives.unpack(damaged, ORIGIN, Tree).means, TREE.means)


def test_the_size_limit_holds_packed_and_unpacked(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(archives.MAX_BYTES + 1)
    with pytest.raises(InputError, match="up to 256 MiB"):
        archives.read(tmp_path / "huge")
    with pytest.raises(InputError, match="content has 256 MiB"):
        archives.unpack(edited("0.npy", lambda _: bytes(archives.MAX_BYTES)), ORIGIN, Tree)
