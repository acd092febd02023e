from libc.math cimport NAN

from fastmap.kernels.types cimport flag_t

cdef enum:
    BAND_BLOCK = 256


cdef inline double reaches(double area, double edge) noexcept nogil:
    return 1.0 if area >= edge else 0.0


cdef inline void band_block(
    const double* areas, Py_ssize_t size, const double[::1] edges, flag_t* bands
) noexcept nogil:
    """Write how many of the edges each area reaches, for at most BAND_BLOCK areas."""
    cdef Py_ssize_t i, edge = 0, last = edges.shape[0] - 1
    cdef double first, second, third
    cdef double counts[BAND_BLOCK]  # Counting in doubles lets compilers vectorise.
    for i in range(size):
        counts[i] = 0.0
    while edge <= last:  # Three edges a pass spare loads and stores. Nothing reaches a NaN.
        first = edges[edge]
        second = edges[edge + 1] if edge + 1 <= last else NAN
        third = edges[edge + 2] if edge + 2 <= last else NAN
        for i in range(size):
            counts[i] += (
                reaches(areas[i], first) + reaches(areas[i], second) + reaches(areas[i], third)
            )
        edge += 3
    for i in range(size):
        bands[i] = <int>counts[i]
