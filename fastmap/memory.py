"""Allocates large working arrays on huge pages.

The first touch of each 4 KB page costs more than the work that kernels do on it, and a 2 MB page
costs a fraction of the small ones that it replaces.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from fastmap.tables import Array

_HUGE_PAGE = 2 << 20
_WORTH_A_HUGE_PAGE = 1_000_000


def empty(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Like `np.empty`. Pages that are never written cost nothing."""
    size = int(math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    if size < _WORTH_A_HUGE_PAGE:
        return np.empty(shape, dtype)
    # NumPy asks for huge pages from 4 MB up, and only whole aligned ones are granted.
    block = np.empty(size + 2 * _HUGE_PAGE, np.uint8)
    skip = -block.__array_interface__["data"][0] % _HUGE_PAGE
    return block[skip : skip + size].view(dtype).reshape(shape)


def full(shape: int | tuple[int, ...], value: float, dtype: DTypeLike = np.float64) -> Array:
    array = empty(shape, dtype)
    array.fill(value)
    return array


def copy(array: Array) -> Array:
    """A copy in C order."""
    copied = empty(array.shape, array.dtype)
    copied[...] = array
    return copied
