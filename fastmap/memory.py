"""Allocates working arrays on the size of page that is cheapest to touch.

Touching fresh memory costs as much as the work that kernels do on it. NumPy asks for 2 MB pages
from 4 MB up. They are cheap if the system has some at hand, but cost nearly four times as much as
small pages when a virtual machine must fetch them back from its host. Small pages cost the same
each time, until so many are needed that they are cut from that same memory.
"""

import math
import mmap
import sys
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from fastmap.tables import Array

Shape = int | tuple[int, ...]

_ON_SMALL_PAGES = range(4 << 20, 128 << 20)  # Bytes.


def _allocate(shape: Shape, dtype: DTypeLike, otherwise: Callable[..., Array]) -> Array:
    size = int(math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    if sys.platform == "linux" and size in _ON_SMALL_PAGES:
        with suppress(OSError):  # Out of memory, which NumPy then reports as MemoryError.
            return np.ndarray(shape, dtype, mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))
    return otherwise(shape, dtype)


def empty(shape: Shape, dtype: DTypeLike = np.float64) -> Array:
    """Like `np.empty`. Pages that are never written cost nothing."""
    return _allocate(shape, dtype, np.empty)


def zeros(shape: Shape, dtype: DTypeLike = np.float64) -> Array:
    return _allocate(shape, dtype, np.zeros)


def full(shape: Shape, value: float, dtype: DTypeLike = np.float64) -> Array:
    array = empty(shape, dtype)
    array.fill(value)
    return array


def copy(array: Array) -> Array:
    """A copy in C order."""
    copied = empty(array.shape, array.dtype)
    copied[...] = array
    return copied
