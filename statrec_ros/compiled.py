"""The decorators that turn a formula into a compiled kernel."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, which lets loops vectorise. Infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
}


def _cache_folder() -> Path:
    """A folder of the user's, named after the kernels' source.

    numba's own cache misses an edit to a kernel that is called from another file, and an
    installed package may be read-only. If the user's cache is too, a temporary folder has to do.
    """
    sources = (file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
    kernels = (source for source in sources if re.search(rb"compiled import|from numba", source))
    digest = hashlib.sha256(b"".join(kernels))
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(root, "statrec", digest.hexdigest()[:16])
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        folder = Path(tempfile.mkdtemp(prefix="statrec"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


numba.config.CACHE_DIR = str(_cache_folder())  # type: ignore[attr-defined]


class _Cache:
    """numba's cache of one function, without two things that would double a process's start.

    It is not opened until the function is first called, and loading does not set up the compiler.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _opened(self) -> Any:
        return FunctionCache(self._function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        found = self._opened._load_overload(signature, context)
        if found is None:
            context.refresh()
        return found


def _compiled(function: F, **options: Any) -> F:
    dispatcher: Any = numba.njit(**_OPTIONS | options)(function)
    dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile `function` at its first call; `@kernel` code runs without the GIL."""
    return _compiled(function)


def brief(function: F) -> F:
    """A kernel of microseconds. It keeps the GIL, since getting that back would take longer."""
    return _compiled(function, nogil=False)


def routine(function: F) -> F:
    """A kernel that allocates no array. It counts no references, which makes array views free."""
    return _compiled(function, _nrt=False)


def formula(function: F) -> F:
    """A routine for inner loops, which is inlined. Called from Python, it keeps the GIL."""
    return _compiled(function, _nrt=False, nogil=False, forceinline=True)
