from libc.stdint cimport uint8_t

from fastmap.kernels.mask_runs cimport Extent, Mask


cdef int read_text(const uint8_t* text, Py_ssize_t length, Mask* mask) except -1 nogil
cdef int measure_text(
    const uint8_t* text, Py_ssize_t length, Mask* mask, Extent* extent
) except -1 nogil
cdef bytes text_of(const Mask* mask)
