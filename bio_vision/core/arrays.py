"""Type aliases for the arrays that modules exchange."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float32]
type Image = NDArray[Any]
"""Height x width x 3, BGR, uint8, unless its name says otherwise."""
