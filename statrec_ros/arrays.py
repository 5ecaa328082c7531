"""Names for array types. Docstrings give the shapes.

All numerical code imports this first, so it is also where an old NumPy is refused.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

if [int(number) for number in np.__version__.split(".")[:2]] < [1, 26]:
    print(
        f"statrec needs NumPy 1.26 or later, but has {np.__version__}. See docs/install.md.",
        file=sys.stderr,
    )
    sys.exit(2)

Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Image = NDArray[Any]
"""(height, width) gray or (height, width, 3) BGR. A frame's image has 8 bits a value."""
