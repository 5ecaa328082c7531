"""The two files that an integrator writes: a region of interest, and a part's grasps."""

import os
from pathlib import Path

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import MAX_SIDE, Part, triple
from statrec_ros.geometry.poses import MAX_ANGLE, from_rpy, rigid, transform
from statrec_ros.geometry.region import Region
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.io.camera_streams import MAX_CELL
from statrec_ros.io.yaml_files import Entry
from statrec_ros.picking.collision import Gripper
from statrec_ros.picking.grasps import Grasp

GRASPS_SUFFIX = ".grasps.yaml"
MAX_GRIPPER = 1.0  # m; a larger size was given in millimeters
MAX_STANDOFF = 0.01  # m from the part's box, beyond which a gripper would hold nothing
MAX_SKEW = 0.05  # cosine between the approach and the closing direction, which rounding leaves


def read_region(path: Path | str) -> Region:
    """Return the region of interest in a YAML file.

    Raises:
        InputError: If the file is unfit, with the line and the remedy.
    """
    entries = Entry.read(Path(path)).fields(("center", "size"), ("frame", "rpy", "walls"))
    center, size = entries["center"].vector(), entries["size"].vector()
    if np.abs(center).max() > MAX_CELL:
        raise entries["center"].error(f"is {center.tolist()}", "Give it in meters.")
    if not 0 < size.min() <= size.max() <= MAX_SIDE:
        remedy = f"Give three lengths in meters, above 0 and up to {MAX_SIDE:g}."
        raise entries["size"].error(f"is {size.tolist()}", remedy)
    rpy = entries["rpy"].vector() if "rpy" in entries else np.zeros(3)
    if np.abs(rpy).max() > MAX_ANGLE:
        raise entries["rpy"].error(f"is {rpy.tolist()}", "Give radians: 90 degrees is 1.5708.")
    walls = "walls" in entries and entries["walls"].flag()
    frame = entries["frame"].text().lstrip("/") if "frame" in entries else ""
    return Region(from_rpy(center, *rpy), triple(size), walls, frame)


def grasps_path(model_file: Path) -> Path:
    """Return where the grasps of a model's file are kept."""
    return model_file.with_suffix(GRASPS_SUFFIX)


def grasps_beside(model_file: Path, part: Part) -> list[Grasp]:
    """Return the grasps in the file beside a model's, or none if there is no such file."""
    path = grasps_path(model_file)
    return read_grasps(path, part) if os.path.lexists(path) else []


def read_grasps(path: Path | str, part: Part) -> list[Grasp]:
    """Return the grasps in a YAML file, which are in the reported frame of a model's `part`.

    Raises:
        InputError: If the file is unfit, with the line and the remedy.
    """
    entries = Entry.read(Path(path)).entries("NAME:")
    return [_grasp(name, entry, part) for name, entry in entries.items()]


def _grasp(name: str, entry: Entry, part: Part) -> Grasp:
    entries = entry.fields(("position", "approach"), ("cup", "jaws", "closing", "body"))
    if ("cup" in entries) == ("jaws" in entries):
        raise entry.error("needs one gripper", "Give either 'cup' or 'jaws'.")
    position, approach = entries["position"].vector(), _direction(entries["approach"])
    outside = part.outside_by(transform(part.object_from_reported, position[None]))[0]
    if outside > MAX_STANDOFF:
        raise entries["position"].error(
            f"lies {outside:.3f} m outside of the box of '{part.name}'",
            "Give it in meters and in the reported frame, which set-origin moves.",
        )
    if "closing" in entries:
        if abs((closing := _direction(entries["closing"])) @ approach) > MAX_SKEW:
            raise entries["closing"].error("is not across 'approach'", "Make them perpendicular.")
    elif "jaws" in entries:
        raise entry.error("has no 'closing'", "Give the direction in which the jaws move.")
    else:
        closing = np.eye(3)[1 if abs(approach[1]) < 0.9 else 2]
    across = unit_vectors(np.cross(closing, approach))
    rotation = np.column_stack([across, np.cross(approach, across), approach])
    return Grasp(name, rigid(rotation, position), _gripper(entries))


def _direction(entry: Entry) -> Floats:
    if not (largest := np.abs(vector := entry.vector()).max()):
        raise entry.error("has no direction", "Give one such as [0, 0, -1].")
    return unit_vectors(vector / largest)


def _gripper(entries: dict[str, Entry]) -> Gripper:
    def lengths(key: str, *names: str) -> list[float]:
        values = entries[key].fields(names)
        return [values[name].length(MAX_GRIPPER) for name in names]

    body, setback = lengths("body", "diameter", "setback") if "body" in entries else (0.0, 0.0)
    if "cup" in entries:
        (diameter,) = lengths("cup", "diameter")
        return Gripper(diameter / 2, diameter / 2, True, body / 2, setback)
    opening, width, thickness = lengths("jaws", "opening", "width", "thickness")
    return Gripper(width / 2, opening / 2 + thickness, False, body / 2, setback)
