from libc.stdint cimport uint8_t

from fastmap.kernels.mask_runs cimport Mask


cdef void paint(const Mask* mask, uint8_t* pixels) noexcept nogil
