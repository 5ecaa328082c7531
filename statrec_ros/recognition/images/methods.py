"""Which density finds an image model."""

import math
from collections.abc import Sequence

from statrec_ros.recognition.flat.model import FlatModel
from statrec_ros.recognition.images.model import ImageModel

LIKE_SIZE = 0.5  # in the logarithm of the radius; the searched scales of such parts overlap


def by_density(
    models: Sequence[ImageModel], method: str
) -> tuple[list[FlatModel], list[ImageModel]]:
    """The mixtures to search with, and the models that are left to the appearance density.

    `auto` takes the mixture of a metric part, and of a crisp one. Classes compete only within a
    density, so a crisp part goes with a shaded flat part that it could be mistaken for.
    """
    flat = [model for model in models if not (model.turns or model.individuals or model.part)]
    shaded = [m.appearance.radius for m in flat if not (m.mixture and m.mixture.crisp)]

    def takes_mixture(model: ImageModel) -> bool:
        if method != "auto" or model.part:
            return method != "appearance"
        return all(abs(math.log(model.appearance.radius / other)) > LIKE_SIZE for other in shaded)

    chosen = {model: model.mixture for model in models if model.mixture and takes_mixture(model)}
    return list(chosen.values()), [model for model in models if model not in chosen]
