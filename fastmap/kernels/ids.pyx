"""Finds numeric ids among the listed ones."""

import numpy as np


def hash_ids(const int64_t[::1] ids):
    """An open-addressing table of the positions of distinct ids, at most a quarter full."""
    filled = np.full(max(1024, 4 << int(ids.shape[0]).bit_length()), -1, np.int32)
    cdef index_t[::1] slots = filled
    cdef IdTable table = id_table(ids, slots)
    cdef Py_ssize_t position
    with nogil:
        for position in range(ids.shape[0]):
            slots[slot_of(&table, ids[position])] = position
    return filled


def find_ids(
    const code_t[:] codes, const int64_t[::1] ids, const index_t[::1] slots, index_t[::1] positions
):
    """Write each code's position among `ids`, or -1."""
    cdef IdTable table = id_table(ids, slots)
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            positions[row] = position_of(&table, codes[row])
