"""Print the figures of both papers' experiments beside the papers' and the targets."""

from benchmarks.papers import filtering, flat, flat_speed, objects, people, polyhedra, posed, ranges
from benchmarks.papers.table import HEADER
from benchmarks.running import parser_of, refusing_bad_data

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


@refusing_bad_data()
def main() -> None:
    """Run the chosen experiments; the table also goes to `table.md` in the output folder."""
    parser = parser_of("papers", __doc__, out="build/papers")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--seed", type=int, default=0, help="of the composed test images")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    lines = [HEADER]
    print(HEADER)
    for name in arguments.only:
        for row in EXPERIMENTS[name](arguments.data, arguments.out, arguments.seed):
            lines.append(str(row))
            print(row, flush=True)
    (arguments.out / "table.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
