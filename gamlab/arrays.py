"""Names for the array types in signatures."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
