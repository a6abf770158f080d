"""The array type of signatures, and a hint to the allocator of arrays."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]

# glibc hands freed arrays back to the system, and faults their pages in again, until it has seen one this
# large freed. That costs a small fit a fifth of its time. The array is never touched, so it costs nothing.
np.empty(31 << 20, dtype=np.uint8)
