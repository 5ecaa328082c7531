"""Why a bag cannot be read: damage, the disk, memory, or a missing codec.

A file that is merely cut off is no error. Anything not listed here is a bug, and stays one.
"""

import errno
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcap.exceptions import McapError, UnsupportedCompressionError
from rosbags.rosbag1 import ReaderError
from rosbags.serde import SerdeError
from zstandard import ZstdError

from statrec_ros.errors import InputError

# What the decoders raise on wrong bytes. lz4's is RuntimeError, and rosbags asserts.
_DECODING_ERRORS = (
    *(McapError, ReaderError, SerdeError, ZstdError, sqlite3.DatabaseError, struct.error),
    *(AssertionError, EOFError, KeyError, OverflowError, RuntimeError, ValueError),
)


def is_damage(error: Exception) -> bool:
    """Return whether an error comes from the bytes of a file, and not from the host or a bug."""
    if isinstance(error, OSError):  # bz2 gives no number, and a wild offset is an invalid argument
        return error.errno in (None, errno.EINVAL)
    if isinstance(error, sqlite3.OperationalError):
        return str(error).startswith(("no such", "Could not decode"))
    return isinstance(error, _DECODING_ERRORS) and not isinstance(
        error, UnsupportedCompressionError
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read a bag's file into a message with its cause."""
    try:
        yield
    except (OSError, MemoryError, *_DECODING_ERRORS) as error:
        cause, remedy = _explain(error)
        raise InputError(f"Cannot read the bag {path}: {cause}", remedy) from error


def _explain(error: Exception) -> tuple[str, str]:
    if is_damage(error):
        return (
            f"it is damaged ({str(error) or type(error).__name__})",
            "Copy it again, or repair it with 'mcap recover', sqlite3's '.recover' "
            "or 'rosbag reindex'.",
        )
    if isinstance(error, MemoryError):
        return "out of memory", "Free some memory, or check the file for a damaged size."
    if isinstance(error, UnsupportedCompressionError):
        return str(error), "Install that codec's Python package, or convert the bag to zstd."
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "the temporary folder is full", "Free some space, or set TMPDIR to another disk."
    return str(error), "Check the disk and the file's permissions, and that its recorder has ended."
