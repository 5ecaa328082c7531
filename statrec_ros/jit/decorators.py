"""The decorators that compile a function with numba, and the cache of its machine code."""

import hashlib
import logging
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from statrec_ros.jit.compiler import Kernel

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, which lets loops vectorize. Infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
}
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def kernel_files() -> list[Path]:
    """Return the package's source files that import these decorators, or from numba."""
    pattern = re.compile(rf"{re.escape(__name__)} import|from numba".encode())
    package = Path(__file__).parents[__name__.count(".") - 1]
    return [file for file in sorted(package.rglob("*.py")) if pattern.search(file.read_bytes())]


def _cache_folder() -> Path:
    """Return a folder of the user's, named after the kernels' source.

    numba's own cache misses an edit to a kernel that is called from another file, and an
    installed package may be read-only.
    """
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in kernel_files()))
    chosen = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    root = chosen or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "statrec", digest.hexdigest()[:16])


_FOLDER = _cache_folder()


class _Cache(NullCache):
    """The machine code of one function, in a file with a checksum for each signature.

    A file that cannot be used is compiled and written anew. numba's own cache would raise, or run
    damaged code. It also sets up the compiler in order to load, which doubles a process's start.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @property
    def cache_path(self) -> str:
        return str(_FOLDER)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError):
            path = self._path(signature, context.codegen())
            content = path.read_bytes()
            checksum, code = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
            if checksum == _checksum(path, code):
                return CompileResult._rebuild(context, *pickle.loads(code))
        context.refresh()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        try:
            path, code = self._path(signature, result.codegen), dumps(result._reduce())
            _write_atomically(path, _checksum(path, code) + code)
        except OSError as error:
            _warn_once(error.strerror)

    def _path(self, signature: Any, codegen: Any) -> Path:
        """Return the file for all that the machine code depends on."""
        function, code = self._function, self._function.__code__
        versions = numba.__version__, sys.version, codegen.magic_tuple()
        source = code.co_filename, code.co_firstlineno, _digest_of(code.co_filename)
        closure = [dumps(cell.cell_contents) for cell in function.__closure__ or ()]
        key = hashlib.sha256(repr((versions, source, closure, signature)).encode())
        return _FOLDER / f"{function.__module__}.{function.__name__}-{key.hexdigest()[:24]}.nbc"


@cache
def _digest_of(source: str) -> bytes:
    return hashlib.sha256(Path(source).read_bytes()).digest()


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@cache
def _warn_once(reason: str) -> None:
    logging.getLogger(__name__).warning(
        f"Cannot keep the compiled kernels in {_FOLDER}: {reason}. Each start compiles them. "
        "Set NUMBA_CACHE_DIR to a folder that can be written to."
    )


def _compiled(function: F, **options: Any) -> F:
    dispatcher: Any = Kernel(function, _OPTIONS | options)
    dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile `function` at its first call, into code that runs without the GIL."""
    return _compiled(function)


def short_kernel(function: F) -> F:
    """Compile a kernel of microseconds. It keeps the GIL, which takes longer to get back."""
    return _compiled(function, nogil=False)


def noalloc_kernel(function: F) -> F:
    """Compile a kernel that allocates no array. Without reference counts, array views are free."""
    return _compiled(function, _nrt=False)


def inline_kernel(function: F) -> F:
    """Compile a kernel that allocates no array and is inlined. From Python, it keeps the GIL."""
    return _compiled(function, _nrt=False, nogil=False, forceinline=True)
