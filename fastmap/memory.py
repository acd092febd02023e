"""Allocates working arrays on the size of page that is cheapest to touch.

Touching fresh memory costs as much as the work that kernels do on it. NumPy asks for 2 MB pages
from 4 MB up. They are cheap if the system has some at hand, but cost nearly four times as much as
small pages when a virtual machine must fetch them back from its host. Small pages cost the same
each time, until so many are needed that they are cut from that same memory.
"""

import math
import mmap
import sys
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from fastmap.tables import Array

_ON_SMALL_PAGES = range(4 << 20, 128 << 20)  # Bytes.


def empty(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Like `np.empty`. Pages that are never written cost nothing."""
    size = int(math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    if sys.platform == "linux" and size in _ON_SMALL_PAGES:
        with suppress(OSError):  # Out of memory, which NumPy then reports as MemoryError.
            return np.ndarray(shape, dtype, mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))
    return np.empty(shape, dtype)


def full(shape: int | tuple[int, ...], value: float, dtype: DTypeLike = np.float64) -> Array:
    array = empty(shape, dtype)
    array.fill(value)
    return array


def copy(array: Array) -> Array:
    """A copy in C order."""
    copied = empty(array.shape, array.dtype)
    copied[...] = array
    return copied
