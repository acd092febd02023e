"""Counts the detections that rank before each hit, which is all that precision needs of them.

Most detections match nothing, and their order among themselves changes no figure. So only hits are
sorted. They cut each class's ranking into gaps, one before each hit and one after the last, and one
pass over the table counts the detections in each gap. To find a gap, the class's range of scores is
cut into buckets that say which hits they hold. Most hold none, and the others are searched.
"""

from libc.math cimport INFINITY, fabs

import numpy as np

from fastmap import memory

from fastmap.kernels.prefetch cimport prefetch
from fastmap.kernels.types cimport flag_t, index_t, larger, offset_t, smaller

cdef enum:
    BLOCK = 256  # Each step takes this many detections, so that their waits for memory overlap.

cpdef enum:
    BUCKETS_PER_HIT = 3

ctypedef struct Search:
    index_t owner, first, size

ctypedef struct Ruler:
    double top, scale, last
    offset_t first_bucket


cdef inline Ruler ruler_of(
    const offset_t[::1] hit_starts, const double[::1] scores, Py_ssize_t category
) noexcept nogil:
    cdef offset_t start = hit_starts[category], count = hit_starts[category + 1] - start
    cdef Ruler ruler = Ruler(0, 0, count * BUCKETS_PER_HIT, start * BUCKETS_PER_HIT + 2 * category)
    if count:
        ruler.top = scores[start]
        # Without fabs, a range from -0.0 to 0.0 would give a scale of -inf.
        ruler.scale = (ruler.last - 1) / fabs(ruler.top - scores[start + count - 1])
    return ruler


cdef inline offset_t bucket_of(const Ruler* ruler, double score) noexcept nogil:
    """Never decreases as the score falls. A NaN, from a range of 0 or too wide, gives the first."""
    cdef double place = larger((ruler.top - score) * ruler.scale, 0)
    return ruler.first_bucket + <offset_t>smaller(place, ruler.last)


def fill_buckets(ranking, Py_ssize_t first, Py_ssize_t stop, index_t[::1] buckets):
    """For a run of classes, write how many of the ranking's hits lie before each zeroed bucket.

    A class has BUCKETS_PER_HIT for each hit, one for lower scores, and an entry for its end.
    """
    cdef const offset_t[::1] hit_starts = ranking.hit_starts
    cdef const double[::1] scores = ranking.scores
    cdef Py_ssize_t category, i
    cdef Ruler ruler
    with nogil:
        for category in range(first, stop):
            ruler = ruler_of(hit_starts, scores, category)
            buckets[ruler.first_bucket] = hit_starts[category]
            for i in range(hit_starts[category], hit_starts[category + 1]):
                buckets[bucket_of(&ruler, scores[i]) + 1] += 1
            for i in range(ruler.first_bucket, ruler.first_bucket + <offset_t>ruler.last + 1):
                buckets[i + 1] += buckets[i]


def count_gaps(ranking, Py_ssize_t band_count, Py_ssize_t cap, Py_ssize_t start, Py_ssize_t stop):
    """Count the table's positions from start to stop whose rank is below `cap`.

    Return the counts by [band, hit + class], flags for the bands that occur, and each class's top
    score. A detection counts after its own hits. Bands from `band_count` on share the last row.
    """
    table = ranking.table
    cdef const index_t[::1] categories = table.categories, ranks = table.ranks
    cdef const flag_t[::1] bands = table.bands
    cdef const index_t[::1] turns = ranking.turns, hit_turns = ranking.hit_turns
    cdef const index_t[::1] buckets = ranking.buckets
    cdef const double[::1] scores = table.scores, hit_scores = ranking.scores
    cdef const offset_t[::1] hit_starts = ranking.hit_starts
    cdef Py_ssize_t classes = hit_starts.shape[0] - 1
    outputs = (
        memory.zeros((band_count + 1, hit_scores.shape[0] + classes), np.int32),
        np.zeros(band_count + 1, np.uint8),
        np.full(classes, -INFINITY),
    )
    cdef index_t[:, ::1] counts = outputs[0]
    cdef flag_t[::1] occurs = outputs[1]
    cdef double[::1] tops = outputs[2]
    cdef double[:, ::1] ruler_memory = np.empty((classes + 1, sizeof(Ruler) // sizeof(double)))
    cdef Ruler* rulers = <Ruler*>&ruler_memory[0, 0]
    cdef bint is_capped = cap < 2**31 - 1, has_turns = turns is not None, is_before
    cdef const index_t* own_buckets[BLOCK]
    cdef index_t* cells[BLOCK]
    cdef index_t positions[BLOCK]
    cdef Search[BLOCK] searches
    cdef Search search
    cdef Py_ssize_t i, count, open_, left, position, category, band, middle
    cdef index_t turn, passed
    cdef double score
    with nogil:
        for i in range(classes):
            rulers[i] = ruler_of(hit_starts, hit_scores, i)
        while start < stop:
            count = open_ = 0
            for position in range(start, min(start + BLOCK, stop)):
                category, score = categories[position], scores[position]
                if category < 0 or is_capped and ranks[position] >= cap:
                    continue
                if score > tops[category]:
                    tops[category] = score
                band = min(bands[position], band_count)
                occurs[band] = True
                positions[count], cells[count] = position, &counts[band, category]
                own_buckets[count] = &buckets[bucket_of(&rulers[category], score)]
                prefetch(own_buckets[count])
                count += 1
            start += BLOCK
            for i in range(count):
                search = Search(i, own_buckets[i][0], own_buckets[i][1] - own_buckets[i][0])
                cells[i] += search.first
                prefetch(cells[i])
                searches[open_] = search
                open_ += search.size != 0
            while open_:  # One step of every binary search in turn, which needs no branch.
                left = 0
                for i in range(open_):
                    search = searches[i]
                    position, middle = positions[search.owner], search.first + (search.size >> 1)
                    score, turn = scores[position], turns[position] if has_turns else position
                    is_before = (hit_scores[middle] > score) | (
                        (hit_scores[middle] >= score) & (hit_turns[middle] <= turn)
                    )
                    passed = ((search.size >> 1) + 1) & -is_before
                    cells[search.owner] += passed
                    search.first += passed
                    search.size = (search.size - is_before) >> 1
                    searches[left] = search
                    left += search.size != 0
                open_ = left
            for i in range(count):
                cells[i][0] += 1
    return outputs


def add_up_gaps(
    list rows, const offset_t[::1] hit_starts, const flag_t[::1] bands, const flag_t[::1] counted
):
    """The columns of `Standings`, from the rows that `count_gaps` gave for the counted bands."""
    cdef Py_ssize_t category, i, classes = hit_starts.shape[0] - 1, hits = hit_starts[classes]
    outputs = np.zeros(classes + 1, np.int64), memory.zeros(hits + classes, np.int32)
    own_flags = np.empty(hits, np.uint8)
    cdef offset_t[::1] starts = outputs[0]
    cdef index_t[::1] places = outputs[1]
    cdef flag_t[::1] own = own_flags
    cdef const index_t[::1] row
    cdef index_t total = 0
    for row in rows:
        with nogil:
            for i in range(hits + classes):
                places[i] += row[i]
    with nogil:
        for category in range(classes):
            for i in range(hit_starts[category], hit_starts[category + 1]):
                total += places[i + category]
                places[i], own[i] = total, counted[bands[i]]
            total += places[hit_starts[category + 1] + category]
            starts[category + 1] = total
    return outputs[0], outputs[1][:hits], own_flags
