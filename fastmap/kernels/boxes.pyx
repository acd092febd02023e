"""Box areas and IoU matrices."""

import numpy as np

from fastmap.kernels.types cimport flag_t


def measure_boxes(const double[:, :] boxes, double[::1] areas):
    """Write each box's area. Return False if some number is not finite or some size negative."""
    cdef Py_ssize_t row
    cdef double flaws = 0.0
    with nogil:
        for row in range(boxes.shape[0]):
            flaws += flaw_at(boxes, row)
            areas[row] = area_at(boxes, row)
    return flaws == 0.0


def iou_matrix(
    const double[:, :] detections, const double[:, :] objects, const flag_t[::1] crowd,
    double[:, ::1] ious,
):
    """Fill ious[detection, object]. Boxes are x, y, width, height rows."""
    cdef Py_ssize_t d, o, count = objects.shape[0]
    if count == 0:
        return
    # One column for each corner, so that the compiler vectorises the inner loop.
    cdef double[:, ::1] columns = np.empty((5, count))
    cdef double* left = &columns[0, 0]
    cdef double* top = &columns[1, 0]
    cdef double* right = &columns[2, 0]
    cdef double* bottom = &columns[3, 0]
    cdef double* area = &columns[4, 0]
    cdef double* out
    cdef Box box, other
    cdef bint any_crowd = False
    with nogil:
        for o in range(count):
            other = box_at(objects, o, 0.0)
            left[o], top[o], right[o], bottom[o] = other.left, other.top, other.right, other.bottom
            area[o] = other.area
            any_crowd |= crowd[o]
        for d in range(detections.shape[0]):
            box, out = box_at(detections, d, 0.0), &ious[d, 0]
            for o in range(count):
                other = Box(left[o], top[o], right[o], bottom[o], area[o])
                out[o] = box_iou(&box, &other, False)
            for o in range(count if any_crowd else 0):
                if crowd[o]:
                    other = Box(left[o], top[o], right[o], bottom[o], area[o])
                    out[o] = box_iou(&box, &other, True)
