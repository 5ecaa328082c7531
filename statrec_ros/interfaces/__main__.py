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
        print(result.stdout, result.stderr, flush=True)
        sys.exit("CMake has failed. It needs make, a C++ compiler and Python's headers.")


def is_complete(package: str) -> bool:
    """Whether the package can be imported, and has all of the messages that are defined here."""
    spec = find_spec(package)
    if not (spec and spec.origin):
        return False
    exports = Path(spec.origin).with_name("msg").joinpath("__init__.py").read_text().split()
    return all(definition.stem in exports for definition in (HERE / package).iterdir())


def obstacle(package: str) -> str:
    """What to do instead, if the package cannot be generated here."""
    rclpy = find_spec("rclpy")
    if not (rclpy and rclpy.origin):
        return "Source your ROS 2 install, or install statrec_ros with its extra 'ros'."
    if sys.prefix == sys.base_prefix or PREFIX not in Path(rclpy.origin).parents:
        debian_name = f"ros-{os.environ.get('ROS_DISTRO', 'jazzy')}-{package.replace('_', '-')}"
        return (
            f"Run 'sudo apt install {debian_name}'. "
            "It can be generated only for ROS wheels in a virtual environment."
        )
    if not os.access(PREFIX / "share", os.W_OK):
        return (
            f"{PREFIX} is read-only. As someone who may write there, run "
            f"'{sys.executable} -m statrec_ros.interfaces' once."
        )
    return ""


def main() -> None:
    """Generate only what is missing: a package that is present twice breaks type support."""
    for package in PACKAGES:
        if is_complete(package):
            continue
        if remedy := obstacle(package):
            sys.exit(f"ROS 2 lacks {package}. {remedy}")
        print(f"Generating {package}, which has no wheel.", flush=True)
        repair_exports()
        with TemporaryDirectory() as source:
            generate(package, Path(source))


if __name__ == "__main__":
    main()
