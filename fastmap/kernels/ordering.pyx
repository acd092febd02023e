"""Puts detections in the orders that matching and curves walk."""

from libc.math cimport INFINITY

import numpy as np

from fastmap.kernels.prefetch cimport prefetch
from fastmap.kernels.sorting cimport descending_key, sort_by_key
from fastmap.kernels.types cimport flag_t, index_t, lanes_t, offset_t, sort_key_t

cdef enum:
    LOOK_AHEAD = 96

ctypedef struct Cell:
    double last_score
    offset_t count


def order_images(
    const offset_t[::1] starts, Py_ssize_t category_count, Py_ssize_t cell_cap,
    Py_ssize_t image_cap, const index_t[::1] row_categories, const double[:] row_scores,
    const flag_t[::1] row_bands, index_t[::1] rows, index_t[::1] categories, double[::1] scores,
    flag_t[::1] bands, index_t[::1] ranks,
):
    """Order each image's `rows` so that scores fall within each class, and fill the other columns.

    A rank is a place within the image and class. A detection past a cap gets class -1.
    """
    cdef Py_ssize_t image, start, stop, i, longest = 1, last = starts[starts.shape[0] - 1] - 1
    for image in range(starts.shape[0] - 1):
        longest = max(longest, starts[image + 1] - starts[image])
    cdef sort_key_t[::1] keys = np.empty(2 * longest, np.uint64)
    cdef index_t[::1] spare = np.empty(longest, np.int32)
    cdef double[:, ::1] cell_memory = np.empty((category_count + 1, 2))
    cdef Cell* cells = <Cell*>&cell_memory[0, 0] + 1  # Class -1 has a cell too.
    cdef Cell* cell
    cdef index_t row, ahead, category
    cdef double score
    cdef bint must_sort, out_of_order
    with nogil:
        for i in range(-1, category_count):
            cells[i] = Cell(INFINITY, 0)
        for image in range(starts.shape[0] - 1):
            start, stop = starts[image], starts[image + 1]
            # Detectors mostly write each class in order already, so walk first and sort on need.
            must_sort = stop - start > image_cap
            while True:
                if must_sort:
                    for i in range(start, stop):
                        keys[i - start] = descending_key(row_scores[rows[i]])
                    sort_by_key(&keys[0], &rows[start], stop - start, &keys[longest], &spare[0])
                out_of_order = False
                for i in range(start, stop):
                    row, ahead = rows[i], rows[min(i + LOOK_AHEAD, last)]
                    prefetch(&row_scores[ahead])
                    prefetch(&row_categories[ahead])
                    prefetch(&row_bands[ahead])
                    category, score = row_categories[row], row_scores[row]
                    cell = &cells[category]
                    out_of_order |= (score > cell.last_score) & (category >= 0)
                    categories[i], scores[i], ranks[i] = category, score, cell.count
                    cell.last_score = score
                    cell.count += 1
                    bands[i] = row_bands[row]
                for i in range(start, stop):
                    cells[categories[i]] = Cell(INFINITY, 0)
                if not out_of_order:
                    break
                must_sort = True
            if stop - start > min(cell_cap, image_cap):
                for i in range(start, stop):
                    categories[i] |= -((ranks[i] >= cell_cap) | (i - start >= image_cap))


def follow_hits(
    ranking, const index_t[::1] order, const double[::1] scores, Py_ssize_t start, Py_ssize_t stop
):
    """Fill a stretch of a Ranking's columns. `order` points into the table's hits and `scores`."""
    table, hits = ranking.table, ranking.table.hits
    cdef const index_t[::1] detections = hits.detections, ranks = table.ranks, turns = ranking.turns
    cdef const lanes_t[:, ::1] true = hits.true, absorbed = hits.absorbed
    cdef index_t[::1] positions = ranking.positions, ranked_ranks = ranking.ranks
    cdef index_t[::1] ranked_turns = ranking.hit_turns
    cdef const flag_t[::1] bands = table.bands
    cdef flag_t[::1] ranked_bands = ranking.bands
    cdef double[::1] ranked_scores = ranking.scores
    cdef lanes_t[:, ::1] ranked_true = ranking.true, ranked_absorbed = ranking.absorbed
    cdef Py_ssize_t i, word
    cdef bint has_turns = turns is not None
    with nogil:  # The reads leap all over the table. Short loops let them overlap.
        for i in range(start, stop):
            positions[i], ranked_scores[i] = detections[order[i]], scores[order[i]]
        for i in range(start, stop):
            ranked_ranks[i], ranked_bands[i] = ranks[positions[i]], bands[positions[i]]
            ranked_turns[i] = turns[positions[i]] if has_turns else positions[i]
        for word in range(true.shape[1]):
            for i in range(start, stop):
                ranked_true[i, word] = true[order[i], word]
                ranked_absorbed[i, word] = absorbed[order[i], word]
