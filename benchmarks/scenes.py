"""Print accuracy and time for each scene, beside OpenCV's LINE-2D and SIFT + PnP."""

import sys
from collections import Counter

from benchmarks.data import Data, Figures, Run
from benchmarks.running import parser_of, refusing_bad_data
from benchmarks.tables import figure, header, row
from statrec_ros.localization.localizer import Localizer
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import limit_library_threads

CAT = ("cat",)
ACCURACY = (
    Run("machined/plain"),
    Run("machined/plain", ("bracket",)),
    Run("machined/cluttered"),
    Run("machined/absent"),
    Run("gantry/plain"),
    Run("gantry/pasted"),
    Run("linemod/cat_same_room", CAT),
    Run("linemod/cat_same_room", CAT, views=50),
    Run("linemod/cat_same_room", CAT, gray=True),
    Run("linemod/cat_pasted", CAT),
    Run("linemod/cat_pasted", CAT, gray=True),
    Run("linemod/occluded"),
    Run("linemod/absent"),
    Run("linemod/cat_depth", CAT, depth=True),
    Run("linemod/cat_depth", CAT, depth=True, alone=True),
    *(Run("tabletop/same_table", (name,)) for name in ("mustard", "steel_block", "bolt", "rubik")),
)
AGAINST_PEERS = (
    Run("machined/plain", ("l_piece",)),
    Run("machined/cluttered", ("bracket",)),
    Run("gantry/plain", ("dino",)),
    Run("gantry/pasted", ("dino",)),
    Run("linemod/cat_same_room", CAT),
    Run("linemod/cat_pasted", CAT),
    Run("linemod/occluded", CAT),
    *(Run("tabletop/same_table", (name,)) for name in ("mustard", "steel_block")),
)
BY_CLASS = "linemod/occluded"  # its cat comes from another room, the others from this one
COLUMNS = (
    *("found", "add", "proj5", "wrong", "false_frames", "pickable", "unsafe", "mm", "degrees"),
    *("covered", "chi2_position", "chi2_rotation"),
)


def accuracy(data: Data, runs: list[Run]) -> None:
    """The scorer's figures, and the share of the answers that the per-axis search gave."""
    header("Scene", *COLUMNS, "per-axis %")
    for run in runs:
        figures, share = _measure(data, run)
        row(run, *(figures["all"][column] for column in COLUMNS), share)
        for name in data.objects(run) if run.scene == BY_CLASS else ():
            row(f"… {name}", *(figures[name][column] for column in COLUMNS), None)


def against_peers(data: Data, runs: list[Run], python: str) -> None:
    """One class and one thread each."""
    header(
        *("Scene", "add", "ms", "LINE-2D add", "ms", "SIFT add", "ms"),
        *("Times as fast as the faster", "Slowest frame, in median ones"),
        *("Training, s", "LINE-2D's, s"),
    )
    for run in runs:
        peers = [data.peer(python, name, run) for name in ("line2d", "sift")]
        own = _measure(data, run)[0]["all"]
        times = (each[key] for each in (own, *peers) for key in ("add", "ms"))
        ratios = min(peer["ms"] for peer in peers) / own["ms"], own["worst_ms"] / own["ms"]
        row(run, *times, *map(figure, (*ratios, data.training_seconds(run))), peers[0]["teaching"])


def _measure(data: Data, run: Run) -> tuple[dict[str, Figures], int | None]:
    settings = LocalizerSettings(tracking=False, depth="only" if run.alone else "refine")
    results = data.search(run, Localizer(data.models(run), settings))
    searches = Counter(found.proposer for result in results for found in result.detections)
    share = round(100 * searches["axes"] / searches.total()) if searches else None
    return data.score(run, results), share


@refusing_bad_data()
def main() -> None:
    """Run the chosen tables on the chosen scenes."""
    tables = ["accuracy", "peers"]
    parser = parser_of("scenes", __doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="one with opencv-contrib")
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--only", default="", help="scenes whose name holds this text")
    arguments = parser.parse_args()
    limit_library_threads()
    data = Data(arguments.data, arguments.out)
    if "accuracy" in arguments.tables:
        accuracy(data, [run for run in ACCURACY if arguments.only in run.scene])
    if "peers" in arguments.tables:
        runs = [run for run in AGAINST_PEERS if arguments.only in run.scene]
        against_peers(data, runs, arguments.peer_python)


if __name__ == "__main__":
    main()
