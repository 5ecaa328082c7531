"""Render cells with twelve more families of parts, so that the networks are fitted on more shapes.

    PYTHONPATH=DIR/../tools/cells ENV/bin/python benchmarks/more_families.py OUT --seed 200

It runs in the environment of `make_cells.py`, and writes the same scenes. Lengths are millimeters.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import make_cells
import numpy as np
from manifold3d import CrossSection, Manifold
from parts import ANY_ANGLE, any_metal, box, part, plastic, printed, rod, rounded, turned, turns


def any_finish(rng):
    """Return a metal's or a plastic's."""
    return any_metal(rng) if rng.random() < 0.5 else plastic(rng, tuple(rng.random(3) ** 2 * 0.75))


def ring_of(solid, count):
    """Return copies of a solid around the z axis."""
    return sum([solid.rotate((0, 0, 360 * k / count)) for k in range(count)], Manifold())


def flange(rng):
    """A disc with a hub and a circle of holes."""
    r, t, count = rng.uniform(28, 42), rng.uniform(4, 9), int(rng.integers(3, 9))
    solid = rod(r, t) + rod(0.5 * r, t + rng.uniform(6, 16)) - rod(0.3 * r, 60, (0, 0, -5))
    holes = ring_of(rod(0.09 * r, 30, (0.76 * r, 0, -5)), count)
    return part(solid - holes, any_finish(rng), turns(count))


def pulley(rng):
    """A wheel with a groove, the same either way up."""
    r, h, bore = rng.uniform(20, 34), rng.uniform(10, 18), rng.uniform(4, 8)
    half = [(bore, 0), (bore + 4, 0), (bore + 5, 3), (r - 8, 3), (r - 7, 0), (r, 0), (r, 2)]
    profile = [*half, (r - 4, h / 2), *((x, h - z) for x, z in half[::-1])]
    return part(turned(*profile), any_finish(rng), turns(ANY_ANGLE, True))


def knob(rng):
    """A lobed grip on a stem."""
    r, count = rng.uniform(18, 28), int(rng.integers(3, 8))
    grip = rod(r, 12) - ring_of(rod(1.7 * r / count, 20, (1.1 * r, 0, -4)), count)
    solid = grip + rod(0.35 * r, rng.uniform(18, 26)) - rod(0.17 * r, 40, (0, 0, 8))
    return part(solid, any_finish(rng), turns(count))


def tee(rng):
    """A pipe fitting with a branch off its middle."""
    r, length, at = rng.uniform(9, 13), rng.uniform(55, 80), rng.uniform(0.3, 0.42)

    def pipes(radius, extra):
        branch = (
            rod(radius, 0.45 * length + extra).rotate((0, 90, 0)).translate((0, 0, at * length))
        )
        return rod(radius, length + 2 * extra, (0, 0, -extra)) + branch

    return part(pipes(r, 0) + rod(r + 2.5, 9) - pipes(r - 2.5, 1), any_finish(rng))


def lever(rng):
    """A forged arm with two bosses and a side lug."""
    length, t, (a, b) = rng.uniform(60, 95), rng.uniform(4, 7), rng.uniform((11, 6), (15, 9))
    arm = (rod(0.7 * a, t) + rod(0.7 * b, t, (length, 0, 0))).hull()
    lug = box(9, 18, t, (0.4 * length, 12, 0)) - rod(2.5, 20, (0.4 * length, 16, -5))
    solid = arm + lug + rod(a, 2.5 * t) + rod(b, 1.8 * t, (length, 0, 0))
    return part(
        solid - rod(0.55 * a, 40, (0, 0, -5)) - rod(0.5 * b, 40, (length, 0, -5)), any_finish(rng)
    )


def connector(rng):
    """A plug with rows of sockets and a latch."""
    count, pitch = int(rng.integers(3, 7)), rng.uniform(7, 9)
    solid = rounded(count * pitch + 5, 2 * pitch + 5, 2).extrude(rng.uniform(10, 14))
    for column, row in np.ndindex(count, 2):
        at = (column - (count - 1) / 2) * pitch, (row - 0.5) * pitch, 3
        solid -= box(0.65 * pitch, 0.65 * pitch, 30, at)
    return part(solid + box(10, 6, 8, (0.5 * pitch, pitch + 4, 0)), plastic(rng))


def heatsink(rng):
    """A plate with fins."""
    count, x, y = int(rng.integers(4, 9)), *rng.uniform((45, 30), (70, 44))
    fins = [box(2, y, 14, (at, 0, 0)) for at in np.linspace(1 - x / 2, x / 2 - 1, count)]
    return part(sum(fins, box(x, y, 4)), any_metal(rng), turns(2))


def bottle(rng):
    """A round bottle with a cap."""
    r, h = rng.uniform(14, 22), rng.uniform(45, 75)
    shoulder = [(r * (0.4 + 0.6 * np.cos(a)), h + 0.7 * r * np.sin(a)) for a in np.arange(7) / 4]
    cap = [(0.55 * r, h + 0.75 * r), (0.55 * r, h + 1.4 * r), (0, h + 1.4 * r)]
    return part(turned((0, 0), (r - 2, 0), (r, 2), *shoulder, *cap), plastic(rng), turns(ANY_ANGLE))


def wedge(rng):
    """A plain clamp with a slope and a slot."""
    x, y, z = rng.uniform((45, 25, 14), (75, 40, 24))
    side = CrossSection([[(0, 0), (x, 0), (x, 0.3 * z), (0.55 * x, z), (0, z)]])
    slot = rounded(0.4 * x, 8, 3.9).extrude(60).translate((0.35 * x, -0.38 * y, -5))
    return part(side.extrude(y).rotate((90, 0, 0)) - slot, any_finish(rng))


def plate(rng):
    """A thin stamping with an irregular outline and holes."""
    angles = 2 * np.pi * (np.arange(7) + rng.uniform(-0.3, 0.3, 7)) / 7
    corners = rng.uniform(22, 45, (7, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    solid = CrossSection([corners.tolist()]).extrude(rng.uniform(2, 4))
    for x, y in 0.55 * corners[[0, 2, 5]]:
        solid -= rod(rng.uniform(2.5, 5), 20, (x, y, -5))
    return part(solid, any_finish(rng))


def toy(rng):
    """Smooth lumps of plastic, without any crease to speak of."""
    centers = rng.normal(0, (14, 9, 5), (6, 3))
    balls = [Manifold.sphere(rng.uniform(6, 15), 28).translate(at) for at in centers]
    solid = balls[0]
    for k in range(1, len(balls)):
        solid += (balls[k] + balls[rng.integers(k)]).hull()
    return part(solid.trim_by_plane((0, 0, 1), -8), plastic(rng, tuple(rng.random(3) ** 2 * 0.8)))


def cube(rng):
    """A printed box whose sides are all alike."""
    side = rng.uniform(40, 60)
    return replace(part(box(side, side, side), printed(rng, False)), unprinted=turns(4, True))


FAMILIES = flange, pulley, knob, tee, lever, connector, heatsink, bottle, wedge, plate, toy, cube

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=200)
    arguments = parser.parse_args()
    parts = make_cells.catalogue({each.__name__: each for each in FAMILIES}, arguments.seed)
    make_cells.make(arguments.out, parts, arguments.seed)
