from libc.stdint cimport uint8_t

from fastmap.kernels.mask_runs cimport Extent, Mask

cdef enum Keep:  # What a reader is to keep of a string. The less, the quicker.
    ALL_RUNS
    ONLY_EXTENT
    ONLY_AREA


cdef int read_text(
    const uint8_t* text, Py_ssize_t length, Mask* mask, Keep keep, Extent* extent
) except -1 nogil
cdef bytes text_of(const Mask* mask)


cdef inline dict dict_of(const Mask* mask):
    return {"size": [mask.height, mask.width], "counts": text_of(mask)}
