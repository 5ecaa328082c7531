"""B, the parameters of one class's appearance density."""

from dataclasses import dataclass

import numpy as np

from statrec_ros.appearance.background import ArbitraryBackground
from statrec_ros.appearance.basis import Basis, expand
from statrec_ros.arrays import Floats

SCALES = (1 / 1.5, 1 / 0.7)  # of the taught size, within which a part is searched for


@dataclass(frozen=True)
class Options:
    """The variants of the density. The defaults work best; the others are the paper's.

    multiscale: the four-value feature instead of the low pass alone.
    dependent: features and assignments depend on their neighbors in the row and the column.
    mixture: any node may show background. Without it, the support is fixed and never hidden.
    expectation: the search maximises the expectation term instead of the density.
    individuals: the class has many members, whose details are as unforeseeable as background.
    spacing: a single grid with nodes that many pixels apart; 0 for several, coarse to fine.
    """

    multiscale: bool = False
    dependent: bool = True
    mixture: bool = True
    expectation: bool = False
    individuals: bool = False
    spacing: float = 0.0


DEFAULTS = Options()


@dataclass(frozen=True, eq=False)
class NodeGrid:
    """The object density at one resolution, as coefficients (L, rows, columns, N) of the basis.

    Node (column, row) lies at `corner + spacing * (column, row)`, in taught pixels from the pivot.
    A feature's variance has a part that it shares with its neighbors, as under a change of light,
    and a private part. `support` (N = 1) is the probability that the object covers the node.
    """

    spacing: float
    corner: tuple[float, float]
    mean: Floats
    log_shared: Floats
    log_private: Floats
    support: Floats

    def nodes(self, functions: Floats) -> Floats:
        """Return means, shared and private variances, and support: (B, rows, columns, 3N + 1)."""
        fields = [
            expand(self.mean, functions),
            np.exp(expand(self.log_shared, functions)),
            np.exp(expand(self.log_private, functions)),
            np.clip(expand(self.support, functions), 0, 1),
        ]
        return np.concatenate(fields, axis=-1)


@dataclass(frozen=True, eq=False)
class AppearanceModel:
    """The appearance density of one class: its `grids`, coarse to fine, and its pose range.

    `freedom` counts its out-of-plane angles: 0 if flat, 1 on a turntable, 2 for posed views.
    The grids rotate about a pivot in the object's middle. `reference` is the point that matches
    report, and `radius` the root mean square reach of the support, in taught pixels from there.
    An `upright` class does not rotate in the image plane. `typical_log_ratio` is that of its own
    teaching images.
    """

    grids: tuple[NodeGrid, ...]
    basis: Basis
    background: ArbitraryBackground
    options: Options
    freedom: int
    reference: tuple[float, float]
    radius: float
    scale_range: tuple[float, float] = SCALES
    upright: bool = False
    typical_log_ratio: float = 0.0
    column_weight: float = 0.5

    @property
    def line_weights(self) -> Floats:
        """The weight of the rows' log ratio and, with dependencies, that of the columns'."""
        both = [1 - self.column_weight, self.column_weight]
        return np.array(both if self.options.dependent else [1.0], np.float32)


def squared_slope(means: Floats) -> Floats:
    """Return the squared step from node to node of means (B, rows, columns, N)."""
    down, across = np.gradient(means, axis=(1, 2))
    return np.asarray(down**2 + across**2)
