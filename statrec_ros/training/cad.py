"""From a drawing to a model: render it from all around, and learn from the pictures by EM."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import fibonacci_sphere, pairwise_angles
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import MAX_SIDE, Part, triple
from statrec_ros.geometry.poses import rigid, to_xyz_rpy
from statrec_ros.model import Model, SupportPlane
from statrec_ros.model.surface import MAX_TRIANGLES
from statrec_ros.tasks import Progress, split_progress, sub_progress
from statrec_ros.training import view_checks
from statrec_ros.training.drawing import Drawing, Studio
from statrec_ros.training.reconstruction import HullAndColors, Reconstruction, learn_hull_and_colors
from statrec_ros.training.registration import register
from statrec_ros.training.reported_frame import with_frame_of
from statrec_ros.training.side_fit import Placed, Side
from statrec_ros.training.sides import place_sides
from statrec_ros.training.support import learn_ranges
from statrec_ros.training.validation import held_out, verdict_on

VIEWS, HELD_OUT = 130, 16  # the first are 18 degrees apart
MAX_RENDERED = 200_000  # triangles; more are smaller than the pixels
REPLACED = np.radians(14.0)  # from a real view, within which no rendered one is learned
MIN_SIDE = 1e-3  # box diagonals; a drawing may be a single face


def learn_from_drawing(
    drawing: Drawing,
    earlier: Model | None,
    others: Sequence[Model],
    verdict: bool,
    progress: Progress,
) -> Model:
    """Return the model of all sides. Its verdict is on real views, or else on further pictures."""
    studio = _studio(drawing)
    costs = 1, 2 * bool(drawing.later_sides), 0.3 * verdict
    learning, joining, checking = split_progress(progress, costs)
    model, views = _learned(studio, learning)
    holdout, held = model, _further_views(studio) if verdict else []
    if drawing.later_sides:
        placing, final, second = split_progress(joining, [1, 1, verdict])
        drawn, every, _ = place_sides(model, views, drawing.later_sides, placing)
        real = every[len(views) :]
        holdout = model = _with_real_views(drawn, views, real, studio, final)
        if verdict and len(real) >= view_checks.MIN_VIEWS:
            held = [replace(view, camera_from_plane=None) for view in held_out(real, model.part)]
            rest = [view for view in real if view.name not in {each.name for each in held}]
            holdout = _with_real_views(drawn, views, rest, studio, second)
    if earlier and earlier.part.origin != model.part.origin:
        model = with_frame_of(earlier, model, views)
    return replace(
        model, verdict=verdict_on(held, holdout, model, others, checking) if verdict else None
    )


def with_frame_of_drawing(model: Model, drawing: Drawing, progress: Progress) -> Model:
    """Return a model that was taught from views, reporting the drawing's frame."""
    drawn, views = _learned(_studio(drawing), progress)
    known = Placed(Side(model.octaves[0], ()), np.eye(4))
    match = register(Side.of(drawn.octaves[0], views, drawn.part), [known], model)
    if match is None:
        raise InputError(
            f"The mesh does not fit the model of '{model.name}'",
            "Check that it is this part's, and its units.",
        )
    origin = to_xyz_rpy(match.placed.object_from_side @ drawn.part.object_from_reported)
    return replace(model, part=replace(model.part, origin=origin))


def _studio(drawing: Drawing) -> Studio:
    """The object frame is the drawing's, but is moved to the part if its origin lies far off."""
    mesh, kept = drawing.mesh.simplified(MAX_RENDERED)
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    center, diameter = (low + high) / 2, np.linalg.norm(high - low)
    if np.abs(center).max() > MAX_SIDE:
        raise InputError(
            f"The drawing's origin is {np.linalg.norm(center):.0f} m from the part",
            f"Export the part by itself, within {MAX_SIDE:g} m of its origin.",
        )
    shift = -center * (np.linalg.norm(center) > diameter)
    size, moved = np.maximum(high - low, MIN_SIDE * diameter), rigid(np.eye(3), shift)
    part = Part(drawing.name, triple(size), triple(center + shift), origin=to_xyz_rpy(moved))
    return Studio(mesh.transformed(moved), part, drawing.paint and drawing.paint.subset(kept))


def _learned(studio: Studio, progress: Progress) -> tuple[Model, list[View]]:
    rng, part, views = np.random.default_rng(1), studio.part, []
    for index, direction in enumerate(fibonacci_sphere(VIEWS)):
        progress(0.2 * index / VIEWS, "Rendering the drawing")
        views.append(studio.view(direction, f"rendered {index}", rng))
    points = studio.points
    shape = Reconstruction.on(
        views, part, HullAndColors(points), sub_progress(progress, 0.2, 0.6), points
    )
    view_checks.check_states(shape.own)
    model = replace(
        shape.model(sub_progress(progress, 0.6, 0.9)),
        mesh=Studio(studio.mesh.simplified(MAX_TRIANGLES)[0], part).outward(),
        repeatability=shape.repeatability,
        support_plane=SupportPlane(part.center[2] - part.size[2] / 2),
        ranges=learn_ranges(views, shape.own, part, sub_progress(progress, 0.9, 1)),
    )
    return model, views


def _further_views(studio: Studio) -> list[View]:
    rng = np.random.default_rng(0)
    directions = fibonacci_sphere(HELD_OUT) @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return [studio.view(each, f"rendered {VIEWS + k}", rng) for k, each in enumerate(directions)]


def _with_real_views(
    model: Model, rendered: Sequence[View], real: Sequence[View], studio: Studio, progress: Progress
) -> Model:
    """They replace the rendered ones from their directions, and alone tell the part's colors."""
    part = studio.part
    ours, theirs = (
        np.reshape([part.direction_to_camera(v.camera_from_object) for v in some], (-1, 3))
        for some in (rendered, real)
    )
    gaps = pairwise_angles(ours, theirs).min(axis=1, initial=np.pi)
    views = [*real, *(view for view, gap in zip(rendered, gaps, strict=True) if gap > REPLACED)]
    points = studio.points
    enough = len(view_checks.well_apart(real, part)) >= view_checks.MIN_VIEWS
    colors = learn_hull_and_colors(real, part, True) if enough else HullAndColors(points)
    shape = Reconstruction.on(
        views, part, replace(colors, surface=points), sub_progress(progress, 0, 0.6), points
    )
    return shape.model(sub_progress(progress, 0.6, 1)).with_circumstances_of(model)
