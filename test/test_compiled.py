import os
import subprocess
import sys

NO_LATE_KERNELS = """
import gc, sys
from dataclasses import replace
from pathlib import Path
import numpy as np
from numba.core.dispatcher import Dispatcher
from statrec_ros.io.models import load_model
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.simulation.cell import take_frame
from statrec_ros.simulation.solids import CROSS, ELBOW, RAMP

def kernels():
    found = (each for each in gc.get_objects() if isinstance(each, Dispatcher))
    return {(each.__qualname__, signature) for each in found for signature in each.signatures}

localizer = Localizer([load_model(Path(sys.argv[1])).model])
ready, places = kernels(), {ELBOW: (0.5, 0), CROSS: (0.5, 0.085), RAMP: (0.42, -0.08)}
frame = take_frame([(solid, solid.resting(*place)) for solid, place in places.items()])
colour = np.dstack([frame.image // 2, frame.image, frame.image])
for stamp, image in enumerate([frame.image, frame.image, colour, 0 * frame.image, colour]):
    found = localizer.localize(replace(frame, image=image, stamp_ns=stamp, camera_twist=np.ones(6)))
    assert len(found) == image.any()
print(*(name for name, _ in kernels() - ready), end="")
"""


def python(*words, **environment):
    command, environment = [sys.executable, "-c", *map(str, words)], os.environ | environment
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_no_frame_waits_for_a_kernel(elbow_file):
    assert python(NO_LATE_KERNELS, elbow_file) == ""


def test_a_second_process_loads_what_the_first_compiled(tmp_path):
    code = "from statrec_ros.quick import padded as f; print(f(17), len(f.stats.cache_hits))"
    runs = [python(code, XDG_CACHE_HOME=str(tmp_path)).split() for _ in range(2)]
    assert runs == [["32", "0"], ["32", "1"]]


def test_kernels_run_without_a_place_for_their_cache(tmp_path):
    (blocked := tmp_path / "a file").touch()
    code = "from statrec_ros.quick import padded; print(padded(17))"
    assert python(code, XDG_CACHE_HOME=str(blocked), TMPDIR=str(tmp_path)) == "32\n"
    assert list(tmp_path.iterdir()) == [blocked]
