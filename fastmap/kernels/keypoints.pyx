"""Object keypoint similarity (OKS), and the extent of a pose."""

from libc.float cimport DBL_EPSILON
from libc.math cimport exp

import numpy as np

from fastmap.kernels.types cimport index_t, larger, smaller


def pose_boxes(const double[:, :, ::1] poses, double[:, ::1] boxes):
    """Write each pose's extent as x, y, width, height. Return False if a number is not finite."""
    cdef Py_ssize_t row, k
    cdef double x, y, left, top, right, bottom
    cdef bint finite = True
    with nogil:
        for row in range(poses.shape[0]):
            left = right = poses[row, 0, 0]
            top = bottom = poses[row, 0, 1]
            for k in range(poses.shape[1]):
                x, y = poses[row, k, 0], poses[row, k, 1]
                left, right = smaller(left, x), larger(right, x)
                top, bottom = smaller(top, y), larger(bottom, y)
                finite &= x * 0.0 + y * 0.0 + poses[row, k, 2] * 0.0 == 0.0
            boxes[row, 0], boxes[row, 1] = left, top
            boxes[row, 2], boxes[row, 3] = right - left, bottom - top
    return finite


cdef inline double beyond(double value, double start, double size) noexcept nogil:
    """The distance to an interval widened by its own size on each side."""
    # Clamping a value, not a length to 0, keeps compilers from branching.
    cdef double low = start - size, high = start + size * 2
    return (larger(low, value) - value) + (value - smaller(value, high))


def pose_similarities(
    const double[:, :, ::1] detections, const double[:, :, ::1] objects, const double[:, :] boxes,
    const double[:] areas, const double[::1] variances, const index_t[::1] detection_rows,
    const index_t[::1] object_rows, double floor, double[::1] similarities,
):
    """Write the OKS of each pair of rows, or 0 where it is certainly below `floor`.

    An object with no labelled keypoint is compared by distance to its widened box. The bound is
    exp(-e) <= (1 + e / 2) ** -2, which spares most pairs their exponentials.
    """
    cdef Py_ssize_t pair, d, o, k, count, keypoints = variances.shape[0]
    cdef double[:, ::1] scratch = np.empty((3, keypoints))
    cdef double* squares = &scratch[0, 0]
    cdef double* spreads = &scratch[1, 0]
    cdef double* bounds = &scratch[2, 0]
    cdef double dx, dy, total, scale
    with nogil:
        for pair in range(detection_rows.shape[0]):
            d, o, count = detection_rows[pair], object_rows[pair], 0
            for k in range(keypoints):
                dx = detections[d, k, 0] - objects[o, k, 0]
                dy = detections[d, k, 1] - objects[o, k, 1]
                squares[count], spreads[count] = dx * dx + dy * dy, variances[k]
                count += objects[o, k, 2] > 0
            if count == 0:
                count = keypoints
                for k in range(count):
                    dx = beyond(detections[d, k, 0], boxes[o, 0], boxes[o, 2])
                    dy = beyond(detections[d, k, 1], boxes[o, 1], boxes[o, 3])
                    squares[k], spreads[k] = dx * dx + dy * dy, variances[k]
            total, scale = 0.0, 2 * (areas[o] + DBL_EPSILON)
            for k in range(count):
                bounds[k] = 2 * spreads[k] * scale / (2 * spreads[k] * scale + squares[k])
            for k in range(count):
                total += bounds[k] * bounds[k]
            if total < floor * count * (1 - 1e-9):
                similarities[pair] = 0.0
                continue
            total = 0.0
            for k in range(count):
                total += exp(-(squares[k] / spreads[k] / scale))
            similarities[pair] = total / count
