import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from statrec_ros.io.models import load_model, save_model

HERE = Path(__file__).parent
ISOLATED = HERE.parents[1] / ".ci/isolated"


def test_namespaced_localizers_on_two_hosts_outlive_each_other(tmp_path, elbow_file):
    if subprocess.run([ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces need root and iproute2")
    models, model = shutil.copytree(elbow_file.parent, tmp_path / "m"), load_model(elbow_file)
    save_model(replace(model, part=replace(model.part, name="twin")), models / "twin.statrec")
    command = [ISOLATED, sys.executable, HERE / "two_hosts.py", ISOLATED, models, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
