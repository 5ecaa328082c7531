import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import statrec_ros
from statrec_ros.jit.decorators import inline_kernel, kernel, kernel_files, noalloc_kernel

PADDED = (
    "from statrec_ros.jit.fast_math import padded_size as f; print(f(17), len(f.stats.cache_hits))"
)
NO_LATE_KERNELS = """
import gc, sys
from dataclasses import replace
from pathlib import Path
import numpy as np
from numba.core.dispatcher import Dispatcher
from statrec_ros.io.models import load_model
from statrec_ros.localization.localizer import Localizer
from statrec_ros.simulation.cell import take_frame
from statrec_ros.simulation.solids import CROSS, ELBOW, RAMP

def kernels():
    found = (each for each in gc.get_objects() if isinstance(each, Dispatcher))
    return {(each.__qualname__, signature) for each in found for signature in each.signatures}

localizer = Localizer([load_model(Path(sys.argv[1]))])
ready, places = kernels(), {ELBOW: (0.5, 0), CROSS: (0.5, 0.085), RAMP: (0.42, -0.08)}
frame = take_frame([(solid, solid.resting(*place)) for solid, place in places.items()])
color = np.dstack([frame.image // 2, frame.image, frame.image])
for stamp, image in enumerate([frame.image, frame.image, color, 0 * frame.image, color]):
    found = localizer.localize(replace(frame, image=image, stamp_ns=stamp, camera_twist=np.ones(6)))
    assert sum(each.score > 0.9 for each in found) == image.any()
print(*(name for name, _ in kernels() - ready), end="")
"""


def python(*words, **environment):
    command, environment = [sys.executable, "-c", *map(str, words)], os.environ | environment
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_no_frame_waits_for_a_kernel(elbow_file):
    assert python(NO_LATE_KERNELS, elbow_file) == ""


def sources_with(pattern):
    sources = Path(statrec_ros.__file__).parent.rglob("*.py")
    return {file for file in sources if re.search(pattern, file.read_text(), re.MULTILINE)}


def test_an_edit_to_any_kernel_renews_the_cache():
    names = "|".join(decorator.__name__ for decorator in (kernel, noalloc_kernel, inline_kernel))
    with_kernels = sources_with(rf"^\s*@({names}|_primitive)$")
    assert len(with_kernels) > 10
    assert with_kernels <= set(kernel_files())


def test_numba_is_imported_only_beside_the_decorators():
    folders = {file.parent for file in sources_with(r"^\s*(from|import) (numba|llvmlite)\b")}
    assert folders == {Path(kernel.__code__.co_filename).parent}


def use_kernel(cache, prelude=""):
    """Run a kernel in a new process, and say whether it came from the cache."""
    result, hits = python(prelude + PADDED, NUMBA_CACHE_DIR=str(cache)).split()
    assert result == "32"
    return hits == "1"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_second_process_loads_what_the_first_compiled(tmp_path):
    runs = [python(PADDED, XDG_CACHE_HOME=str(tmp_path), NUMBA_CACHE_DIR="") for _ in range(2)]
    assert runs == ["32 0\n", "32 1\n"] and files_in(tmp_path / "statrec")


def zero_machine_code(content):
    start = content.index(b"\x7fELF") + 64
    return content[:start] + bytes(64) + content[start + 64 :]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda old: old[: len(old) // 2], lambda old: old[::-1], zero_machine_code],
    ids=["empty", "truncated", "garbage", "machine code"],
)
def test_a_damaged_cache_is_written_anew(tmp_path, damage):
    use_kernel(tmp_path)
    for file in files_in(tmp_path):
        file.write_bytes(damage(file.read_bytes()))
    assert [use_kernel(tmp_path) for _ in range(2)] == [False, True]


def test_kernels_run_without_a_place_for_their_cache(tmp_path):
    (blocked := tmp_path / "a file").touch()
    assert not use_kernel(blocked) and list(tmp_path.iterdir()) == [blocked]


def test_kernels_run_with_no_room_for_their_cache(tmp_path):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    assert not use_kernel(tmp_path, "import sys; sys.dont_write_bytecode = True; " + no_room)
    assert not files_in(tmp_path)


@pytest.mark.parametrize("chosen", ["", "chosen"])
def test_the_users_own_numba_cache_stays_where_it_is(tmp_path, chosen):
    folder = chosen and str(tmp_path / chosen)
    code = f"{PADDED}; import numba; print(numba.config.CACHE_DIR)"
    said = python(code, NUMBA_CACHE_DIR=folder, XDG_CACHE_HOME=str(tmp_path / "usual"))
    assert said.splitlines()[1] == folder
    assert [path.name for path in tmp_path.iterdir()] == [chosen or "usual"]
