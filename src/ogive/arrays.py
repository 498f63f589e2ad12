"""Names for the array types that every layer passes around, and one constant."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Array = NDArray[Any]

#: How many standard errors a 95% interval reaches to each side.
NORMAL_975 = 1.959963984540054
