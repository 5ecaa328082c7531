"""Print the figures of both papers' experiments beside the papers' and the targets."""

import argparse
import sys
from pathlib import Path

from benchmarks.papers import filtering, flat, flat_speed, objects, people, polyhedra, posed, ranges
from benchmarks.papers.table import HEADER
from statrec_ros.errors import InputError

EXPERIMENTS = {
    experiment.__name__: experiment
    for experiment in (
        objects.pig,
        objects.others,
        objects.variants,
        objects.car,
        objects.classes,
        objects.absent,
        people.heads,
        people.girl,
        filtering.filtering,
        posed.gantry,
        polyhedra.polyhedron,
        polyhedra.machined_corners,
        polyhedra.per_axis,
        polyhedra.two_polyhedra,
        flat.flat_classes,
        flat.flat_occluded,
        flat.flat_clips,
        flat.flat_patches,
        flat_speed.flat_speed,
        ranges.ranges,
    )
}


def main() -> int:
    """Run the chosen experiments; the table also goes to `table.md` in the output folder."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the benchmark's data folder")
    parser.add_argument(
        "--out", type=Path, default=Path("build/papers"), help="for the table and pictures"
    )
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--seed", type=int, default=0, help="of the composed test images")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    lines = [HEADER]
    print(HEADER)
    try:
        for name in arguments.only:
            for row in EXPERIMENTS[name](arguments.data, arguments.out, arguments.seed):
                lines.append(str(row))
                print(row, flush=True)
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    (arguments.out / "table.md").write_text("\n".join(lines) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
