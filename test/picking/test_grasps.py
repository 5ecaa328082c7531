"""Which grasps are free, and the files that describe grasps and regions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.errors import InputError
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import from_rpy, inverse, rigid, transform
from statrec_ros.geometry.region import Region
from statrec_ros.io.picking_files import read_grasps, read_region
from statrec_ros.localization.detection import Reason
from statrec_ros.picking.collision import APPROACH, Gripper
from statrec_ros.picking.grasps import Grasp
from statrec_ros.simulation.cell import CAMERA, looking_at
from statrec_ros.simulation.solids import prism, rectangle, render_depth, solid_of

GRASPS = """\
top:
  position: [0, 0, 0.01]
  approach: [0, 0, -1]
  cup: {diameter: 0.02}
  body: {diameter: 0.08, setback: 0.03}
across:
  position: [0, 0, -0.005]
  approach: [0, 0, -2]
  closing: [0, 1, 0]
  jaws:
    opening: 0.05
    width: 0.012
    thickness: 5e-3
"""
REGION = """\
frame: /bin
center: [0.1, 0, 0.04]
size: [0.2, 0.16, 0.08]
rpy: [0, 0, 1.5708]
walls: yes
"""
PART, ABOVE = Part("brick", (0.06, 0.04, 0.02)), looking_at((0.5, 0, 0.02), np.pi, np.pi / 2)
BIN = Region(from_rpy((0.5, 0, 0.04), 0, 0, 0), (0.2, 0.16, 0.08), walls=True)
CUP = Gripper(0.005, 0.005, True)


def at(x=0.0, y=0.0, z=0.01, roll=0.0):
    return from_rpy((0.5 + x, y, z), roll, 0, 0)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "file.yaml"
    return lambda text: path.write_bytes(text.encode() if isinstance(text, str) else text) and path


@pytest.fixture(scope="module")
def grasps(written):
    return read_grasps(written(GRASPS), PART)


def first_of(result):
    return min(result.detections, key=lambda found: found.instance)


def names(result):
    return [grasp.name for grasp in first_of(result).grasps]


def test_grasps_are_in_the_reported_frame_with_z_along_the_approach(picked, brick, grasps):
    model = brick(origin=(0.01, 0, 0, 0, 0, np.pi / 2))
    top, across = first_of(picked([at()], model=model, grasps=grasps)).grasps
    assert top.position == pytest.approx([0.51, 0, 0.02])
    assert across.pose[:3, 1:] == pytest.approx(
        np.array([[-1, 0, 0.51], [0, 0, 0], [0, -1, 0.005]])
    )
    assert across.gripper == pytest.approx((0.006, 0.03, False, 0, 0))


@pytest.mark.parametrize(
    ("others", "free"),
    [
        ([], ["top", "across"]),
        ([at(x=0.061)], ["top", "across"]),
        ([at(y=0.055)], ["top", "across"]),
        ([at(y=0.051)], ["top"]),
        ([at(x=0.061, z=0.05)], ["across"]),
    ],
    ids=["alone", "end to end", "clear", "within the clearance", "beside the body"],
)
def test_other_parts_block_the_grasps_that_they_are_in_the_way_of(picked, grasps, others, free):
    assert names(picked([at(), *others], ABOVE, grasps=grasps)) == free


def test_a_part_without_a_free_grasp_is_not_pickable(picked, grasps):
    result = picked([at(y=0.055)], ABOVE, grasps=grasps, region=BIN)
    assert first_of(result).reason is Reason.NO_GRASP and result.status == "none_pickable"
    assert names(picked([at(y=0.045)], ABOVE, grasps=grasps, region=BIN)) == ["across"]
    assert first_of(picked([at()])).grasps is None


def test_depth_shows_what_is_no_part_and_the_part_is_not_in_its_own_way(picked, grasps):
    own, post = (solid_of("a", prism(rectangle(0, 0, *s), 0, 20), 1) for s in ((60, 40), (10, 10)))
    scene = [(own, own.resting(0.5, 0)), (post, post.resting(0.5, 0.031))]
    noise = np.random.default_rng(0).normal(0, 0.001, (CAMERA.height, CAMERA.width))
    alone, beside = (render_depth(CAMERA, ABOVE, scene[:count]) + noise for count in (1, 2))
    assert names(picked([at()], ABOVE, grasps=grasps, depth=alone)) == ["top", "across"]
    assert names(picked([at()], ABOVE, grasps=grasps, depth=beside)) == ["top"]


def test_symmetry_multiplies_grasps_and_the_table_takes_those_from_below(picked, brick, grasps):
    model = brick(symmetry=2, flip=(1.0, 0.0, 0.0))
    corner = Grasp("corner", from_rpy((0.02, 0.01, 0.01), np.pi, 0, 0), CUP)
    found = first_of(picked([at(roll=np.pi)], model=model, grasps=[corner, grasps[0]]))
    assert [grasp.name for grasp in found.grasps] == ["corner", "corner", "top"]
    places = sorted(grasp.position.round(6).tolist() for grasp in found.grasps)
    assert places == [[0.48, -0.01, 0.02], [0.5, 0, 0.02], [0.52, 0.01, 0.02]]


@given(st.floats(0, 7))
@settings(max_examples=8)
def test_a_round_part_is_taken_from_straight_above_whatever_its_spin(picked, brick, roll):
    shaft = brick((0.06, 0.02, 0.02), symmetry=CONTINUOUS, axis=(1.0, 0.0, 0.0))
    side = Grasp("side", from_rpy((0, 0, 0.01), np.pi, 0, 0), CUP)
    found = first_of(picked([at(roll=roll)], model=shaft, grasps=[side]))
    heights = [-grasp.pose[2, 2] for grasp in found.grasps]
    assert heights[0] == pytest.approx(1) and np.diff(heights).max() < 1e-6 and len(heights) > 4


@given(st.integers(0, 10_000))
def test_a_grasp_is_free_unless_samples_of_the_gripper_are_in_something(picked, seed):
    rng, gripper = np.random.default_rng(seed), Gripper(0.006, 0.02, False, 0.025, 0.04)
    own = at(*rng.uniform(-0.04, 0.04, 2), z=0.03)
    other = from_rpy(
        own[:3, 3] + (*rng.choice([-0.04, 0.04], 1), 0.05, 0), 0.3, *rng.normal(size=2)
    )
    pose = rigid(from_rpy((0, 0, 0), np.pi + rng.normal(0, 0.6), *rng.normal(0, 0.6, 2))[:3, :3])
    samples = rng.uniform((-0.03, -0.03, -0.044 - APPROACH), (0.03, 0.03, 0.004), (30_000, 3))
    x, y, z = np.abs(samples[:, 0]), np.abs(samples[:, 1]), samples[:, 2]
    tip = np.max([x - 0.006, y - 0.02, z], axis=0)
    outside = np.maximum(np.minimum(tip, np.maximum(np.hypot(x, y) - 0.025, z + 0.04)), -z - 0.19)
    points = transform(own @ pose, samples)
    in_other = PART.outside_by(transform(inverse(other), points)) < 0
    in_bin = (np.abs(points[:, :2] - (0.5, 0)) > (0.1, 0.08)).any(axis=1) & (points[:, 2] < 0.08)
    nearest = outside[in_other | in_bin | (points[:, 2] < 0)].min(initial=1)
    options = {"grasps": [Grasp("", pose, gripper)], "region": BIN, "grasp_clearance": 0}
    found = first_of(picked([own, other], ABOVE, min_visible=0, **options))
    if abs(nearest) > 0.003 and found.reason is not Reason.COVERED:
        assert found.pickable == (nearest > 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_region_is_read_as_windows_saves_it_too(written, encoding):
    region = read_region(written(REGION.replace("\n", "\r\n").encode(encoding)))
    assert (region.frame, region.walls) == ("bin", True)
    assert region.corners.max(axis=0) == pytest.approx([0.18, 0.1, 0.08], abs=1e-5)


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (REGION, "0.2, 0.16, 0.08", "200, 160, 80", "line 3: 'size' .* in meters"),
        (REGION, "0.1, 0,", "0,1, 0,", "line 2: 'center' is not three numbers"),
        (REGION, "1.5708", "90", "line 4: 'rpy' .* radians"),
        (REGION, "center", "centre", "line 2: 'centre' is not known here. Use center"),
        (REGION, "yes", "0.005", "line 5: 'walls' .* true or false"),
        (REGION, "0.08]", "0.08", "line 3 to 4: .* close brackets"),
        (REGION, REGION, "# none", "line 1: the file has no named entries"),
        (GRASPS, "0, 0, 0.01", "0, 0, 10", "line 2: 'position' lies 9.990 m outside"),
        (GRASPS, "0, 0, -1", "0, 0, 0", "line 3: 'approach' has no direction"),
        (GRASPS, "0.02}", "20 mm}", "line 4: 'diameter' has '20 mm'"),
        (GRASPS, "0.02}", "nan}", "line 4: 'diameter' has 'nan'"),
        (GRASPS, "  cup: {diameter: 0.02}\n", "", "line 1: 'top' needs one gripper"),
        (GRASPS, "across", "top", "line 6: 'top' is given twice"),
        (GRASPS, "0, 1, 0", "0, 1, 1", "line 9: 'closing' .* perpendicular"),
        (GRASPS, "  closing: [0, 1, 0]\n", "", "line 6: 'across' has no 'closing'"),
        (GRASPS, "    width: 0.012\n", "", "line 10: 'jaws' has no 'width'"),
        (GRASPS, "0.05\n", "50\n", "line 11: 'opening' is 50. Give it in meters"),
    ],
    ids=lambda value: value[:7] if value.startswith("line") else "",
)
def test_a_mistake_is_named_with_its_line_and_remedy(written, text, old, new, message):
    path = written(text.replace(old, new))
    with pytest.raises(InputError, match=f"file.yaml, {message}"):
        read_region(path) if text is REGION else read_grasps(path, PART)
