from libc.stdint cimport int64_t

ctypedef int64_t pixel_t  # A count of pixels, or a position: column * height + row.

cdef enum:
    SIDE_BITS = 20
    LONGEST_SIDE = 1 << 20

cdef struct Mask:
    pixel_t height, width
    pixel_t* ends  # Where each run stops. Never falling, and the last is height * width.
    Py_ssize_t count, capacity

cdef struct Extent:
    double x, y, width, height, area


cdef class MaskPool:
    cdef Mask* masks
    cdef Py_ssize_t count


cdef inline Mask blank(pixel_t height, pixel_t width) noexcept nogil:
    cdef Mask mask
    mask.height, mask.width, mask.ends, mask.count, mask.capacity = height, width, NULL, 0, 0
    return mask


cdef int reserve(Mask* mask, Py_ssize_t count) except -1 nogil
cdef void release(Mask* mask) noexcept nogil
cdef int set_size(Mask* mask, pixel_t height, pixel_t width) except -1 nogil
cdef int refuse_total(const Mask* mask, double total) except -1
cdef int read_lengths(const double* lengths, Py_ssize_t count, Mask* mask) except -1 nogil
cdef pixel_t area_of(const Mask* mask) noexcept nogil
cdef Extent extent_of(const Mask* mask) noexcept nogil
