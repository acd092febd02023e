"""Turns the arrays that users pass into the types that kernels take."""

from typing import Any

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.tables import Array

MOST_OUTPUT_CELLS = 2**31


def widened(tensor: Any) -> Any:
    """NumPy lacks bfloat16 and float8, and float32 holds every narrower float exactly."""
    name = str(tensor.dtype)
    return tensor.float() if "float16" in name or "float8" in name else tensor


def unwrapped(values: Any) -> Any:
    """A tensor on any device as an array, and masked values as NaN. The rest stays as it is."""
    if hasattr(values, "detach"):
        tensor = widened(values.detach()).cpu()
        return (tensor.resolve_neg() if hasattr(tensor, "resolve_neg") else tensor).numpy()
    # `np.asarray` would reveal whatever lies under the mask.
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.ma.is_masked(values):
        return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)
    return values


def finite_array(values: Any, name: str, dimensions: int) -> Array:
    """`values` as aligned float64, refused unless finite and of the given dimensions."""
    try:
        array = np.asarray(unwrapped(values))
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
