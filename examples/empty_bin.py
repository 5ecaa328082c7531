"""Empty simulated bins in closed loop, through the `localizer` node. It needs the extra `sim`.

python examples/empty_bin.py FOLDER [--bins 20] [--parts 12] [--no-depth]

The loop looks, takes the first free grasp of the first detection, and looks again. If nothing new
is pickable, it moves the camera to where the node suggests. Without depth, it looks from two sides
before each pick. FOLDER keeps the model and the node's log.
"""

import argparse
import json
import shutil
from collections import Counter
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from bin_simulator import Outcome, SimulatedBin, teaching_set
from std_msgs.msg import String

import statrec_ros as sr
from statrec_ros.demo.rig import open_rig
from statrec_ros.demo.scenario import COMPILING
from statrec_ros.geometry.poses import from_quaternion
from statrec_ros.simulation.cell import BASE_FRAME, START_NS, looking_at, tour, write_bag

HERE = Path(__file__).parent
OVERVIEW = looking_at(azimuth=1.57, elevation=1.45, distance=0.46)
SIDE_VIEWS = [looking_at(azimuth=2.1 * k, elevation=1.27, distance=0.48) for k in range(3)]
MAX_IN_VAIN = 6  # looks in a row that take no part out
CYCLE_NS = 3 * 10**9  # between two looks


class Cell:
    """The robot's side of the node: it sends the hand camera's frames, and hears the results."""

    def __init__(self, rig, models):
        rig.start("localizer", models_dir=models, target_frame=BASE_FRAME, region=HERE / "bin.yaml")
        rig.await_status("localizer", "model/anvil", "", COMPILING)
        self._rig, self._stamps = rig, count(START_NS, CYCLE_NS)
        self._results = rig.listen(String, "/localizer/result")
        self._failures = rig.node.create_publisher(String, "/localizer/pick_failed", 10)
        rig.next_status("localizer")  # by when it has learned of both

    def search(self, frame):
        """Return the node's result for a frame."""
        self._results.clear()
        with TemporaryDirectory() as folder:
            write_bag(Path(folder, "look"), tour([frame], next(self._stamps)))
            self._rig.play(Path(folder, "look"), rate=10.0)
        return json.loads(self._rig.wait("the result", lambda: self._results)[0].data)

    def report_failure(self, detection):
        """Send a part to the back of the pick order."""
        self._failures.publish(String(data=str(detection["instance"])))


def empty(bin, cell, with_depth):
    """Pick until the bin is empty, or no view helps. Return how often each thing happened."""
    events, in_vain, suggested = Counter(), 0, None
    views = cycle([OVERVIEW] if with_depth else SIDE_VIEWS)
    while in_vain < MAX_IN_VAIN:
        if suggested is None and not with_depth:  # what one side hides, another shows
            cell.search(bin.look(next(views), with_depth))
        result = cell.search(bin.look(next(views) if suggested is None else suggested, with_depth))
        in_vain, is_second_look, suggested = in_vain + 1, suggested is not None, None
        if result["status"] == "pickable" and (is_second_look or "next_view" not in result):
            best = result["detections"][0]
            outcome = bin.pick(pose_of(best["grasps"][0]))
            events[outcome.value] += 1
            if outcome is Outcome.TAKEN:
                in_vain = 0
            else:
                cell.report_failure(best)
        elif "next_view" in result:
            events["second look"] += 1
            suggested = pose_of(result["next_view"])
        elif not is_second_look:
            break
    return events + Counter(left=len(bin.poses))


def pose_of(entry):
    """Return a pose of the JSON line as a matrix."""
    return from_quaternion(entry["position"], entry["orientation"])


def main(folder, bins=20, parts=12, with_depth=True):
    """Teach the anvil unless the folder has its model, empty the bins, and return the totals."""
    (models := folder / "models").mkdir(parents=True, exist_ok=True)
    if not (file := models / "anvil.statrec").exists():
        sr.save_model(sr.train(teaching_set()), file)
    shutil.copy(HERE / "anvil.grasps.yaml", models)
    region, totals = sr.read_region(HERE / "bin.yaml"), Counter()
    with open_rig(folder / "logs") as rig:
        cell = Cell(rig, models)
        for seed in range(bins):
            events = empty(SimulatedBin(region, parts, seed), cell, with_depth)
            print(f"Bin {seed + 1}:", dict(events), flush=True)
            totals += events
    print(f"Took {totals['taken']} of {bins * parts} parts, with {totals['collision']} collisions.")
    return totals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bins", type=int, default=20)
    parser.add_argument("--parts", type=int, default=12, help="in each bin")
    parser.add_argument("--no-depth", action="store_true", help="use the images alone")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.bins, arguments.parts, not arguments.no_depth)
