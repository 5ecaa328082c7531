"""The decorators that turn a formula into a compiled kernel."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, which lets loops vectorise. Infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "cache": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
}
_UNCOUNTED: dict[str, Any] = {**_OPTIONS, "_nrt": False}


def _cache_folder() -> Path:
    """A folder of the user's, named after the kernels' source.

    numba's own cache misses an edit to a kernel that is called from another file, and an
    installed package may be read-only.
    """
    sources = (file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
    kernels = (source for source in sources if re.search(rb"compiled import|from numba", source))
    digest = hashlib.sha256(b"".join(kernels))
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root, "statrec", digest.hexdigest()[:16])


numba.config.CACHE_DIR = str(_cache_folder())  # type: ignore[attr-defined]


def kernel(function: F) -> F:
    """Compile `function` at its first call; `@kernel` code runs without the GIL."""
    return cast(F, numba.njit(**_OPTIONS)(function))


def brief(function: F) -> F:
    """A kernel of microseconds. It keeps the GIL, since getting that back would take longer."""
    return cast(F, numba.njit(**_OPTIONS | {"nogil": False})(function))


def routine(function: F) -> F:
    """A kernel that allocates no array. It counts no references, which makes array views free."""
    return cast(F, numba.njit(**_UNCOUNTED)(function))


def formula(function: F) -> F:
    """A routine for inner loops, which is inlined. Called from Python, it keeps the GIL."""
    return cast(F, numba.njit(**_UNCOUNTED | {"nogil": False, "forceinline": True})(function))
