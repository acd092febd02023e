from fastmap.kernels.mask_runs cimport MaskPool


cdef MaskPool read_all(rles, bint one_size)
