"""Random changes that make rendered frames more like photographs, and like other cells."""

import zlib
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.geometry.frames import Frame

GAMMA = 2.2
BLUR = 0.7  # px; that of the rendered lens
_LINEAR = (np.arange(256, dtype=np.float32) / 255) ** GAMMA


class Augmenter:
    """Changes frames in the same ways on each run for the same name."""

    def __init__(self, data: Path, name: str) -> None:
        self._photographs = sorted((data / "backgrounds").glob("*.jpg"))
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))

    def chance(self, probability: float) -> bool:
        """Return True that often."""
        return bool(self.rng.random() < probability)

    def photograph(self, shape: tuple[int, ...]) -> Image:
        """Return one of the photographs, flipped and resized to an image's shape."""
        image = cv2.imread(str(self._photographs[self.rng.integers(len(self._photographs))]))
        image = cv2.resize(cv2.flip(image, int(self.rng.integers(-1, 2))), shape[1::-1])
        return image if len(shape) == 3 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)

    def covered(self, frame: Frame, mask: Floats) -> Frame:
        """Return the frame with a photograph wherever the mask is 1."""
        share = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), BLUR)
        image = self.photograph(frame.image.shape)
        return replace(frame, image=cv2.blendLinear(image, frame.image, share, 1 - share))

    def occluded(self, frame: Frame, centers: Floats, diameter: float) -> Frame:
        """Return the frame with a piece of a photograph beside each part, or on some of it."""
        mask, rng = np.zeros(frame.image.shape[:2], np.uint8), self.rng
        for pixel, center in zip(frame.camera.project(centers), centers, strict=True):
            angle, size = rng.uniform(0, 7), frame.camera.fx * diameter / center[2]
            middle = pixel + size * rng.uniform(0.3, 0.7) * np.array([np.cos(angle), np.sin(angle)])
            corners = middle + size * rng.uniform(-0.45, 0.45, (7, 2))
            cv2.fillConvexPoly(mask, cv2.convexHull(corners.astype(np.int32)), (1,))
        return self.covered(frame, mask)

    def painted(self, frame: Frame, mask: Floats, albedo: Floats) -> Frame:
        """Return the frame with its light multiplied by an albedo, as far as the mask is 1."""
        light, pure = _LINEAR[frame.image], cv2.erode(mask, np.ones((5, 5)))[..., None]
        near = [cv2.GaussianBlur(each, (0, 0), 2) for each in (light * pure, pure.repeat(3, 2))]
        own = np.where(pure > 0.99, light, near[0] / (near[1] + 1e-6))
        light = light + own * cv2.GaussianBlur((albedo - 1) * mask[..., None], (0, 0), BLUR)
        return replace(frame, image=np.uint8(255 * cv2.pow(light.clip(0, 1), 1 / GAMMA) + 0.5))

    def colors(self, count: int) -> Floats:
        """Return albedos (count, 3), all about as saturated."""
        chromas = self.rng.normal(0, self.rng.uniform(0, 0.8), (count, 3))
        return np.exp(self.rng.normal(-0.2, 0.5, (count, 1)) + chromas).astype(np.float32)

    def print(self, shape: tuple[int, ...]) -> tuple[Floats, Flags]:
        """Return the albedo of a printed mat, and the pixels in which its colors meet."""
        labels, rng = np.zeros((2 * shape[0], 2 * shape[1]), np.uint8), self.rng
        for label in range(1, 50, 3):
            at, sizes = rng.integers(0, labels.shape[::-1], (3, 2)), rng.integers(6, 200, (2, 2))
            (a, b, c), angle = at.tolist(), rng.uniform(0, 180)
            cv2.ellipse(labels, a, sizes[0].tolist(), angle, 0, 360, label, cv2.FILLED)
            cv2.fillPoly(
                labels, [np.int32(cv2.boxPoints((b, sizes[1].tolist(), angle)))], label + 1
            )
            cv2.putText(labels, "AkRS24e", c, 0, rng.uniform(1, 3), label + 2, 3 + label % 6)
        borders = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((4, 4)))[1::2, 1::2] > 0
        albedo = self.colors(256)[labels]
        return cv2.resize(albedo, shape[1::-1], interpolation=cv2.INTER_AREA), borders

    def degraded(self, frame: Frame, scales: tuple[int, int] = (8, 17)) -> Frame:
        """Return the frame as another camera would give it, at so many sixteenths of its size."""
        rng, camera, image = self.rng, frame.camera, frame.image.astype(np.float32)
        scale = int(rng.integers(*scales)) / 16
        if scale < 1:
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.55) / scale)
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        if self.chance(0.3):
            image = cv2.GaussianBlur(
                image, (0, 0), rng.uniform(0.3, 1.2), None, rng.uniform(0.3, 1)
            )
        if self.chance(0.5):
            gains = np.float32(rng.uniform(0.6, 1.5) * rng.uniform(0.88, 1.12, image.shape[2:]))
            image = 255 * cv2.pow(image.clip(0) * gains / 255, rng.uniform(0.8, 1.6))
        if self.chance(0.4):
            image += rng.uniform(0, 3) * rng.standard_normal(image.shape, np.float32)
        cx, cy = (scale * (c + 0.5) - 0.5 for c in (camera.cx, camera.cy))
        camera = replace(camera, width=image.shape[1], height=len(image), cx=cx, cy=cy)
        camera = replace(camera, fx=scale * camera.fx, fy=scale * camera.fy)
        return Frame(self._processed(np.uint8(image.clip(0, 255) + 0.5)), camera)

    def sensed(self, frame: Frame, scale: float) -> Frame:
        """Return the `degraded` frame with the depth that a worse sensor gives, times `scale`."""
        assert frame.depth is not None
        rng, smaller = self.rng, self.degraded(frame, (7, 17))
        size = smaller.image.shape[1::-1]
        nearness = cv2.resize(
            np.nan_to_num(1 / frame.depth), size, interpolation=cv2.INTER_NEAREST_EXACT
        )
        holes = nearness == 0

        def ripple(pitch: int) -> Floats:
            coarse = rng.standard_normal((size[1] // pitch, size[0] // pitch), np.float32)
            return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)

        nearness = cv2.dilate(nearness, np.ones((rng.choice([1, 1, 3]),) * 2))  # near things grow
        nearness = cv2.medianBlur(nearness, int(rng.choice([3, 5])))
        x, y = np.indices(size[::-1], np.float32)[::-1] + rng.normal(0, 0.8, (2, 1, 1)).astype("f4")
        jitter = np.float32(rng.uniform(0, 1))
        nearness = cv2.remap(
            nearness, x + jitter * ripple(5), y + jitter * ripple(5), cv2.INTER_NEAREST
        )
        depth = np.float32(scale) / np.where(nearness > 0, nearness, np.nan)
        pixel = float(np.nanmedian(depth)) / smaller.camera.fx
        depth += rng.uniform(0, 1.2) ** 2 * pixel * ripple(int(rng.integers(1, 7)))
        terrace = rng.uniform(0.01, 2) * pixel
        holes |= ripple(int(rng.choice([1, 6, 20]))) > rng.uniform(0.5, 4)
        depth = np.where(holes, np.nan, terrace * np.round(depth / terrace))
        return replace(smaller, depth=depth.astype(np.float32))

    def _processed(self, image: Image) -> Image:
        """After what cameras do to their sensors' images."""
        if image.ndim == 3 and self.chance(0.25):
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if image.ndim == 3 and self.chance(0.25):
            rows, columns = np.indices(image.shape[:2])
            mosaic = image[rows, columns, rows % 2 + columns % 2]
            image = cv2.cvtColor(mosaic, cv2.COLOR_BayerRG2BGR)
        if self.chance(0.3):
            blurred = cv2.GaussianBlur(image, (0, 0), self.rng.uniform(0.8, 1.8))
            amount = self.rng.uniform(0.3, 1.3)
            image = cv2.addWeighted(image, 1 + amount, blurred, -amount, 0)
        if self.chance(0.2):
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(self.rng.integers(70, 95))]
            image = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_UNCHANGED)
        return image
