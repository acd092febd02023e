"""The widths that kernels agree on."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

ctypedef int32_t index_t  # A row, an image or a class. Negative means none.
ctypedef int64_t offset_t  # A position in a flat buffer, which may pass 2^31.
ctypedef uint64_t sort_key_t  # Sorts in ascending order.
ctypedef uint64_t lanes_t  # One bit for each (area range, threshold).
ctypedef uint8_t flag_t  # A NumPy bool, or a small code.


# Comparisons, because fmin and fmax handle NaN and are several times slower for it.
cdef inline double smaller(double a, double b) noexcept nogil:
    return a if a < b else b


cdef inline double larger(double a, double b) noexcept nogil:
    return a if a > b else b
