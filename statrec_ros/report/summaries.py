"""Models in words."""

from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.io.models import ModelFile
from statrec_ros.model import Model
from statrec_ros.report.findings import findings, headline
from statrec_ros.report.numbers import fixed, numbers

FOUND_DECIMALS = 4  # of metres and radians; a box is found to a tenth of a millimetre at best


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
    origin = model.part.origin
    moved = [f"Reported frame at {numbers(origin)} (x y z roll pitch yaw)"] if any(origin) else []
    return [title, learned(model), describe_box(model.part), *moved, taught]


def describe_site(model: Model) -> list[str]:
    """What was found in place of being given, as the flags that would give it."""
    site, part = model.found_placement, model.part
    if site is None:
        return []
    size, center, place, table = (
        fixed(values, FOUND_DECIMALS)
        for values in (part.size, part.center, site.place, model.support_plane.height)
    )
    lines = [f"Found the box: --size {size} --center {center}"] if site.found_box else []
    if site.found_frame:
        lines.append(f"Found the part in '{site.frame}': --object-pose {place}")
    return [*lines, f"The table is at z = {table} in the object frame."]


def describe_verdict(model: Model) -> list[str]:
    """The lines that training ends with."""
    lines = [f"  {finding.topic}: {finding.text}" for finding in findings(model)]
    return [f"Verdict: {headline(model.verdict)}", *lines]


def describe_box(part: Part) -> str:
    """Its size, its centre and the symmetry."""
    return f"Box {numbers(part.size)} m about {numbers(part.center)}; symmetry {_symmetry(part)}"


def _symmetry(part: Part) -> str:
    return "continuous" if part.symmetry == CONTINUOUS else str(part.symmetry)
