"""Seeded test images: objects photographed on black, pasted on photographs."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError

SIZE = (640, 480)
BLACK = 25  # gray levels; COIL's backdrop and the glare on its turntable are darker
MAX_LOG_GAIN = 0.4  # a lighting is from 0.67 to 1.5 times as bright
MAX_LOG_RAMP = 0.15  # per 100 px; a lamp on one side
MAX_LOG_GAMMA = 0.15
NOISE = 2.0  # gray levels


@dataclass(frozen=True, eq=False)
class Scene:
    """An image, the place of the source image's centre, and its counter-clockwise angle."""

    image: Image
    pixel: Floats
    angle: float
    scale: float = 1.0


def read(path: Path, flags: int = cv2.IMREAD_GRAYSCALE) -> Image:
    """An image of the data folder."""
    image = cv2.imread(str(path), flags) if path.is_file() else None
    if image is None:
        raise InputError(f"{path} is missing", "Give the benchmark's data folder as --data.")
    return image


def coil(data: Path, kind: str, number: int) -> list[Image]:
    """The 72 views of a COIL-20 object."""
    return [read(data / "coil20" / kind / f"obj{number}__{view}.png") for view in range(72)]


def photographs(data: Path) -> list[Image]:
    """The backgrounds, at the test images' size."""
    paths = sorted((data / "backgrounds").glob("*.jpg"))
    return [cv2.resize(read(path), SIZE, interpolation=cv2.INTER_AREA) for path in paths]


def relit(image: Image, rng: np.random.Generator) -> Floats:
    """The image under another gain, gamma and slope of the light."""
    offsets = np.moveaxis(np.indices(image.shape), 0, 2) - np.array(image.shape) / 2
    log_gain = (
        rng.uniform(-1, 1) * MAX_LOG_GAIN + offsets @ rng.uniform(-1, 1, 2) * MAX_LOG_RAMP / 100
    )
    gamma = np.exp(rng.uniform(-1, 1) * MAX_LOG_GAMMA)
    return np.asarray(np.minimum(255 * (image / 255) ** gamma * np.exp(log_gain), 255))


def paste(
    source: Image,
    background: Image,
    rng: np.random.Generator,
    relight: bool = False,
    occluder: Image | None = None,
) -> Scene:
    """The object at any place and angle, wholly in view. An `occluder` hides a quarter of it."""
    mask = ndimage.binary_fill_holes(ndimage.binary_closing(source > BLACK, iterations=2))
    points = np.argwhere(mask)[:, ::-1]
    center = (np.array(source.shape[::-1]) - 1) / 2
    angle = rng.uniform(-np.pi, np.pi)
    affine = cv2.getRotationMatrix2D(tuple(center), np.degrees(angle), 1.0)
    turned = points @ affine[:, :2].T + affine[:, 2]
    affine[:, 2] += rng.uniform(-turned.min(axis=0), np.array(SIZE) - 1 - turned.max(axis=0))
    layer = cv2.warpAffine(relit(source, rng) if relight else source.astype(float), affine, SIZE)
    alpha = cv2.warpAffine(mask.astype(float), affine, SIZE)
    image = alpha * layer + (1 - alpha) * background
    if occluder is not None:
        image = np.where(quarter(alpha > 0.5, rng), occluder, image)
    noisy = np.clip(np.round(image + rng.normal(0, NOISE, image.shape)), 0, 255)
    return Scene(noisy.astype(np.uint8), affine @ np.append(center, 1), angle)


def quarter(mask: Image, rng: np.random.Generator) -> Image:
    """A disc about a point of the mask's outline that covers a quarter of the mask."""
    outline = np.argwhere(mask & ~ndimage.binary_erosion(mask))
    offsets = np.moveaxis(np.indices(mask.shape), 0, 2) - outline[rng.integers(len(outline))]
    distance = np.linalg.norm(offsets, axis=2)
    return np.asarray(distance <= np.quantile(distance[mask], 0.25))
