"""The E step for a pose: each feature shared out among the projected states and the background."""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.points import PointFeatures, cell_of
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.vectors import Triple, dot, moved, turned
from statrec_ros.points.density import DIRECTION_SIGMA, log_direction_ratio
from statrec_ros.points.states import Visible

GATE = 3.0  # standard deviations, beyond which a state emits nothing
SPREAD_ANGLE = 0.025  # rad of doubt in an edge's direction, for each px of doubt in its place
CORNER_CLUTTER = 0.02  # corners for each edge point of the background
MOST_FEATURES = 96  # in one state's footprint


class Scene(NamedTuple):
    """What a pose is fitted to."""

    features: PointFeatures
    intrinsics: tuple[float, float, float, float]  # fx, fy, cx, cy


def scene_of(features: PointFeatures, camera: Camera) -> Scene:
    """Features and their pinhole camera, in the form that kernels take."""
    return Scene(features, (float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)))


class Body(NamedTuple):
    """What is fitted."""

    states: Visible
    centre: Floats  # (3,) which steps turn about
    radius: float  # m
    resolution: float  # m/px in the taught views, where the weights hold

    @classmethod
    def of(cls, states: Visible, part: Part, resolution: float) -> "Body":
        """These states of a part."""
        return cls(states, np.array(part.center, float), part.diameter / 2, resolution)


class Match(NamedTuple):
    """The E step's result, for each state and for each pair of a state and a nearby feature."""

    pixels: Floats  # (L, 2)
    normals: Floats  # (L, 2) across the projected edge
    variances: Floats  # (L, 2) px^2 across and along it
    offsets: Floats  # (L, 2) the found features' summed offsets, across and along
    expected: Floats  # (L,) features
    found: Floats  # (L,) features
    pairs: Integers  # (P, 2) state, feature
    shares: Floats  # (P,) responsibilities
    totals: Floats  # (N,) scratch, all zero between E steps


@kernel
def empty_match(states: int, features: int) -> Match:
    """Room for E steps with this many states and features."""
    planar, counts, most = np.empty((4, states, 2)), np.empty((2, states)), states * MOST_FEATURES
    pairs, shares, totals = np.empty((most, 2), np.int32), np.empty(most), np.zeros(features)
    return Match(
        planar[0], planar[1], planar[2], planar[3], counts[0], counts[1], pairs, shares, totals
    )


@formula
def assign(scene: Scene, body: Body, pose: Floats, blur: float, match: Match) -> tuple[float, int]:
    """Fill `match`, with `blur` px added to every state's spread.

    Gives log p(O | part at this pose, background) / p(O | background), and the number of pairs.
    """
    features, totals, pairs, shares = scene.features, match.totals, match.pairs, match.shares
    count, log_ratio = 0, 0.0
    for state in range(len(match.found)):
        _project(scene, body, pose, blur, state, match)
        count = _gather(features, match, state, blur, pairs, shares, count)
        log_ratio -= match.expected[state]
    for p in range(count):
        totals[pairs[p, 1]] += shares[p]
    for p in range(count):
        state, k = pairs[p, 0], pairs[p, 1]
        shares[p] /= 1 + totals[k]
        across, along = _offset(features, match, state, k)
        match.found[state] += features.weights[k] * shares[p]
        match.offsets[state, 0] += features.weights[k] * shares[p] * across
        match.offsets[state, 1] += features.weights[k] * shares[p] * along
    for p in range(count):
        k = pairs[p, 1]
        if totals[k]:
            log_ratio += features.weights[k] * np.log(1 + totals[k])
            totals[k] = 0.0
    return log_ratio, count


@formula
def _project(scene: Scene, body: Body, pose: Floats, blur: float, state: int, match: Match) -> None:
    """The state's Gaussian in the image, in axes across and along its tangent."""
    fx, fy, cx, cy = scene.intrinsics
    point = moved(pose, body.states.means[state])
    tangent, z = turned(pose, body.states.tangents[state]), max(point[2], 1e-6)
    tx, ty = (
        fx * (tangent[0] - tangent[2] * point[0] / z),
        fy * (tangent[1] - tangent[2] * point[1] / z),
    )
    length = np.sqrt(tx * tx + ty * ty)
    nx, ny = (ty / length, -tx / length) if length else (0.0, 0.0)
    match.pixels[state, 0], match.pixels[state, 1] = fx * point[0] / z + cx, fy * point[1] / z + cy
    match.normals[state, 0], match.normals[state, 1] = nx, ny
    for axis in range(2):
        g = pixel_gradient(scene, match, state, axis, point)
        row = (dot(g, pose[:, 0]), dot(g, pose[:, 1]), dot(g, pose[:, 2]))
        match.variances[state, axis] = blur**2 + dot(
            row, turned(body.states.covariances[state], row)
        )
        match.offsets[state, axis] = 0.0
    match.expected[state] = body.states.weights[state] * (
        fx * body.resolution / z if length else 1.0
    )
    match.found[state] = 0.0


@formula
def _axes(match: Match, state: int) -> tuple[float, float]:
    """The first of a state's two axes in the image; a corner takes the image's."""
    nx, ny = match.normals[state, 0], match.normals[state, 1]
    return (nx, ny) if nx or ny else (1.0, 0.0)


@formula
def _offset(features: PointFeatures, match: Match, state: int, k: int) -> tuple[float, float]:
    nx, ny = _axes(match, state)
    dx, dy = (
        features.points[k, 0] - match.pixels[state, 0],
        features.points[k, 1] - match.pixels[state, 1],
    )
    return dx * nx + dy * ny, dy * nx - dx * ny


@formula
def pixel_gradient(scene: Scene, match: Match, state: int, axis: int, point: Triple) -> Triple:
    """How the projection moves along one of the state's axes, as the point moves in space."""
    nx, ny = _axes(match, state)
    ax, ay = (-ny, nx) if axis else (nx, ny)
    z = max(point[2], 1e-6)
    gx, gy = ax * scene.intrinsics[0] / z, ay * scene.intrinsics[1] / z
    return gx, gy, -(gx * point[0] + gy * point[1]) / z


@formula
def _gather(
    features: PointFeatures, match: Match, state: int, blur: float,
    pairs: Integers, ratios: Floats, count: int,
) -> int:  # fmt: skip
    """Append the state's density over the background's, at each feature in its footprint."""
    nx, ny = match.normals[state, 0], match.normals[state, 1]
    is_corner, (ax, ay) = not (nx or ny), _axes(match, state)
    v_across, v_along = match.variances[state, 0], match.variances[state, 1]
    sigma, last = DIRECTION_SIGMA + SPREAD_ANGLE * blur, count + MOST_FEATURES
    peak = match.expected[state] / (2 * np.pi * np.sqrt(v_across * v_along))
    peak *= 1 / CORNER_CLUTTER if is_corner else np.exp(log_direction_ratio(0.0, sigma))
    x, reach_x = match.pixels[state, 0], GATE * np.sqrt(v_across * ax * ax + v_along * ay * ay)
    y, reach_y = match.pixels[state, 1], GATE * np.sqrt(v_across * ay * ay + v_along * ax * ax)
    rows, columns = features.starts.shape[0], features.starts.shape[1] - 1
    left, right = cell_of(x - reach_x, columns), cell_of(x + reach_x, columns) + 1
    for row in range(cell_of(y - reach_y, rows), cell_of(y + reach_y, rows) + 1):
        for k in range(features.starts[row, left], features.starts[row, right]):
            mx, my = features.normals[k, 0], features.normals[k, 1]
            across, along = _offset(features, match, state, k)
            distance2 = (
                across**2 / v_across + along**2 / v_along + ((mx * ny - my * nx) / sigma) ** 2
            )
            if distance2 < GATE**2 and is_corner == (mx == 0 and my == 0) and count < last:
                pairs[count, 0], pairs[count, 1] = state, k
                ratios[count] = peak * np.exp(-0.5 * distance2) / features.clutter[k]
                count += 1
    return count
