"""Names for array types. Docstrings give the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Image = NDArray[Any]
"""(height, width) grey or (height, width, 3) BGR. A frame's image has 8 bits a value."""
