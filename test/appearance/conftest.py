import cv2
import numpy as np
import pytest

from statrec_ros.appearance.teaching import train_flat


class Pictures:
    """Seeded textures, flat parts and scenes."""

    @staticmethod
    def texture(seed, shape=(160, 200), grain=4.0):
        noise = np.random.default_rng(seed).normal(size=shape)
        smooth = cv2.GaussianBlur(noise, (0, 0), grain)
        return np.clip(130 + 40 * smooth / smooth.std(), 50, 255).astype(np.uint8)

    def part(self, seed):
        """A textured L on black."""
        mask = np.zeros((90, 90), np.uint8)
        mask[15:75, 20:45] = mask[50:75, 20:72] = 1
        return self.texture(seed, mask.shape, 3.0) * mask

    @staticmethod
    def paste(background, part, pixel, angle=0.0, scale=1.0, gain=1.0):
        """The part's center goes to `pixel`, turned counter-clockwise."""
        center = (np.array(part.shape[::-1]) - 1) / 2
        affine = cv2.getRotationMatrix2D(tuple(center), np.degrees(angle), scale)
        affine[:, 2] += pixel - center
        layer, alpha = (
            cv2.warpAffine(image.astype(float), affine, background.shape[::-1])
            for image in (part, part > 0)
        )
        return np.clip(gain * layer + (1 - alpha) * background, 0, 255).astype(np.uint8)


@pytest.fixture(scope="session")
def pictures():
    return Pictures()


@pytest.fixture(scope="session")
def flat_model(pictures):
    return train_flat([pictures.part(1)])
