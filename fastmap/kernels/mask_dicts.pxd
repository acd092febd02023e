from fastmap.kernels.mask_runs cimport MaskPool


cdef void* data_of(array) except? NULL
cdef int check_output(double size, str what) except -1
cdef MaskPool read_all(rles, bint one_size)
