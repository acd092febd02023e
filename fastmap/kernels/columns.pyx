"""Single passes over one column: checking values, sizing areas, and grouping rows."""

import numpy as np

from fastmap.kernels.bands cimport BAND_BLOCK, band_block
from fastmap.kernels.types cimport flag_t, index_t, offset_t


def all_finite(const double[:] values):
    cdef Py_ssize_t row
    cdef bint finite = True
    with nogil:
        for row in range(values.shape[0]):
            finite &= values[row] * 0.0 == 0.0
    return finite


def count_edges(const double[::1] values, const double[::1] edges, flag_t[::1] counts):
    """Write how many of the edges each value reaches."""
    cdef Py_ssize_t start = 0, size
    with nogil:
        while start < values.shape[0]:
            size = min(<Py_ssize_t>BAND_BLOCK, values.shape[0] - start)
            band_block(&values[start], size, edges, &counts[start])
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
    offset_t[::1] places, index_t[::1] rows,
):
    """Write the same rows from each group's place on."""
    cdef Py_ssize_t i, row, place
    cdef bint direct = visit is None
    with nogil:
        if direct and comes_in_runs(groups):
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
