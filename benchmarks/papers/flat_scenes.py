"""Seeded test images of flat parts, drawn from their outlines so that the truth is exact."""

from pathlib import Path

import cv2
import numpy as np

from benchmarks.papers.compose import NOISE, SIZE, Scene, quarter, read, relit
from statrec_ros.arrays import Floats, Image

SIDE = 200  # px of a teaching image
FINE = 4  # samples a pixel, each way
BLUR = 0.7  # px, of the lens
METAL, BACKDROP = 200, 30  # gray levels when the part is taught
SCALES = (0.8, 1.25)
RINGS = 0.35  # of the random plates
PLATE = [(-70, -45), (40, -45), (70, -15), (70, 45), (10, 45), (10, 20), (-25, 20), (-25, 45)]


def plate(slotted: bool = False) -> Floats:
    """How much of each fine sample a stamped plate covers. Its twin has a slot for one hole."""

    def fine(*points: tuple[int, int]) -> list[list[int]]:
        return (FINE * (np.array(points) + SIDE // 2)).tolist()

    cover = np.zeros((FINE * SIDE, FINE * SIDE), np.uint8)
    cv2.fillPoly(cover, [np.array(fine(*PLATE, (-70, 45)))], (1,))
    for start, length in (((-48, -20), 0), ((42, 18), 0), ((-5, -18), 10 * slotted)):
        first, last = fine(start, (start[0] + length, start[1]))
        cv2.line(cover, first, last, (0,), 18 * FINE)
    return cover.astype(np.float32)


def clip(data: Path) -> Floats:
    """Like `plate`: the photographed clip's outline."""
    dark = 1 - read(data / "flat/clips/part8.png").astype(np.float32) / 255
    return np.asarray(cv2.resize(dark, (FINE * SIDE, FINE * SIDE)) > 0.5, np.float32)


def teaching_image(cover: Floats) -> Image:
    """The part, bright on a dark backdrop."""
    return (
        cv2.GaussianBlur(BACKDROP + (METAL - BACKDROP) * _sampled(cover), (0, 0), BLUR)
        .round()
        .astype(np.uint8)
    )


def placed(
    cover: Floats, background: Image, rng: np.random.Generator, occluder: Image | None = None
) -> Scene:
    """The part at any place, angle and scale, relit. An `occluder` hides a quarter of it."""
    angle, scale = rng.uniform(-np.pi, np.pi), float(np.exp(rng.uniform(*np.log(SCALES))))
    pixel = rng.uniform(scale * SIDE / 2, np.subtract(SIZE, scale * SIDE / 2))
    middle = (FINE * SIDE - 1) / 2
    affine = cv2.getRotationMatrix2D((middle, middle), np.degrees(angle), scale)
    affine[:, 2] += FINE * pixel + (FINE - 1) / 2 - middle
    alpha = _sampled(cv2.warpAffine(cover, affine, (FINE * SIZE[0], FINE * SIZE[1])))
    image = alpha * relit(np.full(alpha.shape, METAL, np.uint8), rng) + (1 - alpha) * background
    if occluder is not None:
        image = np.where(quarter(alpha > 0.5, rng), occluder, image)
    image = cv2.GaussianBlur(image, (0, 0), BLUR)
    noisy = np.clip(np.round(image + rng.normal(0, NOISE, image.shape)), 0, 255)
    return Scene(noisy.astype(np.uint8), pixel, angle, scale)


def _sampled(fine: Floats) -> Floats:
    return cv2.resize(fine, None, fx=1 / FINE, fy=1 / FINE, interpolation=cv2.INTER_AREA)


def random_plate(rng: np.random.Generator) -> Floats:
    """Like `plate`: a union of bars, discs and perhaps a ring, less some holes."""
    cover = np.zeros((FINE * SIDE, FINE * SIDE), np.uint8)
    for index in range(rng.integers(3, 5)):
        middle, sides = FINE * (SIDE / 2 + rng.uniform(-25, 25, 2)), FINE * rng.uniform(35, 95, 2)
        box = (tuple(middle), tuple(sides), float(rng.choice([0, 0, 30, 45])))
        if index and rng.random() < 0.3:
            cv2.ellipse(cover, box, (1,), -1)
        else:
            cv2.fillPoly(cover, [cv2.boxPoints(box).astype(np.int32)], (1,))
    if rng.random() < RINGS:
        middle, radius = (FINE * SIDE // 2,) * 2, FINE * int(rng.integers(50, 75))
        arc, width = rng.uniform(200, 360), FINE * int(rng.integers(8, 20))
        cv2.circle(cover, middle, int(radius * rng.uniform(0.3, 0.7)), (0,), -1)
        cv2.ellipse(cover, middle, (radius, radius), 0, 0, arc, (1,), width)
    for x, y in FINE * (SIDE // 2 + rng.integers(-35, 35, (rng.integers(4), 2))):
        cv2.circle(cover, (int(x), int(y)), FINE * int(rng.integers(5, 12)), (0,), -1)
    return cover.astype(np.float32)
