"""Models, hand-eye corrections and evaluations as lines of text."""

import json
import math
from collections.abc import Iterator

import numpy as np

from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import angle_between, distance_between, to_xyz_rpy
from statrec_ros.geometry.transform_link import DECIMALS, Mount
from statrec_ros.io.files import OutputKind, has_json_keys, head_of
from statrec_ros.io.models import ModelFile
from statrec_ros.model import Model
from statrec_ros.model.hand_eye import HandEye
from statrec_ros.model.verdict import Trial
from statrec_ros.report.findings import (
    axis_name,
    describe_counts,
    describe_errors,
    describe_miss,
    findings,
    fixed,
    headline,
    numbers,
)
from statrec_ros.training.evaluation import Errors, Evaluation, errors_at, errors_of, severity

FOUND_DECIMALS = 4  # of meters and radians; a box is found to a tenth of a millimeter at best

ROLLED = "views with the camera rolled about its optical axis, by up to a quarter turn"
MAX_AXIAL_SHIFT = 0.005  # m; what a focal length that is off by 1 to 2% feigns
UNDETERMINED = {
    "aim_x": ("the camera's aim to the left or right", ROLLED),
    "aim_y": ("the camera's aim up or down", ROLLED),
    "distance": (
        "the camera's position along its optical axis, which trades against the part's size",
        "views from other distances, so that the farthest is 1.5 times the nearest",
    ),
    "orbit_x": ("a tilt of the camera up or down against a shift that undoes it", ROLLED),
    "orbit_y": ("a tilt of the camera to the left or right against a shift that undoes it", ROLLED),
    "roll": ("the camera's roll about its optical axis", "views from all around, high and low"),
}
"""For each of a hand-eye's axes: what it is, and which views would determine it."""

WORST_VIEWS = 5  # that are printed; the JSON has all
LEAST_COVERED = 0.8  # of the errors in their 95% region; chance hardly gives less
TIMID = 0.6  # median chi squared at which standard deviations are twice the errors'
SPREAD = (
    "There is no true pose of the model's frame here, so each view is compared with the pose that "
    "most views agree on. An error that all views share does not show."
)
SCORES = OutputKind(
    "the figures of an evaluation",
    lambda path: has_json_keys(head_of(path), "label", "truth", "instances", "mistaken", "views"),
)


def learned(model: Model) -> str:
    """What training has made, and which views it could not use."""
    text = f"Learned '{model.name}' from {model.view_count} views."
    if not model.is_posed:
        if model.part.symmetry != 1:
            text += f" Its edges show that its symmetry is {_symmetry(model.part)}."
        return text
    if model.set_aside:
        text += (
            f" Set aside {', '.join(model.set_aside)}, which miss the box or contradict the others:"
            " their poses are wrong, or the part had moved."
        )
    if model.ranges:
        text += " It can also be found in depth alone."
    if model.symmetry_found:
        text += f" The views show that its symmetry is {_symmetry(model.part)}."
    return text


def _mixture_of(model: Model) -> list[str]:
    if not model.octaves:
        return []
    kind, states = "crisp" if model.crisp else "shaded", model.octaves[0]
    lines = [f"A {kind} part, with {len(states.means)} edge states"]
    if model.is_metric:
        lines += [describe_box(model.part), "Metric poses, given the table's plane"]
    return lines


def describe_file(file: ModelFile) -> list[str]:
    """What kind of model it is, and what it was taught from."""
    model, title = file.model, f"Model {file.path}, hash {file.digest}"
    if not model.is_posed:
        kind = (
            "turntable"
            if model.has_turntable_angle
            else "upright, from boxes"
            if model.has_individuals
            else "flat"
        )
        least, most = model.appearance.scale_range
        searched = f"Poses in the image ({kind}), at scales from {least:.2f} to {most:.2f}"
        return [title, learned(model), searched, *_mixture_of(model)]
    near, far = model.distances
    taught = f"Metric poses, taught from {near:.3f} to {far:.3f} m away"
    taught = "Metric poses, taught from a CAD file" if model.mesh else taught
    origin = model.part.origin
    moved = [f"Reported frame at {numbers(origin)} (x y z roll pitch yaw)"] if any(origin) else []
    return [title, learned(model), describe_box(model.part), *moved, taught]


def describe_object_frame(model: Model) -> list[str]:
    """What was found in place of being given, as the flags that would give it."""
    placement, part = model.found_placement, model.part
    if placement is None:
        return []
    size, center, place, table = (
        fixed(values, FOUND_DECIMALS)
        for values in (part.size, part.center, placement.place, model.support_plane.height)
    )
    lines = [f"Found the box: --size {size} --center {center}"] if placement.found_box else []
    if placement.found_frame:
        lines.append(f"Found the part in '{placement.frame}': --object-pose {place}")
    return [*lines, f"The table is at z = {table} in the object frame."]


def describe_verdict(model: Model) -> list[str]:
    """The lines that training ends with."""
    lines = [f"  {finding.topic}: {finding.text}" for finding in findings(model)]
    return [f"Verdict: {headline(model.verdict)}", *lines]


def describe_box(part: Part) -> str:
    """Its size, its center and the symmetry."""
    return f"Box {numbers(part.size)} m about {numbers(part.center)}; symmetry {_symmetry(part)}"


def _symmetry(part: Part) -> str:
    order = "continuous" if part.symmetry == CONTINUOUS else str(part.symmetry)
    axis = f" about {axis_name(part.axis)}" if part.symmetry != 1 else ""
    return f"{order}{axis}" + (f", with a flip about {axis_name(part.flip)}" if part.flip else "")


def describe_hand_eye(hand_eye: HandEye | None) -> list[str]:
    """The size of the correction, what to paste and do, and what the views leave open."""
    if hand_eye and hand_eye.unexplained:
        return [
            "Hand-eye transform: the views' poses are off, but no correction of it makes them "
            "agree. Check it, the camera's calibration, time_offset and the arm's kinematics."
        ]
    if hand_eye is None or not (hand_eye.mount or hand_eye.significant):
        return []
    lines = _correction(hand_eye) if hand_eye.significant else [_no_correction(hand_eye)]
    if hand_eye.earlier_wrong:
        lines.append("Earlier views had another hand-eye transform, and were corrected for that.")
    for axis in hand_eye.undetermined:
        what, views = UNDETERMINED[axis]
        lines.append(f"Not determined, and left as given: {what}. To determine it, add {views}.")
    return lines


def _no_correction(hand_eye: HandEye) -> str:
    return f"Hand-eye transform: the views show no error in it. {_doubts(hand_eye)}"


def _correction(hand_eye: HandEye) -> list[str]:
    correction, mount, given = hand_eye.correction, hand_eye.mount, np.eye(4)
    size = describe_miss(distance_between(correction, given), angle_between(correction, given))
    found = f"Hand-eye transform: the camera is {size} from where its poses put it."
    if abs(correction[2, 3]) > MAX_AXIAL_SHIFT:
        found += " A wrong focal length also shifts it along its axis: check the calibration first."
    if mount is None:
        return [
            f"{found} {_doubts(hand_eye)}",
            "The model is corrected for that. The poses came through no static transform in TF, so "
            "there is nothing to paste.",
        ]
    return [
        f"{found} {_doubts(hand_eye)}",
        f"Replace the transform from '{mount.parent}' to '{mount.child}' with this one, as a node "
        "or in the URDF:",
        *_to_paste(mount.moved(correction)),
        "Until then, poses in the robot's frames keep that error. The model is corrected already "
        "and needs no retraining.",
    ]


def _to_paste(mount: Mount) -> list[str]:
    place = to_xyz_rpy(mount.parent_from_child)
    xyz, rpy = fixed(place[:3], DECIMALS), fixed(place[3:], DECIMALS)
    return [f"  {mount.publisher_command}", f'  <origin xyz="{xyz}" rpy="{rpy}"/>']


def _doubts(hand_eye: HandEye) -> str:
    length, angle = np.sqrt(np.abs(hand_eye.covariance.diagonal()).reshape(2, 3).max(axis=1))
    return (
        f"That is uncertain by up to {describe_miss(length, angle)}; "
        f"single views scatter by about {describe_miss(*hand_eye.noise)} on each axis."
    )


def describe_evaluation(evaluation: Evaluation, part: Part) -> Iterator[str]:
    """The lines that `statrec evaluate` prints."""
    if evaluation.spread:
        yield SPREAD
    yield f"'{part.name}': {describe_counts(evaluation.trials)}."
    for names, what in (
        (evaluation.elsewhere, "Pickable poses where no such part is known to be"),
        (evaluation.mistaken, "Pickable as another class"),
    ):
        if names:
            yield f"{what}: {len(names)}, such as in {', '.join(names[:WORST_VIEWS])}."
    if errors := errors_of(evaluation.trials, part.object_from_reported):
        kind = "Spread" if evaluation.spread else "Error"
        yield f"{kind} at the reported frame: {describe_errors(errors)}."
        yield f"Covariance: {_honesty(errors)}"
    yield "Worst views:"
    worst = sorted(evaluation.trials, key=lambda trial: severity(trial, part), reverse=True)
    for trial in worst[:WORST_VIEWS]:
        yield f"  {trial.view}: {describe_trial(trial, part)}"


def describe_trial(trial: Trial, part: Part) -> str:
    """Such as 'pickable, off by 0.21 mm and 0.10 degrees'."""
    if trial.outcome is None:
        return "not found"
    kind = "WRONG" if trial.wrong else "pickable" if trial.pickable else "not pickable"
    miss = describe_miss(*errors_at(part.object_from_reported, trial.outcome.miss))
    return f"{kind}, off by {miss}"


def _honesty(errors: Errors) -> str:
    positions, angles = errors.covered
    if min(errors.covered) < LEAST_COVERED:
        opinion = "too confident, unless the given poses are themselves that far off"
    else:
        opinion = "cautious" if max(errors.chi2) < TIMID else "honest"
    return (
        f"{opinion}. {positions:.0%} of the positions and {angles:.0%} of the orientations lie "
        "where it expects 95%."
    )


def evaluation_json(evaluation: Evaluation, part: Part) -> bytes:
    """The figures, and a row for each view."""
    trials, origin = evaluation.trials, part.object_from_reported
    errors = errors_of(trials, origin)
    figures = {
        "label": part.name,
        "truth": "spread" if evaluation.spread else "given",
        "instances": len(trials),
        **{key: sum(getattr(t, key) for t in trials) for key in ("found", "pickable", "wrong")},
        "elsewhere": evaluation.elsewhere,
        "mistaken": evaluation.mistaken,
        "median": errors and _in_units(errors.position[0], errors.angle[0]),
        "p95": errors and _in_units(errors.position[1], errors.angle[1]),
        "covered": errors and _by_kind(errors.covered),
        "chi2": errors and _by_kind(errors.chi2),
        "views": [
            {"view": t.view, "found": t.found, "pickable": t.pickable, "wrong": t.wrong}
            | {"error": t.outcome and _in_units(*errors_at(origin, t.outcome.miss))}
            for t in trials
        ],
    }
    return f"{json.dumps(figures, indent=1)}\n".encode()


def _in_units(length: float, angle: float) -> dict[str, float]:
    return {"mm": 1000 * length, "degrees": math.degrees(angle)}


def _by_kind(pair: tuple[float, float]) -> dict[str, float]:
    return {"position": pair[0], "orientation": pair[1]}
