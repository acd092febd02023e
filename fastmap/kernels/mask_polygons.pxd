from fastmap.kernels.mask_runs cimport Extent, Mask
from fastmap.kernels.types cimport offset_t


cdef int check_polygons(
    const double* numbers, const offset_t* parts, Py_ssize_t count, const Mask* mask, Extent* bounds
) except -1 nogil
cdef int draw_polygons(
    const double* numbers, const offset_t* parts, Py_ssize_t count, Mask* mask
) except -1 nogil
