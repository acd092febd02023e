"""Turns the arrays that users pass into the types that kernels take."""

from typing import Any

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.tables import Array

MOST_OUTPUT_CELLS = 2**31


def finite_array(values: Any, name: str, dimensions: int) -> Array:
    """`values` as aligned float64, refused unless finite and of the given dimensions."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        array = array.astype(np.float64, copy=not array.flags.aligned)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if array.shape == (0,):
        return array.reshape((0,) * dimensions)
    if array.ndim != dimensions:
        raise InputError(f"{name} must have {dimensions} dimensions, but has shape {array.shape}")
    finite = np.isfinite(array)
    if not finite.all():
        row = int(np.argwhere(~finite)[0, 0])
        raise InputError(f"{name}[{row}] is {shown(array[row])}, but must be finite")
    return array


def flag_array(flags: Any, name: str, length: int) -> Array:
    """`flags` as one bool for each of `length` items. None means all false."""
    if flags is None:
        return np.zeros(length, bool)
    array = finite_array(flags, name, 1) != 0
    if len(array) != length:
        raise InputError(f"{name} has {len(array)} values, but needs {length}")
    return array


def check_output_size(cells: int, what: str) -> None:
    if cells > MOST_OUTPUT_CELLS:
        raise InputError(f"{what} would hold {cells:,} values; the limit is {MOST_OUTPUT_CELLS:,}")
