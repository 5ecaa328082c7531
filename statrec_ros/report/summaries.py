"""Models, views and results in words."""

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import inverse
from statrec_ros.io.folders import read_picture
from statrec_ros.io.models import Model, ModelFile, name_of
from statrec_ros.io.results import Result
from statrec_ros.io.views import ViewsFolder
from statrec_ros.recognition.admission import LEAST_VIEWS
from statrec_ros.recognition.image_model import ImageModel
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.report.findings import findings, headline
from statrec_ros.report.hand_eye import describe_hand_eye


def learned(model: Model) -> str:
    """What training has made, and which views it could not use."""
    text = f"Learned '{name_of(model)}' from {model.view_count} views."
    if isinstance(model, ImageModel):
        if model.mixture and model.mixture.part.symmetry != 1:
            text += f" Its edges show that its symmetry is {_symmetry(model.mixture.part)}."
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


def _mixture_of(model: ImageModel) -> list[str]:
    if model.mixture is None:
        return []
    kind, states = "crisp" if model.mixture.crisp else "shaded", model.mixture.points.octaves[0]
    metric = [_box(model.part), "Metric poses, given the table's plane"] if model.part else []
    return [f"A {kind} part, with {len(states.means)} edge states", *metric]


def describe_model(file: ModelFile) -> list[str]:
    """The lines that `statrec inspect` prints for a model."""
    if isinstance(model := file.model, ImageModel):
        return describe_file(file)
    return [*describe_file(file), *describe_hand_eye(model.hand_eye), *describe_verdict(model)]


def describe_file(file: ModelFile) -> list[str]:
    """What kind of model it is, and what it was taught from."""
    model, title = file.model, f"Model {file.path}, hash {file.digest}"
    if isinstance(model, ImageModel):
        kind = (
            "turntable" if model.turns else "upright, from boxes" if model.individuals else "flat"
        )
        least, most = model.appearance.scale_range
        searched = f"Poses in the image ({kind}), at scales from {least:.2f} to {most:.2f}"
        return [title, learned(model), searched, *_mixture_of(model)]
    near, far = model.distances
    taught = f"Metric poses, taught from {near:.3f} to {far:.3f} m away"
    return [title, learned(model), _box(model.part), taught]


def describe_verdict(model: ObjectModel) -> list[str]:
    """The lines that training ends with."""
    lines = [f"  {finding.topic}: {finding.text}" for finding in findings(model)]
    return [f"Verdict: {headline(model.verdict)}", *lines]


def describe_views(folder: ViewsFolder) -> list[str]:
    """The lines that `statrec inspect` prints for a views folder."""
    lesson, poses, faults = folder.lesson(), [], []
    for record in folder.records:
        try:
            poses.append(read_picture(record, View).camera_from_object)
        except InputError as error:
            faults.append(str(error))
    part, kind = lesson.part, "rectified" if lesson.rectified else "unrectified"
    lines = [
        f"Views {folder.path}: {len(poses)} {kind} images of '{part.name}'",
        _box(part),
        f"Its pose in '{lesson.frame}': {_numbers(lesson.pose)}",
    ]
    if poses:
        offsets = np.array([inverse(pose)[:3, 3] for pose in poses]) - part.center
        distances = np.linalg.norm(offsets, axis=1)
        elevations = np.degrees(np.arcsin(offsets[:, 2] / distances))
        azimuths = np.sort(np.degrees(np.arctan2(offsets[:, 1], offsets[:, 0])))
        gap = np.diff(azimuths, append=azimuths[0] + 360).max()
        lines += [
            f"Distances from {distances.min():.3f} to {distances.max():.3f} m",
            f"Elevations from {elevations.min():.0f} to {elevations.max():.0f} degrees; "
            f"the widest gap in azimuth is {gap:.0f} degrees",
        ]
    if len(poses) < LEAST_VIEWS:
        faults.append(f"Training needs at least {LEAST_VIEWS} views. Collect about fifty.")
    return lines + faults


def describe_result(result: Result) -> str:
    """How many parts can be picked, or else what came nearest."""
    if pickable := sum(found.pickable for found in result.found):
        return f"{pickable} of {len(result.found)} detections are pickable."
    if result.found:
        best = result.found[0]
        return (
            f"Nothing is pickable. The best is '{best.label}', with a score of {best.score:.3f}. "
            "It must reach min_score, and be exact enough, which it is not while the arm moves."
        )
    if result.best_rejected:
        label, score = result.best_rejected
        return f"No part is in sight. The best rejected is '{label}', with a score of {score:.3g}."
    return "No part is in sight. Nothing resembles one, so the best rejected score is 0."


def _box(part: Part) -> str:
    return f"Box {_numbers(part.size)} m about {_numbers(part.center)}; symmetry {_symmetry(part)}"


def _symmetry(part: Part) -> str:
    return "continuous" if part.symmetry == CONTINUOUS else str(part.symmetry)


def _numbers(values: tuple[float, ...]) -> str:
    return " ".join(f"{value:g}" for value in values)
