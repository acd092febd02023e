"""Measures and compares the masks of a table, without the GIL and without keeping their runs."""

cimport cython
from libc.math cimport isnan
from libc.stdint cimport uint8_t

import numpy as np

from fastmap.errors import InputError
from fastmap.tables import Masks

from fastmap.kernels.boxes cimport Box, intersection, iou_given
from fastmap.kernels.mask_overlap cimport corners, shared_area
from fastmap.kernels.mask_polygons cimport check_polygons, draw_polygons
from fastmap.kernels.mask_runs cimport (
    LONGEST_SIDE, Extent, Mask, MaskPool, area_of, extent_of, new_pool, pixel_t, read_lengths,
    release, set_size,
)
from fastmap.kernels.mask_strings cimport ALL_RUNS, ONLY_EXTENT, read_text
from fastmap.kernels.types cimport flag_t, index_t, larger, offset_t, smaller

cdef flag_t POLYGONS = Masks.POLYGONS, RUNS = Masks.RUNS, TEXT = Masks.TEXT


cdef inline int check_span(const offset_t* span, Py_ssize_t length) except -1 nogil:
    if not 0 <= span[0] <= span[1] <= length:
        with gil:
            raise InputError("the segmentation's span lies outside its buffer")
    return 0


cdef inline bint is_side(double side) noexcept nogil:
    return 1 <= side <= LONGEST_SIDE and side == <pixel_t>side


@cython.final
cdef class MaskColumns:
    """A tables.Masks, and the (height, width) of each row's image, NaN where it is unknown.

    `error(row, problem)` makes the exception for a faulty mask.
    """

    cdef const flag_t[::1] kinds
    cdef const offset_t[:, ::1] sizes, spans, parts
    cdef const double[::1] numbers
    cdef const uint8_t[::1] text
    cdef const double[:, :] image_sizes
    cdef double[:, ::1] measured
    cdef readonly object extents  # float64 (rows, 5): x, y, width, height, area.
    cdef object error

    def __init__(self, masks, image_sizes, error):
        rows = len(masks.kinds)
        self.kinds = np.ascontiguousarray(masks.kinds, np.uint8)
        self.sizes = np.ascontiguousarray(masks.sizes, np.int64).reshape(rows, 2)
        self.spans = np.ascontiguousarray(masks.spans, np.int64).reshape(rows, 2)
        self.parts = np.ascontiguousarray(masks.parts, np.int64).reshape(-1, 2)
        self.numbers = np.ascontiguousarray(masks.numbers, np.float64)
        self.text = np.ascontiguousarray(masks.text, np.uint8)
        self.image_sizes = np.asarray(image_sizes, np.float64).reshape(rows, 2)
        self.measured = self.extents = np.zeros((rows, 5))
        self.error = error

    cdef inline Extent* extent(self, Py_ssize_t row) noexcept nogil:
        return <Extent*>&self.measured[row, 0]

    cdef inline pixel_t side(self, Py_ssize_t row, int axis) noexcept nogil:
        if self.kinds[row] == POLYGONS:
            return <pixel_t>self.image_sizes[row, axis]
        return self.sizes[row, axis]

    cdef list size(self, Py_ssize_t row):
        return [self.side(row, 0), self.side(row, 1)]

    cdef int refuse_size(self, Py_ssize_t row) except -1:
        height, width = self.image_sizes[row, 0], self.image_sizes[row, 1]
        image = f"the image has height {height:.10g} and width {width:.10g}"
        if self.kinds[row] != POLYGONS:
            size = self.size(row)
            fix = "resize each mask to its image before encoding it"
            if size == [width, height]:
                fix = "the order is [height, width]"
            raise InputError(f"the segmentation's size is {size}, but {image}; {fix}")
        if isnan(height) or isnan(width):
            raise InputError(
                "the segmentation is a polygon, so the image needs a height and a width"
            )
        raise InputError(
            f"{image}, but a polygon needs an image whose size is in whole pixels, "
            f"from 1 to {<int>LONGEST_SIDE:,} a side"
        )

    cdef int check(self, Py_ssize_t row, Mask* mask) except -1 nogil:
        """Check all but the runs, which `load` checks as it reads them. Bound any polygons."""
        cdef flag_t kind = self.kinds[row]
        cdef const offset_t* span = &self.spans[row, 0]
        cdef double height = self.image_sizes[row, 0], width = self.image_sizes[row, 1]
        cdef offset_t part, longest = 0
        if kind == RUNS or kind == TEXT:
            if not (
                (isnan(height) or height == self.sizes[row, 0])
                and (isnan(width) or width == self.sizes[row, 1])
            ):
                with gil:
                    self.refuse_size(row)
            return check_span(span, self.text.shape[0] if kind == TEXT else self.numbers.shape[0])
        if kind != POLYGONS:
            with gil:
                raise InputError(
                    "the segmentation is missing or empty, and mask evaluation needs one for "
                    "every record; to score boxes, use iou_type='bbox'"
                )
        if not (is_side(height) and is_side(width)):
            with gil:
                self.refuse_size(row)
        check_span(span, self.parts.shape[0])
        for part in range(span[0], span[1]):
            check_span(&self.parts[part, 0], self.numbers.shape[0])
            longest = max(longest, self.parts[part, 1] - self.parts[part, 0])
        if longest < 5:  # Five numbers are refused below, as an odd count.
            with gil:
                raise InputError(
                    "the segmentation has no polygon of three or more points; "
                    "write a box as its four corners"
                )
        set_size(mask, <pixel_t>height, <pixel_t>width)
        return check_polygons(
            &self.numbers[0], &self.parts[span[0], 0], span[1] - span[0], mask, self.extent(row)
        )

    cdef int load(self, Py_ssize_t row, Mask* mask) except -1 nogil:
        """Fill `mask` from a row that has passed `check`."""
        cdef offset_t start = self.spans[row, 0], count = self.spans[row, 1] - start
        set_size(mask, self.side(row, 0), self.side(row, 1))
        if self.kinds[row] == TEXT:
            return read_text(&self.text[start], count, mask, ALL_RUNS, NULL)
        if self.kinds[row] == RUNS:
            return read_lengths(&self.numbers[start], count, mask)
        return draw_polygons(&self.numbers[0], &self.parts[start, 0], count, mask)

    cdef int measure_row(self, Py_ssize_t row, bint exact, Mask* mask) except -1 nogil:
        cdef offset_t start = self.spans[row, 0], stop = self.spans[row, 1]
        self.check(row, mask)
        if self.kinds[row] == TEXT:
            set_size(mask, self.sizes[row, 0], self.sizes[row, 1])
            return read_text(&self.text[start], stop - start, mask, ONLY_EXTENT, self.extent(row))
        if exact or self.kinds[row] == RUNS:
            self.load(row, mask)
            self.extent(row)[0] = extent_of(mask)
        return 0

    def measure(self, Py_ssize_t start, Py_ssize_t stop, bint exact):
        """Check some rows and fill their extents. Polygons are drawn only if `exact`."""
        cdef MaskPool pool = new_pool(1)
        cdef Py_ssize_t row = start
        try:
            with nogil:
                for row in range(max(start, 0), min(stop, self.kinds.shape[0])):
                    self.measure_row(row, exact, pool.masks)
        except InputError as fault:
            raise self.error(row, str(fault)) from None


cdef inline bint may_reach(double floor, Box detection, Box target, bint crowd) noexcept nogil:
    """False if boxes and areas prove that the IoU is 0 or below `floor`.

    Two masks share no more than their boxes do, nor than either one's area. The IoU rises with the
    shared area, and rounding a quotient keeps its order. An unknown area is taken to be the shared
    area, which is the most that it could favour the pair.
    """
    cdef double shared = intersection(&detection, &target)
    shared = smaller(detection.area, smaller(target.area, shared))  # Passes over a NaN area.
    detection.area, target.area = larger(detection.area, shared), larger(target.area, shared)
    return shared > 0 and floor <= iou_given(shared, &detection, &target, crowd)


cdef inline int load_once(MaskColumns columns, index_t row, Mask* mask, Box* box) except -1 nogil:
    if not mask.count:
        columns.load(row, mask)
        if isnan(box.area):
            box.area = area_of(mask)
    return 0


def pair_ious(
    MaskColumns detections not None,
    MaskColumns objects not None,
    const index_t[::1] detection_rows,
    const index_t[::1] object_rows,
    const Py_ssize_t[::1] slots,
    Py_ssize_t[::1] uses,
    const flag_t[::1] crowd,
    double floor,
):
    """The IoU of each pair of measured rows, or 0 where it is proved to be below `floor`.

    `slots` numbers each pair's object from 0, and `uses` counts each slot's pairs. An object's runs
    are kept until its last pair, and a detection's until the next detection.
    """
    result = np.zeros(slots.shape[0])
    cdef double[::1] ious = result
    cdef double[:, ::1] known = np.full((uses.shape[0], 5), -1.0)
    cdef MaskPool pool = new_pool(uses.shape[0] + 1)
    cdef Mask* mask = pool.masks + uses.shape[0]
    cdef Box box = Box(0, 0, 0, 0, 0)
    cdef Box* target
    cdef Py_ssize_t pair, slot
    cdef index_t row = -1, other
    with nogil:
        for pair in range(ious.shape[0]):
            if detection_rows[pair] != row:
                row = detection_rows[pair]
                box, mask.count = corners(detections.extent(row)[0]), 0
            other, slot = object_rows[pair], slots[pair]
            if (
                detections.side(row, 0) != objects.side(other, 0)
                or detections.side(row, 1) != objects.side(other, 1)
            ):
                with gil:
                    raise detections.error(
                        row,
                        f"the segmentation's size is {detections.size(row)}, "
                        f"but an object in the same image has the size {objects.size(other)}",
                    )
            target = <Box*>&known[slot, 0]
            if target.area < 0:
                target[0] = corners(objects.extent(other)[0])
            if may_reach(floor, box, target[0], crowd[pair]):
                load_once(objects, other, pool.masks + slot, target)
                if may_reach(floor, box, target[0], crowd[pair]):  # Now with the object's area.
                    load_once(detections, row, mask, &box)
                    ious[pair] = iou_given(
                        shared_area(mask, pool.masks + slot), &box, target, crowd[pair]
                    )
            uses[slot] -= 1
            if not uses[slot]:
                release(pool.masks + slot)
    return result
