"""A model's surface as STL, PLY or OBJ, and its entry for BOP's `models_info.json`."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy

from statrec_ros.errors import InputError
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.poses import inverse
from statrec_ros.geometry.symmetry_group import MILLIMETERS
from statrec_ros.io.files import OutputKind, has_json_keys, head_of
from statrec_ros.model import Model

MARK = "A part's surface in meters, written by statrec"
_STL_HEADER = 80  # bytes; the other formats have the mark within as many


def reported_surface(model: Model) -> Mesh:
    """Return the model's surface in the frame whose poses it reports."""
    return model.surface.transformed(inverse(model.part.object_from_reported))


def _stl(mesh: Mesh) -> bytes:
    facets = np.zeros(len(mesh.triangles), [("vectors", "<f4", (4, 3)), ("attributes", "<u2")])
    facets["vectors"] = np.hstack([mesh.normals[:, None], mesh.vertices[mesh.triangles]])
    return MARK.encode().ljust(_STL_HEADER) + len(facets).to_bytes(4, "little") + facets.tobytes()


def _ply(mesh: Mesh) -> bytes:
    header = [
        "ply",
        "format ascii 1.0",
        f"comment {MARK}",
        f"element vertex {len(mesh.vertices)}",
        *(f"property float {axis}" for axis in "xyz"),
        f"element face {len(mesh.triangles)}",
        "property list uchar int vertex_indices",
        "end_header",
    ]
    return _text(header, mesh, "", "3 ")


def _obj(mesh: Mesh) -> bytes:
    return _text([f"# {MARK}"], Mesh(mesh.vertices, mesh.triangles + 1), "v ", "f ")


def _text(header: list[str], mesh: Mesh, vertex: str, face: str) -> bytes:
    vertices = (f"{vertex}{x:.9g} {y:.9g} {z:.9g}" for x, y, z in mesh.vertices.tolist())
    faces = (f"{face}{a} {b} {c}" for a, b, c in mesh.triangles.tolist())
    return "\n".join([*header, *vertices, *faces, ""]).encode()


_ENCODERS = {".stl": _stl, ".ply": _ply, ".obj": _obj}


def mesh_encoder(path: Path) -> Callable[[Mesh], bytes]:
    """Return the function that makes a file's content in the format of its suffix."""
    if path.suffix.lower() not in _ENCODERS:
        raise InputError(f"{path} names no mesh format", f"End it in {', '.join(_ENCODERS)}.")
    return _ENCODERS[path.suffix.lower()]


def models_info(model: Model) -> bytes:
    """Return a `models_info.json` with the model as object 1: in mm, in the reported frame."""
    vertices = MILLIMETERS * reported_surface(model).vertices
    entry = {"name": model.name, "diameter": scipy.spatial.distance.pdist(vertices).max().round(3)}
    for key, values in (("min", vertices.min(axis=0)), ("size", np.ptp(vertices, axis=0))):
        entry |= {
            f"{key}_{axis}": value for axis, value in zip("xyz", values.round(3), strict=True)
        }
    return f"{json.dumps({'1': entry | model.symmetries | {'written_by': 'statrec'}})}\n".encode()


def _is_models_info(path: Path) -> bool:
    text = head_of(path)
    if not has_json_keys(text, "1"):
        return False
    entries = json.loads(text)
    return bool(len(entries) == 1 and entries["1"]["written_by"] == "statrec")


SURFACE = OutputKind(
    "a surface that statrec wrote", lambda path: MARK.encode() in head_of(path)[:_STL_HEADER]
)
MODELS_INFO = OutputKind("a list of symmetries that statrec wrote", _is_models_info)
