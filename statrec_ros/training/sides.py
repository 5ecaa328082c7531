"""Adding views to a model that were taken after the part had been moved, or turned over.

Each side is reconstructed by itself, and registered to those that have been joined. The model is
then learned from all views together. Each side has a table and shadows of its own, so the model
keeps only the states that stand clear of a side's table, or that two sides have in common.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import look_at_point, pairwise_angles
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part, triple
from statrec_ros.geometry.poses import inverse, transform
from statrec_ros.geometry.transform_link import same_mount
from statrec_ros.model import Model
from statrec_ros.model.hand_eye import HandEye
from statrec_ros.point_mixture.states import (
    BLEND_WIDTH,
    RELIABLE,
    VERY_RELIABLE,
    States,
    state_reliability,
)
from statrec_ros.tasks import Progress, split_progress, sub_progress
from statrec_ros.training import view_checks
from statrec_ros.training.bounding_box import reframed
from statrec_ros.training.reconstruction import (
    CRISP,
    Reconstruction,
    refitted,
    with_robot_corrected,
)
from statrec_ros.training.registration import SidePose, register
from statrec_ros.training.segmentation import (
    TABLE_TOLERANCE,
    fit_support_plane,
    in_structures,
    segment_part,
    states_in_box,
    states_near,
)
from statrec_ros.training.side_fit import Placed, Side, refine_side

FIELD = 1.2  # box diagonals across the place where the views meet; they are aimed only roughly
SAME_SIDE = np.cos(np.radians(10.0))  # of tilt between two sides
MAX_NOVELTY = 0.05  # of the edges; other light brings out fewer, another face's pocket has more
MAX_SOFT_NOVELTY = 0.2  # where edges come and go with the light; undersides have 0.3 to 0.8
GOOD_SHARE = 0.6  # of the due features; with less, another side may be the safer one to join first
FINAL_PASSES = 3  # over the sides, each refined against all others
FINAL_BLURS = (0.8,) * 6  # px; less lets the highlights on round parts pull
FINAL_REACH = np.radians(35.0)  # from the taught directions; a sharp edge still shows there


@dataclass(frozen=True, eq=False)
class TaughtSide:
    """One way in which the part lay, in the frame that its views' poses refer to."""

    name: str
    views: Sequence[View]  # those that agree
    raised: Side  # with the states that stand clear of the table
    own: States  # with those on the table that may be bottom edges
    up: Floats | None  # (3,) from the table; None without one, or with too few views to learn
    hand_eye: HandEye | None = None


Joined = dict[TaughtSide, Placed]


def join_sides(
    model: Model, views: Sequence[View], later: Mapping[str, Sequence[View]], progress: Progress
) -> tuple[Model, list[View]]:
    """Return the model of all sides, and their views in its object frame.

    `views` are the corrected ones that `model` has learned from. The poses of a later side's refer
    to any frame in which the part rested meanwhile.
    """
    model, every, outline = place_sides(model, views, later, sub_progress(progress, 0, 0.5))
    return refitted(model, every, outline, sub_progress(progress, 0.5, 1)), every


def place_sides(
    model: Model, views: Sequence[View], later: Mapping[str, Sequence[View]], progress: Progress
) -> tuple[Model, list[View], Floats]:
    """Return the model with its densities unchanged, all views, and where states (N, 3) are."""
    part, sides, set_aside = model.appearance_box or model.part, [], list(model.set_aside)
    shares = split_progress(sub_progress(progress, 0, 0.6), [1] * len(later))
    for (name, given), share in zip(later.items(), shares, strict=True):
        corrected = [replace(model.corrected(v), name=f"{name}/{v.name}") for v in given]
        try:
            sides.append(side := _later_side(name, corrected, model, share))
        except InputError as error:
            raise InputError(f"In {name}: {error.cause}", error.remedy) from error
        set_aside += sorted({v.name for v in corrected} - {v.name for v in side.views})
        if side.views and not (
            model.hand_eye and same_mount(model.hand_eye.mount, given[-1].mount)
        ):
            model = replace(model, hand_eye=side.hand_eye)  # the robot has been calibrated since
    joined = register_sides(_first_side(model, views), sides, model, sub_progress(progress, 0.6, 1))
    every = [
        view
        for side, placed in joined.items()
        for view in reframed(side.views, inverse(placed.object_from_side))
    ]
    set_aside += [view.name for view in every if not view_checks.shows_box(view, part)]
    every = [view for view in every if view_checks.shows_box(view, part)]
    return replace(model, set_aside=tuple(set_aside)), every, _outline(joined, part)


def register_sides(
    first: TaughtSide, later: Sequence[TaughtSide], model: Model, progress: Progress
) -> Joined:
    """Return where each side lies. One that overlaps only with a later one waits for that."""
    joined, waiting = {first: Placed(first.raised, np.eye(4))}, list(later)
    while waiting:
        progress(1 - len(waiting) / len(later), "Registering the sides")
        side, placed = _next_side(waiting, joined, model)
        joined[side] = placed
        waiting.remove(side)
    for side in FINAL_PASSES * list(later):
        others = [placed for other, placed in joined.items() if other is not side]
        joined[side] = refine_side(joined[side], others, model.part, FINAL_BLURS, FINAL_REACH)
    return {side: joined[side] for side in (first, *later)}


def _next_side(
    waiting: Sequence[TaughtSide], joined: Joined, model: Model
) -> tuple[TaughtSide, Placed]:
    """The first that fits well, or else the best. One that seems to be known comes last.

    That may be the opposite side instead, which has the same outline and shares no direction.
    """
    new, repeats = {}, []
    for side in waiting:
        if not (found := _registered(side, list(joined.values()), model)):
            continue
        if _is_repeat(side, found.placed, joined):
            repeats.append((side, found.placed))
            continue
        new[side] = found
        if found.share > GOOD_SHARE:
            break
    if new:
        best = max(new, key=lambda side: new[side].share)
        return best, new[best].placed
    for side, placed in repeats:
        if _novelty(placed, joined) <= (
            MAX_NOVELTY if model.repeatability > CRISP else MAX_SOFT_NOVELTY
        ):
            return side, placed
    if repeats:
        raise InputError(
            f"In {repeats[0][0].name}: The part has the outline of a known side but other edges, "
            "so it cannot be told which way up it lies",
            "If it was turned over, lay it on a side first, or give this face another name.",
        )
    raise InputError(
        f"The views of {waiting[0].name} overlap too little with the others to be registered",
        "Show this same part, from some directions that another side has too. To teach its "
        "underside, lay it on a side first.",
    )


def _registered(side: TaughtSide, known: Sequence[Placed], model: Model) -> SidePose | None:
    """A flange's upper face can pass for the table, so the states on that get the second try."""
    found = register(side.raised, known, model)
    if found or len(side.own.means) == len(side.raised.states.means):
        return found
    return register(Side(side.own, side.raised.views), known, model)


def _first_side(model: Model, views: Sequence[View]) -> TaughtSide:
    own, table = model.octaves[0], model.support_plane
    if model.mesh:  # which has lain on no table
        return TaughtSide("", views, Side.of(own, views, model.part), own, None)
    raised = _raised(own, own.means[:, 2] - table.height)
    return TaughtSide("", views, Side.of(raised, views, model.part), own, np.eye(3)[2])


def _later_side(name: str, views: Sequence[View], model: Model, progress: Progress) -> TaughtSide:
    """Reconstruct it where its views meet. Views too few to learn from are taken as they are."""
    diameter, cameras = model.part.diameter, [inverse(v.camera_from_object) for v in views]
    if not views or (aim := look_at_point(cameras, views[0].camera, None)) is None:
        raise InputError(
            "The views do not converge on any place", "Aim the camera at the part from all sides."
        )
    field = Part(model.part.name, triple([FIELD * diameter / np.sqrt(3)] * 3), triple(aim))
    shown = [view for view in views if view_checks.shows_box(view, field)]
    if len(view_checks.well_apart(shown, field)) < view_checks.MIN_VIEWS:
        none = model.octaves[0].subset(np.empty(0, int))
        return TaughtSide(name, shown, Side.of(none, shown, field), none, None)
    shape = Reconstruction.of(
        view_checks.showing_the_box(views, field), field, sub_progress(progress, 0, 0.5)
    )
    shape, hand_eye = with_robot_corrected(shape, sub_progress(progress, 0.5, 1))
    states = shape.states
    view_checks.check_states(states)
    level = inverse(fit_support_plane(states.subset(state_reliability(states) > RELIABLE)))
    around = Part(field.name, triple([FIELD * diameter] * 3), triple(transform(level, aim)))
    own = states.subset(segment_part(states.transformed(level), around) & in_structures(states))
    view_checks.check_states(own)
    inliers = view_checks.consistent(shape.views, replace(shape, outline=own.means).agreement)
    features = [f for view, f in zip(shape.views, shape.features, strict=True) if view in inliers]
    raised = _raised(own, transform(level, own.means)[:, 2])
    return TaughtSide(name, inliers, Side(raised, features), own, level[2, :3], hand_eye)


def _raised(own: States, heights: Floats) -> States:
    """The states that stand clear of the table, or all those of a part as flat as a shadow."""
    raised = own.subset(heights > TABLE_TOLERANCE * own.resolution)
    return raised if view_checks.has_states(raised) else own


def _is_repeat(side: TaughtSide, placed: Placed, joined: Joined) -> bool:
    """Whether the part lies as it did on a joined side."""
    if side.up is None:
        return True
    ups = [pose[:3, :3] @ old.up for old, (_, pose) in joined.items() if old.up is not None]
    return any(up @ placed.object_from_side[:3, :3] @ side.up > SAME_SIDE for up in ups)


def _novelty(placed: Placed, joined: Joined) -> float:
    """The share of the side's edges that the joined ones lack, in the directions that they know."""
    states, known = placed.states, [old.own.transformed(pose) for old, (_, pose) in joined.items()]
    taught = np.vstack([each.directions for each in known])
    familiar = pairwise_angles(states.directions, taught).min(axis=1) < BLEND_WIDTH
    shown = states.weights[:, familiar].sum(axis=1) * (state_reliability(states) > VERY_RELIABLE)
    novel = shown[~states_near(states, np.vstack([each.means for each in known]))].sum()
    return float(novel / max(float(shown.sum()), 1.0))


def _outline(joined: Joined, part: Part) -> Floats:
    """Where the part's states (N, 3) are: clear of a side's table, or found on two sides."""
    own = [side.own.transformed(placed.object_from_side) for side, placed in joined.items()]
    kept = [placed.states for placed in joined.values()]
    for states in own:
        others = np.vstack([other.means for other in own if other is not states])
        kept.append(states.subset(states_near(states, others)) if len(others) else states)
    return np.vstack([states.means[states_in_box(states, part)] for states in kept])
