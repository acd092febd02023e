"""The form in which every mask kernel holds a mask.

Pixels are read down each column, from the left. Runs of background and foreground take turns,
background first, and a mask lists the position at which each one stops. So foreground lies from
ends[0] to ends[1], from ends[2] to ends[3], and so on. Runs may be empty.

Whatever fills a Mask proves that its runs add up to its size, so whatever reads one checks nothing.
"""

cimport cython
from libc.stdlib cimport calloc, free, realloc

from fastmap.errors import InputError


@cython.final
@cython.freelist(4)
cdef class MaskPool:
    """Blank masks, whose memory is freed with the pool. Made by `new_pool`."""

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.count):
            free(self.masks[i].ends)
        if self.masks != self.few:
            free(self.masks)


cdef MaskPool new_pool(Py_ssize_t count):
    cdef MaskPool pool = MaskPool.__new__(MaskPool)
    pool.masks = &pool.few[0] if count <= FEW_MASKS else <Mask*>calloc(count, sizeof(Mask))
    if not pool.masks:
        raise MemoryError
    pool.count = count
    return pool


cdef int reserve(Mask* mask, Py_ssize_t count) except -1 nogil:
    """Make room for `count` runs, keeping those that are there."""
    if count <= mask.capacity:
        return 0
    count = max(count, 2 * mask.capacity)
    cdef pixel_t* ends = <pixel_t*>realloc(mask.ends, count * sizeof(pixel_t))
    if not ends:
        raise MemoryError
    mask.ends, mask.capacity = ends, count
    return 0


cdef void release(Mask* mask) noexcept nogil:
    free(mask.ends)
    mask[0] = blank(mask.height, mask.width)


cdef int set_size(Mask* mask, pixel_t height, pixel_t width) except -1 nogil:
    if not (0 <= height <= LONGEST_SIDE and 0 <= width <= LONGEST_SIDE):
        with gil:
            raise InputError(
                f"the mask's size is [{height}, {width}], "
                f"but each side must be from 0 to {<int>LONGEST_SIDE:,} pixels"
            )
    mask.height, mask.width = height, width
    return 0


cdef int refuse_total(const Mask* mask, double total) except -1:
    raise InputError(
        f"the runs in the segmentation's counts add up to {total:,.0f} pixels, but its size "
        f"[{mask.height}, {mask.width}] holds {mask.height * mask.width:,}"
    )


cdef int read_lengths(const double* lengths, Py_ssize_t count, Mask* mask) except -1 nogil:
    """Fill a mask of known size from a plain list of run lengths."""
    cdef double length, total = 0
    cdef Py_ssize_t i
    reserve(mask, count)
    for i in range(count):
        length = lengths[i]
        if not (0 <= length <= 2.0 ** 53 and length == <pixel_t>length):
            with gil:
                raise InputError(
                    f"the segmentation's counts hold {length:g} at position {i}, "
                    "but a run's length must be a whole number from 0 up"
                )
        total += length
        mask.ends[i] = <pixel_t>min(total, 2.0 ** 53)
    if total != mask.height * mask.width:
        with gil:
            refuse_total(mask, total)
    mask.count = count
    return 0


cdef pixel_t area_of(const Mask* mask) noexcept nogil:
    cdef pixel_t area = 0
    cdef Py_ssize_t i
    for i in range(mask.count // 2):
        area += mask.ends[2 * i + 1] - mask.ends[2 * i]
    return area


cdef Extent extent_of(const Mask* mask) noexcept nogil:
    cdef Tally tally = new_tally(mask.height)
    cdef Py_ssize_t i
    for i in range(mask.count // 2):
        count_run(&tally, mask.ends[2 * i], mask.ends[2 * i + 1])
    return extent_from(&tally)
