"""The types of arrays that many modules pass around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
