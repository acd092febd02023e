"""Two masks of one size: their union, their intersection, and the pixels they share."""

from fastmap.kernels.mask_runs cimport Mask, pixel_t, reserve


cdef int combine(const Mask* a, const Mask* b, bint intersect, Mask* out) except -1 nogil:
    """Write the union or the intersection, with no empty run but perhaps the first."""
    reserve(out, a.count + b.count + 1)
    cdef const pixel_t* a_ends = a.ends
    cdef const pixel_t* b_ends = b.ends
    cdef pixel_t* ends = out.ends
    cdef pixel_t pixels = a.height * a.width, position
    cdef Py_ssize_t i = 0, j = 0, count = 0, inside
    # An odd number of ends passed means foreground. Both lists stop at `pixels`.
    while pixels:
        position = min(a_ends[i], b_ends[j])
        if position == pixels:
            break
        if a_ends[i] == position:
            i += 1
        else:
            j += 1
        inside = (i & j if intersect else i | j) & 1
        if inside != count & 1:
            if count and ends[count - 1] == position:
                count -= 1
            else:
                ends[count] = position
                count += 1
    ends[count] = pixels
    out.height, out.width, out.count = a.height, a.width, count + 1
    return 0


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


cdef pixel_t shared_area(const Mask* a, const Mask* b) noexcept nogil:
    if a.count < 2 or b.count < 2:
        return 0
    if a.ends[0] > b.ends[0]:
        a, b = b, a
    cdef const pixel_t* a_run = first_past(a.ends, a.count // 2, b.ends[0])
    cdef const pixel_t* b_run = b.ends
    cdef const pixel_t* a_last = a.ends + a.count // 2 * 2 - 2
    cdef const pixel_t* b_last = b.ends + b.count // 2 * 2 - 2
    cdef pixel_t shared = 0, start
    while True:
        start = max(a_run[0], b_run[0])
        if a_run[1] <= b_run[1]:
            shared += max(a_run[1] - start, 0)
            if a_run == a_last:
                return shared
            a_run += 2
        else:
            shared += max(b_run[1] - start, 0)
            if b_run == b_last:
                return shared
            b_run += 2
