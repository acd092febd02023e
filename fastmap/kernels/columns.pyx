"""Single passes over one column: finding ids, grouping rows, and sizing areas."""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

from fastmap.kernels.sorting cimport descending_key
from fastmap.kernels.types cimport flag_t, index_t, offset_t, sort_key_t

ctypedef fused code_t:
    int32_t
    int64_t
    double


cdef inline uint64_t first_slot(int64_t number, uint64_t mask) noexcept nogil:
    return ((<uint64_t>number * 0x9E3779B97F4A7C15ULL) >> 32) & mask


def hash_ids(const int64_t[::1] ids):
    """An open-addressing table of the positions of distinct ids, at most a quarter full."""
    table = np.full(max(1024, 4 << int(ids.shape[0]).bit_length()), -1, np.int32)
    cdef index_t[::1] slots = table
    cdef uint64_t slot, mask = slots.shape[0] - 1
    cdef Py_ssize_t position
    with nogil:
        for position in range(ids.shape[0]):
            slot = first_slot(ids[position], mask)
            while slots[slot] >= 0:
                slot = (slot + 1) & mask
            slots[slot] = position
    return table


def find_ids(
    const code_t[:] codes, const int64_t[::1] ids, const index_t[::1] slots, index_t[::1] positions
):
    """Write each code's position among `ids`, or -1."""
    cdef uint64_t slot, mask = slots.shape[0] - 1
    cdef Py_ssize_t row
    cdef int64_t number
    # Where ids come in runs, as images do, the branch is foreseen and saves the look-up.
    cdef bint in_runs = codes.shape[0] > 3 and codes[0] == codes[1] == codes[2] == codes[3]
    with nogil:
        for row in range(codes.shape[0]):
            if in_runs and row and codes[row] == codes[row - 1]:
                positions[row] = positions[row - 1]
                continue
            if code_t is double:
                if not (-2.0**63 <= codes[row] < 2.0**63 and <int64_t>codes[row] == codes[row]):
                    positions[row] = -1
                    continue
            number = <int64_t>codes[row]
            slot = first_slot(number, mask)
            while slots[slot] >= 0 and ids[slots[slot]] != number:
                slot = (slot + 1) & mask
            positions[row] = slots[slot]


def all_finite(const double[:] values):
    cdef Py_ssize_t row
    cdef bint finite = True
    with nogil:
        for row in range(values.shape[0]):
            finite &= values[row] * 0.0 == 0.0
    return finite


def count_edges(const double[::1] values, const double[::1] edges, flag_t[::1] counts):
    """Write how many of the edges each value reaches."""
    cdef Py_ssize_t start = 0, size, i, edge
    cdef double block[256]  # Counting a block edge by edge, in doubles, lets compilers vectorise.
    with nogil:
        while start < values.shape[0]:
            size = min(256, values.shape[0] - start)
            for i in range(size):
                block[i] = 0.0
            for edge in range(edges.shape[0]):
                for i in range(size):
                    block[i] += 1.0 if values[start + i] >= edges[edge] else 0.0
            for i in range(size):
                counts[start + i] = <int>block[i]
            start += size


cdef inline bint comes_in_runs(const index_t[::1] groups) noexcept nogil:
    """A guess from the first rows. Taking a run at once is only quicker, never different."""
    return groups.shape[0] > 3 and groups[0] == groups[1] == groups[2] == groups[3]


cdef inline Py_ssize_t run_end(
    const index_t* groups, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t end = start + 1
    while end < stop and groups[end] == groups[start]:
        end += 1
    return end


def count_groups(
    const index_t[::1] groups, const index_t[::1] visit, Py_ssize_t start, Py_ssize_t stop,
    offset_t[::1] counts,
):
    """Count the rows visit[start:stop], or start to stop, by group. Negative groups are skipped."""
    cdef Py_ssize_t i
    cdef bint direct = visit is None
    cdef index_t group
    with nogil:
        if direct and comes_in_runs(groups):
            while start < stop:
                i = run_end(&groups[0], start, stop)
                if groups[start] >= 0:
                    counts[groups[start]] += i - start
                start = i
        for i in range(start, stop):
            group = groups[i if direct else visit[i]]
            if group >= 0:
                counts[group] += 1


def scatter_groups(
    const index_t[::1] groups, const index_t[::1] visit, Py_ssize_t start, Py_ssize_t stop,
    offset_t[::1] places, index_t[::1] rows, const double[:] scores, sort_key_t[::1] keys,
):
    """Write the same rows from each group's place on, with their scores' sort keys if given."""
    cdef Py_ssize_t i, row, place
    cdef bint direct = visit is None, scored = scores is not None
    with nogil:
        if direct and not scored and comes_in_runs(groups):
            while start < stop:
                i = run_end(&groups[0], start, stop)
                if groups[start] >= 0:
                    place = places[groups[start]] - start
                    places[groups[start]] = place + i
                    for row in range(start, i):
                        rows[place + row] = row
                start = i
        for i in range(start, stop):
            row = i if direct else visit[i]
            if groups[row] >= 0:
                place = places[groups[row]]
                places[groups[row]] = place + 1
                rows[place] = row
                if scored:
                    keys[place] = descending_key(scores[row])


def in_cells(
    const index_t[::1] images, const index_t[::1] categories, const offset_t[::1] cell_starts,
    const index_t[::1] cell_categories, Py_ssize_t category_count, flag_t[::1] found,
):
    """Flag the rows whose class is among the cell_categories of their image."""
    cdef index_t[::1] listed_by = np.full(category_count, -1, np.int32)
    cdef Py_ssize_t row, cell
    cdef index_t image = -1
    with nogil:
        for row in range(images.shape[0]):
            found[row] = False
            if images[row] < 0 or categories[row] < 0:
                continue
            if images[row] != image:
                image = images[row]
                for cell in range(cell_starts[image], cell_starts[image + 1]):
                    listed_by[cell_categories[cell]] = image
            found[row] = listed_by[categories[row]] == image
