"""Two masks of one size: their union, their intersection, and the pixels they share."""

from fastmap.kernels.mask_runs cimport Joiner, Mask, finish_joining, join_run, pixel_t, reserve


cdef inline const pixel_t* past_foreground(const Mask* mask) noexcept nogil:
    return mask.ends + mask.count // 2 * 2


cdef inline const pixel_t* first_past(
    const pixel_t* runs, Py_ssize_t count, pixel_t position
) noexcept nogil:
    """Among `count` (start, stop) pairs, the first to stop past `position`, or else the last."""
    cdef Py_ssize_t half
    while count > 1:
        half = count // 2
        runs += 2 * half if runs[2 * half - 1] <= position else 0
        count -= half
    return runs


cdef inline pixel_t overlap(const Mask* a, const Mask* b, Joiner* joiner) noexcept nogil:
    """Count the pixels that both masks hold, and give them to the joiner if there is one."""
    if a.count < 2 or b.count < 2:
        return 0
    if a.ends[0] > b.ends[0]:
        a, b = b, a
    cdef const pixel_t* a_run = first_past(a.ends, a.count // 2, b.ends[0])
    cdef const pixel_t* b_run = b.ends
    cdef const pixel_t* a_stop = past_foreground(a)
    cdef const pixel_t* b_stop = past_foreground(b)
    cdef pixel_t shared = 0, start
    while True:
        start = max(a_run[0], b_run[0])
        if joiner:
            join_run(joiner, start, min(a_run[1], b_run[1]))
        if a_run[1] <= b_run[1]:
            shared += max(a_run[1] - start, 0)
            a_run += 2
            if a_run == a_stop:
                return shared
        else:
            shared += max(b_run[1] - start, 0)
            b_run += 2
            if b_run == b_stop:
                return shared


cdef inline void unite(const Mask* a, const Mask* b, Joiner* joiner) noexcept nogil:
    cdef const pixel_t* a_run = a.ends
    cdef const pixel_t* b_run = b.ends
    cdef const pixel_t* a_stop = past_foreground(a)
    cdef const pixel_t* b_stop = past_foreground(b)
    while a_run != a_stop and b_run != b_stop:
        if a_run[0] <= b_run[0]:
            join_run(joiner, a_run[0], a_run[1])
            a_run += 2
        else:
            join_run(joiner, b_run[0], b_run[1])
            b_run += 2
    if a_run == a_stop:
        a_run, a_stop = b_run, b_stop
    while a_run != a_stop:
        join_run(joiner, a_run[0], a_run[1])
        a_run += 2


cdef pixel_t shared_area(const Mask* a, const Mask* b) noexcept nogil:
    return overlap(a, b, NULL)


cdef int combine(const Mask* a, const Mask* b, bint intersect, Mask* out) except -1 nogil:
    """Write the union or the intersection, with no empty run but perhaps the first."""
    reserve(out, a.count + b.count + 1)
    out.height, out.width = a.height, a.width
    cdef Joiner joiner = Joiner(out.ends, -1)
    if intersect:
        overlap(a, b, &joiner)
    else:
        unite(a, b, &joiner)
    finish_joining(&joiner, out)
    return 0
