from libc.float cimport DBL_MIN
from libc.math cimport fabs

from fastmap.kernels.types cimport larger, smaller

ctypedef struct Box:
    double left, top, right, bottom, area


cdef inline double flaw_at(const double[:, :] boxes, Py_ssize_t row) noexcept nogil:
    """0 for a finite box with no negative size, or else NaN or less than 0, so flaws can be summed.

    Zero times the sum is NaN unless all four are finite. An overflow only costs a look.
    """
    cdef double width = boxes[row, 2], height = boxes[row, 3], smallest = smaller(width, height)
    return (boxes[row, 0] + boxes[row, 1] + width + height) * 0.0 + (smallest - fabs(smallest))


cdef inline double area_at(const double[:, :] boxes, Py_ssize_t row) noexcept nogil:
    return larger(boxes[row, 2], 0.0) * larger(boxes[row, 3], 0.0)


cdef inline Box box_at(const double[:, :] boxes, Py_ssize_t row, double padding) noexcept nogil:
    """An x, y, width, height row as corners. Inclusive corners pad each size by 1."""
    cdef Box box
    cdef double width = boxes[row, 2] + padding, height = boxes[row, 3] + padding
    box.left, box.top = boxes[row, 0], boxes[row, 1]
    box.right, box.bottom = box.left + width, box.top + height
    box.area = width * height
    return box


cdef inline double intersection(const Box* a, const Box* b) noexcept nogil:
    # Clamping an end to its start, not a length to 0, keeps compilers from branching.
    cdef double left = larger(a.left, b.left), top = larger(a.top, b.top)
    return (
        (larger(smaller(a.right, b.right), left) - left)
        * (larger(smaller(a.bottom, b.bottom), top) - top)
    )


cdef inline double iou_given(
    double shared, const Box* detection, const Box* target, bint crowd
) noexcept nogil:
    """A crowd is judged by how much of the detection it covers. The floor turns 0 / 0 into 0."""
    cdef double whole = detection.area if crowd else detection.area + target.area - shared
    return shared / larger(whole, DBL_MIN)


cdef inline double box_iou(const Box* detection, const Box* target, bint crowd) noexcept nogil:
    return iou_given(intersection(detection, target), detection, target, crowd)
