from libc.stdint cimport int64_t

ctypedef int64_t pixel_t  # A count of pixels, or a position: column * height + row.

cdef enum:
    SIDE_BITS = 20
    LONGEST_SIDE = 1 << 20
    FEW_MASKS = 3

cdef struct Mask:
    pixel_t height, width
    pixel_t* ends  # Where each run stops. Never falling, and the last is height * width.
    Py_ssize_t count, capacity

cdef struct Extent:
    double x, y, width, height, area

cdef struct Tally:  # An extent in the making.
    pixel_t height, area, first, last, top, bottom, column_start

cdef struct Joiner:  # A mask in the making.
    pixel_t* next_end
    pixel_t last_stop

cdef extern from *:  # Cython's own hints to the compiler.
    bint likely(bint condition) noexcept nogil
    bint unlikely(bint condition) noexcept nogil


cdef class MaskPool:
    cdef Mask* masks
    cdef Py_ssize_t count
    cdef Mask[FEW_MASKS] few


cdef inline Mask blank(pixel_t height, pixel_t width) noexcept nogil:
    cdef Mask mask
    mask.height, mask.width, mask.ends, mask.count, mask.capacity = height, width, NULL, 0, 0
    return mask


cdef inline void join_run(Joiner* joiner, pixel_t start, pixel_t stop) noexcept nogil:
    """Add foreground that starts no sooner than the last did. Runs that touch become one."""
    if stop <= joiner.last_stop or unlikely(start >= stop):
        return
    if start > joiner.last_stop:
        joiner.next_end[0] = start
        joiner.next_end += 2
    (joiner.next_end - 1)[0] = joiner.last_stop = stop


cdef inline void finish_joining(Joiner* joiner, Mask* mask) noexcept nogil:
    joiner.next_end[0] = mask.height * mask.width
    mask.count = joiner.next_end - mask.ends + (joiner.last_stop != joiner.next_end[0])


cdef inline Tally new_tally(pixel_t height) noexcept nogil:
    return Tally(height, 0, 0, 0, height, 0, -2 * height)


cdef inline void count_run(Tally* tally, pixel_t start, pixel_t stop) noexcept nogil:
    """Take in the next run of foreground."""
    if unlikely(start == stop):
        return
    # A run nearly always starts in the same column as the last or the next, which saves a division.
    cdef pixel_t next_column = tally.column_start + tally.height
    tally.column_start = next_column if start >= next_column else tally.column_start
    if unlikely(start - tally.column_start >= tally.height):
        tally.column_start = start - start % tally.height
        if not tally.area:
            tally.first = start
    tally.top = min(tally.top, start - tally.column_start)
    tally.bottom = max(tally.bottom, stop - tally.column_start)
    tally.area += stop - start
    tally.last = stop


cdef inline Extent extent_from(const Tally* tally) noexcept nogil:
    """The area and the tightest box, which is all zeros for an empty mask."""
    if not tally.area:
        return Extent(0, 0, 0, 0, 0)
    cdef pixel_t left = tally.first // tally.height, right = (tally.last - 1) // tally.height + 1
    if tally.bottom > tally.height:  # A run carries on at the top of the next column.
        return Extent(left, 0, right - left, tally.height, tally.area)
    return Extent(left, tally.top, right - left, tally.bottom - tally.top, tally.area)


cdef MaskPool new_pool(Py_ssize_t count)
cdef int reserve(Mask* mask, Py_ssize_t count) except -1 nogil
cdef void release(Mask* mask) noexcept nogil
cdef int set_size(Mask* mask, pixel_t height, pixel_t width) except -1 nogil
cdef int refuse_total(const Mask* mask, double total) except -1
cdef int read_lengths(const double* lengths, Py_ssize_t count, Mask* mask) except -1 nogil
cdef pixel_t area_of(const Mask* mask) noexcept nogil
cdef Extent extent_of(const Mask* mask) noexcept nogil
