"""Puts detections in the orders that matching and curves walk."""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

import numpy as np

from fastmap.kernels.prefetch cimport prefetch
from fastmap.kernels.sorting cimport descending_key, sort_by_key
from fastmap.kernels.types cimport flag_t, index_t, lanes_t, offset_t, sort_key_t
from fastmap.kernels.words cimport count_ones

cdef enum:
    LOOK_AHEAD = 96
    BLOCK = 512

ctypedef struct Cell:
    double last_score
    offset_t count

ctypedef struct Mark:
    uint32_t bits, first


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


def index_hits(
    const index_t[::1] detections, const index_t[::1] categories, uint32_t[:, ::1] marks,
    offset_t[::1] counts,
):
    """Count the hits of each class, and fill the zeroed `marks`, which stay small enough to cache.

    For each 32 detections they hold a bit for each one that has a hit, and the first of those hits.
    """
    cdef Py_ssize_t hit
    cdef index_t position
    with nogil:
        for hit in reversed(range(detections.shape[0])):
            position = detections[hit]
            marks[position >> 5, 0] |= 1U << (position & 31)
            marks[position >> 5, 1] = hit
            counts[categories[position]] += 1


def follow_order(ranking, Py_ssize_t first, Py_ssize_t stop, const uint32_t[:, ::1] all_marks):
    """Fill a Ranking's columns for a run of classes whose `order` is sorted.

    The reads leap all over the table. Taking a block at a time lets them overlap.
    """
    table, hits = ranking.table, ranking.table.hits
    cdef const index_t[::1] order = ranking.order, ranks = table.ranks, detections = hits.detections
    cdef const flag_t[::1] bands = table.bands
    cdef const lanes_t[:, ::1] true = hits.true, absorbed = hits.absorbed
    cdef flag_t[::1] ranked_bands = ranking.bands
    cdef index_t[::1] hit_order = ranking.hit_order, hit_places = ranking.hit_places
    cdef index_t[::1] hit_ranks = ranking.hit_ranks
    cdef lanes_t[:, ::1] ranked_true = ranking.true, ranked_absorbed = ranking.absorbed
    cdef Py_ssize_t start = ranking.starts[first], end = ranking.starts[stop]
    cdef Py_ssize_t out = ranking.hit_starts[first], place, count, i, hit, word
    cdef const Mark* marks = <const Mark*>&all_marks[0, 0]
    cdef Mark mark
    cdef index_t position
    cdef index_t places[BLOCK]
    cdef index_t nearest[BLOCK]
    with nogil:
        while start < end:
            count = 0
            for place in range(start, min(start + BLOCK, end)):
                position = order[place]
                ranked_bands[place], places[count] = bands[position], place
                count += marks[position >> 5].bits >> (position & 31) & 1
            for i in range(count):
                position = order[places[i]]
                mark = marks[position >> 5]
                hit = mark.first + count_ones(mark.bits & ((1U << (position & 31)) - 1))
                nearest[i] = hit
                prefetch(&detections[hit])
                prefetch(&true[hit, 0])
                prefetch(&absorbed[hit, 0])
                prefetch(&ranks[position])
            for i in range(count):
                place, hit, position = places[i], nearest[i], order[places[i]]
                while detections[hit] < position:  # Some before it have several hits.
                    hit += 1
                while hit < detections.shape[0] and detections[hit] == position:
                    hit_order[out], hit_places[out], hit_ranks[out] = hit, place, ranks[position]
                    for word in range(true.shape[1]):
                        ranked_true[out, word] = true[hit, word]
                        ranked_absorbed[out, word] = absorbed[hit, word]
                    out += 1
                    hit += 1
            start += BLOCK
