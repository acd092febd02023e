from fastmap.kernels.mask_runs cimport Extent, Mask, pixel_t
from fastmap.kernels.types cimport larger, smaller


cdef int combine(const Mask* a, const Mask* b, bint intersect, Mask* out) except -1 nogil
cdef pixel_t shared_area(const Mask* a, const Mask* b) noexcept nogil


cdef inline double shared_box_area(const Extent* a, const Extent* b) noexcept nogil:
    cdef double width = smaller(a.x + a.width, b.x + b.width) - larger(a.x, b.x)
    cdef double height = smaller(a.y + a.height, b.y + b.height) - larger(a.y, b.y)
    return width * height if width > 0 and height > 0 else 0


cdef inline double overlap_ratio(
    double shared, double detection_area, double object_area, bint crowd
) noexcept nogil:
    if shared == 0:
        return 0
    return shared / (detection_area if crowd else detection_area + object_area - shared)
