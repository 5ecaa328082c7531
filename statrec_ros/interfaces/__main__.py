"""Builds tf2_msgs and vision_msgs into a virtual environment that has ROS 2 as wheels."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

HERE, PREFIX = Path(__file__).parent, Path(sys.prefix)
PACKAGES = ("tf2_msgs", "vision_msgs")


def repair_exports() -> None:
    """The wheels' CMake exports name include folders of the machine that built them."""
    folders = {
        r'/opt/python/[^";]*/numpy/_?core/include': np.get_include(),
        r'/opt/python/[^";]*/include/python3\.\d+': sysconfig.get_path("include"),
    }
    for export in PREFIX.glob("share/*/cmake/*.cmake"):
        text = original = export.read_text(encoding="utf-8")
        for theirs, ours in folders.items():
            text = re.sub(theirs, ours, text)
        if text != original:
            export.write_text(text, encoding="utf-8")


def generate(package: str, source: Path) -> None:
    """Write an interface package into the empty folder `source`, build it and install it."""
    shutil.copytree(HERE / package, source / "msg")
    for template in HERE.glob("*.in"):
        (source / template.stem).write_text(template.read_text().replace("@PACKAGE@", package))
    build = str(source / "build")
    configure = ["-Wno-dev", "-S", str(source), "-B", build, "-DBUILD_TESTING=OFF"]
    configure += [f"-DCMAKE_{name}={PREFIX}" for name in ("PREFIX_PATH", "INSTALL_PREFIX")]
    cmake(*configure, f"-DPython3_EXECUTABLE={sys.executable}")
    cmake("--build", build, "--parallel", str(os.cpu_count() or 1))
    cmake("--install", build)


def cmake(*arguments: str) -> None:
    """Run CMake in the environment, and show its output only if it fails."""
    path = f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "AMENT_PREFIX_PATH": str(PREFIX)}
    result = subprocess.run(["cmake", *arguments], env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{result.stdout}{result.stderr}\nCMake failed. It needs make and a C++ compiler.")


def is_complete(package: str) -> bool:
    """Whether the package can be imported, and has all of the messages that are defined here."""
    spec = find_spec(package)
    if not (spec and spec.origin):
        return False
    exports = Path(spec.origin).with_name("msg").joinpath("__init__.py").read_text().split()
    return all(definition.stem in exports for definition in (HERE / package).iterdir())


def main() -> None:
    """Generate only what is missing: a package that is present twice breaks type support."""
    for package in PACKAGES:
        if is_complete(package):
            continue
        if sys.prefix == sys.base_prefix:
            sys.exit(f"{package} is missing. Outside a virtual environment, install it by rosdep.")
        print(f"Generating {package}", flush=True)
        repair_exports()
        with TemporaryDirectory() as source:
            generate(package, Path(source))


if __name__ == "__main__":
    main()
