"""What a user says about a part before it is taught, which need not include its size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from statrec_ros.geometry.part import Part
from statrec_ros.geometry.vectors import Triple


@dataclass(frozen=True)
class Brief:
    """What a user says about a part before it is taught, which need not include its size.

    The fields are those of a `Part`. Without a size, `center` only hints where the part is.
    """

    name: str
    size: Triple | None = None
    center: Triple = (0.0, 0.0, 0.0)
    symmetry: int = 1

    def __post_init__(self) -> None:
        self.boxed(self.size or (1.0, 1.0, 1.0), self.center)  # which checks the fields

    @classmethod
    def of(cls, part: Part) -> "Brief":
        """Return the specification of a known part."""
        return cls(part.name, part.size, part.center, part.symmetry)

    @property
    def part(self) -> Part | None:
        """The part, if its size was given."""
        return self.boxed(self.size, self.center) if self.size else None

    def boxed(self, size: ArrayLike, center: ArrayLike) -> Part:
        """Return the part with this bounding box."""
        return Part(self.name, _triple(size), _triple(center), self.symmetry)


def _triple(values: ArrayLike) -> Triple:
    x, y, z = np.asarray(values, float).tolist()
    return x, y, z
