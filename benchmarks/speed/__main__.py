"""Print the speed tables. All but the rows named after a data set use rendered parts."""

import compileall
from dataclasses import replace
from pathlib import Path

import numpy as np

import statrec_ros
from benchmarks.data import Data, Run
from benchmarks.running import parser_of, refusing_bad_data
from benchmarks.speed import commands, kernels, library, node
from benchmarks.speed.cell import Cell
from benchmarks.tables import figure, header, row
from statrec_ros.tasks import limit_library_threads

ONE_CLASS = (Run("machined/plain", ("l_piece",)), Run("machined/cluttered", ("bracket",)))
SEARCHED, RATE = 20_000, 8.0  # frames, and times the camera's 30 Hz


def sizes(cell: Cell, _: Data) -> None:
    """Of the image."""
    library.by_size(cell)


def instances(cell: Cell, _: Data) -> None:
    """How the time grows with them."""
    library.by_instances(cell)


def threads(cell: Cell, data: Data) -> None:
    """Two against one, and the node against the library. Frames come ten a second to both."""
    header(
        *("Scene", "Where", "1 thread, ms", "2 threads, ms", "Speed-up", "Of the per-axis tasks"),
        *("Latency, 2 threads, ms", "With /tf at 500 Hz", "Same poses"),
    )
    scenes = [
        (str(r), data.models(r), list(data.frames(r)))
        for r in (Run(run.scene) for run in ONE_CLASS)
    ]
    scenes.append(
        ("Rendered, 1920x1080", (large := replace(cell, height=1080)).models(1), large.scenes())
    )
    for name, models, frames in scenes:
        row(
            name,
            "Library",
            *_speed_up(*library.on_threads(models, frames, node.PERIOD_NS / 1e9)),
            None,
            None,
            None,
        )
        one, two, busy = (
            node.served(models, frames, cell.out / "node", *setting)
            for setting in ((1,), (2,), (2, 500))
        )
        latencies = (figure(np.median(each.latencies)) for each in (two, busy))
        row(
            "",
            "Node",
            *_speed_up(one.times, two.times),
            *latencies,
            one.detections == two.detections,
        )


def _speed_up(one: np.ndarray, two: np.ndarray) -> list[str]:
    ratios = np.median(one / two, axis=0)
    return [figure(value) for value in (np.median(one[:, 0]), np.median(two[:, 0]), *ratios)]


def teaching(cell: Cell, _: Data) -> None:
    """Through the command line."""
    commands.teaching(cell)


def start(cell: Cell, _: Data) -> None:
    """From a new process to the first pose, with the kernels compiled before, and without."""
    compileall.compile_dir(Path(statrec_ros.__file__).parent, quiet=1)  # as pip and colcon do
    header("Start", "Seconds", "Against `import numba, cv2, rclpy`")
    times = {
        "`statrec localize`, to its end": commands.first_pose(cell),
        "The node": node.first_pose(cell.models(1), cell.sweep(), cell.out / "node"),
    }
    times["`statrec localize`, compiling them"] = commands.first_pose(cell, compiled=False)
    bare = commands.bare_import()
    for name, seconds in times.items():
        row(name, figure(seconds), f"{seconds / bare:.1f}")


def memory(cell: Cell, _: Data) -> None:
    """Of the node with five classes."""
    sizes, idle = node.endurance(cell.models(5), cell.sweep(), cell.out / "node", SEARCHED, RATE)
    header(
        "Node, five classes",
        *(f"MB after {n * SEARCHED // 10:,} frames" for n in (1, 5, 10)),
        "Idle, % of a core",
    )
    row("Rendered", *(round(sizes[n - 1]) for n in (1, 5, 10)), figure(100 * idle))


def limits(cell: Cell, _: Data) -> None:
    """Of the hot kernels."""
    kernels.limits(cell)


@refusing_bad_data()
def main() -> None:
    """Print the chosen tables. Models in the output folder are reused."""
    tables = {f.__name__: f for f in (sizes, instances, threads, teaching, start, memory, limits)}
    parser = parser_of("speed", __doc__)
    parser.add_argument("--tables", nargs="+", choices=list(tables), default=list(tables))
    arguments = parser.parse_args()
    limit_library_threads()
    cell, data = Cell(arguments.out.resolve()), Data(arguments.data, arguments.out)
    for name in arguments.tables:
        tables[name](cell, data)


if __name__ == "__main__":
    main()
