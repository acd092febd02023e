"""Says what kind of error each detection is, by TIDE's rules (Bolya et al., 2020)."""

from fastmap.kernels.types cimport flag_t, index_t

cpdef enum Blame:
    CLASS = 0
    LOCALISATION = 1
    BOTH = 2
    DUPLICATE = 3
    BACKGROUND = 4


def blame_detections(
    const index_t[::1] detections, const index_t[::1] objects, const double[::1] similarities,
    const index_t[::1] detection_categories, const index_t[::1] object_categories,
    double background, double needed, flag_t[::1] blames, index_t[::1] targets,
):
    """Judge the pairs, which are grouped by detection and reach `background`.

    Write each detection's blame, and for a class or localisation error the object that it aimed at.
    Of equally similar objects, that is the first.
    """
    cdef Py_ssize_t pair = 0, count = detections.shape[0]
    cdef index_t detection, target
    cdef double best[2]  # Among objects of other classes, and of its own.
    cdef index_t nearest[2]
    cdef bint own
    with nogil:
        while pair < count:
            detection = detections[pair]
            best[0] = best[1] = -1
            nearest[0] = nearest[1] = -1
            while pair < count and detections[pair] == detection:
                target = objects[pair]
                own = object_categories[target] == detection_categories[detection]
                if similarities[pair] > best[own] or (
                    similarities[pair] == best[own] and target < nearest[own]
                ):
                    best[own], nearest[own] = similarities[pair], target
                pair += 1
            if 0 <= best[1] < needed:
                blames[detection], targets[detection] = LOCALISATION, nearest[1]
            elif best[0] >= needed:
                blames[detection], targets[detection] = CLASS, nearest[0]
            elif best[1] >= needed:
                blames[detection] = DUPLICATE
            else:
                blames[detection] = BOTH if best[0] > background else BACKGROUND
