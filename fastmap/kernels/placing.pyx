"""Moves whole groups of rows from one column into another."""

from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from fastmap.kernels.types cimport offset_t


def place_groups(
    const uint8_t[::1] source, const offset_t[::1] starts, const offset_t[::1] places,
    Py_ssize_t row_bytes, uint8_t[::1] target,
):
    """Copy rows starts[g] to starts[g + 1] to row places[g] onwards, unless that is negative."""
    cdef Py_ssize_t group, size
    with nogil:
        for group in range(places.shape[0]):
            size = (starts[group + 1] - starts[group]) * row_bytes
            if size and places[group] >= 0:
                memcpy(&target[places[group] * row_bytes], &source[starts[group] * row_bytes], size)
