from fastmap.kernels.mask_runs cimport Mask


cdef inline double* numbers_in(Mask* buffer) noexcept:
    return <double*>buffer.ends


cdef int check_output(double size, str what) except -1
cdef int read_size(height, width, Mask* mask) except -1
cdef Py_ssize_t read_numbers(values, str what, Mask* buffer) except -1
cdef Py_ssize_t read_boxes(boxes, Mask* buffer) except -1
