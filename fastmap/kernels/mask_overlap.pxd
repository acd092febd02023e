from fastmap.kernels.boxes cimport Box
from fastmap.kernels.mask_runs cimport Extent, Mask, pixel_t


cdef int combine(const Mask* a, const Mask* b, bint intersect, Mask* out) except -1 nogil
cdef pixel_t shared_area(const Mask* a, const Mask* b) noexcept nogil


cdef inline Box corners(Extent extent) noexcept nogil:
    """The mask's box, with the mask's own area."""
    return Box(extent.x, extent.y, extent.x + extent.width, extent.y + extent.height, extent.area)
