"""CAD files as drawings: STL, OBJ, PLY and GLB through trimesh, and STEP through cascadio."""

import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.poses import transform
from statrec_ros.tasks import Notify, ignore_message
from statrec_ros.training.drawing import Drawing, Paint

UNITS = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
STEP_SUFFIXES = (".step", ".stp")
IN_METERS = (".glb", *STEP_SUFFIXES)  # GLB by its standard, and STEP once it is converted
SUFFIXES = (".stl", ".obj", ".ply", *IN_METERS)
DIAGONALS = (0.003, 3.0)  # m; those of parts that a robot picks
USUAL_DIAGONAL = 0.1  # m
MAX_TRIANGLES = 5_000_000
MAX_BYTES = 10**9  # two million triangles take half as many as text
STEP_TOLERANCES = {"tol_linear": 0.05, "tol_angular": 0.2}  # mm and rad
_STL_HEADER, _STL_TRIANGLE = 84, 50  # bytes
_COARSER = "Export it with a coarser tolerance."


def is_drawing(path: Path) -> bool:
    """Return whether the file is named like a CAD file."""
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def read_drawing(
    path: Path | str,
    units: str | None = None,
    name: str | None = None,
    notify: Notify = ignore_message,
) -> Drawing:
    """Read a CAD file, for `train`. All of its bodies make one part.

    Args:
        path: An STL, OBJ, PLY, GLB or STEP file. STEP needs the extra `step`.
        units: "mm", "cm", "m" or "in". A GLB or STEP file's own hold, unless no part has that size.
        name: The class's name. By default, the file's.
        notify: Takes each message for the user.

    Raises:
        InputError: If the file cannot be read, or its units are missing or implausible.
    """
    path = Path(path)
    if units not in (None, *UNITS) or not (units or path.suffix.lower() in IN_METERS):
        raise InputError(f"The units of {path} are not known", f"Give --units {', '.join(UNITS)}.")
    bodies = _bodies(path)
    _require_few(path, sum(len(body.faces) for body, _ in bodies))
    corners = np.concatenate([transform(pose, body.vertices)[body.faces] for body, pose in bodies])
    if not np.isfinite(corners).all():
        raise InputError(f"{path} has coordinates that are no numbers", "Export it again.")
    scale = _scale(path, float(np.linalg.norm(np.ptp(corners, axis=(0, 1)))), units, notify)
    mesh = Mesh(scale * corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))
    return Drawing(name or path.stem, mesh, _paint([body for body, _ in bodies]))


def _bodies(path: Path) -> list[tuple[Any, Any]]:
    """Each of trimesh's meshes, with its pose in the file's frame."""
    import trimesh

    suffix = path.suffix.lower()
    _require_readable(path)
    options: dict[str, Any] = STEP_TOLERANCES if suffix in STEP_SUFFIXES else {"process": False}
    try:
        scene = trimesh.load_scene(path, suffix[1:], **options)
        placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
    except Exception as error:  # each format's parser fails in its own way
        raise InputError(
            f"Cannot read {path} as {suffix[1:].upper()}", "Export it again."
        ) from error
    bodies = [(scene.geometry[name], pose) for pose, name in placed]
    if not (bodies := [each for each in bodies if len(getattr(each[0], "faces", ()))]):
        raise InputError(f"{path} has no triangles", "Export the part's surface, whole.")
    return bodies


def _require_readable(path: Path) -> None:
    if not is_drawing(path):
        raise InputError(f"{path} is no CAD file", f"Give one of {', '.join(SUFFIXES)}.")
    if not path.exists():
        raise InputError(f"{path} does not exist", "Check the path.")
    if path.suffix.lower() in STEP_SUFFIXES and not importlib.util.find_spec("cascadio"):
        raise InputError("STEP needs the package cascadio", "Install statrec_ros[step].")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 10**6} MB", _COARSER)
    count = int(np.fromfile(path, "<u4", 1, offset=min(_STL_HEADER - 4, size)).sum())
    if size == _STL_HEADER + _STL_TRIANGLE * count:
        _require_few(path, count)


def _require_few(path: Path, triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise InputError(f"{path} has {triangles} triangles, over {MAX_TRIANGLES}", _COARSER)


def _scale(path: Path, diagonal: float, given: str | None, notify: Notify) -> float:
    """The meters in one of the file's lengths."""
    fitting = [unit for unit in UNITS if DIAGONALS[0] <= diagonal * UNITS[unit] <= DIAGONALS[1]]
    is_stated = path.suffix.lower() in IN_METERS and "m" in fitting
    if is_stated and given:
        notify(f"{path} states its units, so --units is not used.")
    if (unit := "m" if is_stated else given or "m") in fitting:
        return UNITS[unit]
    likely = min(
        fitting,
        key=lambda u: (u == "cm", abs(np.log(diagonal * UNITS[u] / USUAL_DIAGONAL))),
        default=None,
    )
    raise InputError(
        f"In {unit}, the part in {path} is {diagonal * UNITS[unit]:.3g} m across",
        f"It is likely in {likely}: give --units {likely}."
        if likely
        else f"Export one part, from {DIAGONALS[0]:g} to {DIAGONALS[1]:g} m across.",
    )


def _paint(bodies: list[Any]) -> Paint | None:
    """None if all has one color: that is the CAD program's, and says nothing of the finish."""
    if all(body.visual.kind is None for body in bodies):
        return None
    textures: list[Image] = []
    colors, uvs, layers = map(
        np.concatenate, zip(*(_painted(b, textures) for b in bodies), strict=True)
    )
    if not textures and not np.ptp(colors, axis=(0, 1)).any():
        return None
    return Paint(np.ascontiguousarray(colors[..., 2::-1]) / 255, uvs, layers, textures)


def _painted(body: Any, textures: list[Image]) -> tuple[Any, Any, Any]:
    """A body's RGBA colors, texture coordinates and layers. Its texture joins the `textures`."""
    visual, count = body.visual, len(body.faces)
    uvs, layer = np.zeros((count, 3, 2)), -1
    if visual.kind == "texture":
        material, colors = visual.material, visual.material.main_color
        image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
        if (
            image
            and visual.uv is not None
            and np.ptp(pixels := np.array(image.convert("RGB")), axis=(0, 1)).any()
        ):
            uvs, layer, colors = np.array(visual.uv[body.faces]), len(textures), np.full(4, 255)
            textures.append(pixels[..., ::-1])
    elif visual.kind == "vertex":
        colors = visual.vertex_colors[body.faces]
    else:
        colors = visual.face_colors[:, None]
    return np.broadcast_to(colors, (count, 3, 4)), uvs, np.full(count, layer)
