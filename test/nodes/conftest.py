import pytest

from statrec_ros.nodes.rig import open_rig


@pytest.fixture
def rig(tmp_path):
    """Every test also shows that its nodes end cleanly on SIGINT."""
    with open_rig(tmp_path / "logs") as rig:
        yield rig
    for name, process in rig.processes.items():
        log = rig.log_of(name).read_text()
        print(log)
        assert process.returncode == 0 and "Traceback" not in log
