"""fastmap.mask's `iou`: every pair from two lists of mask dicts, or from two lists of boxes."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport isfinite

from fastmap.errors import InputError, shown

from fastmap.kernels.boxes cimport Box, intersection, iou_given
from fastmap.kernels.mask_dicts cimport read_all
from fastmap.kernels.mask_numbers cimport check_output, numbers_in, read_boxes
from fastmap.kernels.mask_overlap cimport corners, shared_area
from fastmap.kernels.mask_runs cimport Extent, Mask, MaskPool, extent_of, new_pool

cnp.import_array()


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class Side:
    """The rows or the columns of the matrix. `masks` is NULL if they are boxes."""

    cdef MaskPool pool
    cdef Mask* masks
    cdef double* fields  # Each field of Box in a column of its own, so that loops vectorise.
    cdef Py_ssize_t count

    cdef inline void put(self, Py_ssize_t i, Box box) noexcept:
        cdef double* field = self.fields + i
        cdef Py_ssize_t step = self.count
        field[0], field[step], field[2 * step] = box.left, box.top, box.right
        field[3 * step], field[4 * step] = box.bottom, box.area

    cdef inline Box at(self, Py_ssize_t i) noexcept nogil:
        cdef const double* field = self.fields + i
        cdef Py_ssize_t step = self.count
        return Box(field[0], field[step], field[2 * step], field[3 * step], field[4 * step])

    cdef int read(self, shapes) except -1:
        cdef Py_ssize_t i
        cdef const double* box = NULL
        # Reading the other side may have emptied this one, and indexing is unchecked.
        if isinstance(shapes, (list, tuple)) and shapes and isinstance(shapes[0], dict):
            self.pool = read_all(shapes, False)
            self.masks, self.count = self.pool.masks, self.pool.count
        else:
            self.pool = new_pool(1)
            self.count = read_boxes(shapes, self.pool.masks)
            box = numbers_in(self.pool.masks)
        self.fields = <double*>PyMem_Malloc(self.count * sizeof(Box))
        if not self.fields:
            raise MemoryError
        for i in range(self.count):
            if self.masks:
                self.put(i, corners(extent_of(self.masks + i)))
                continue
            if not isfinite(box[0] + box[1] + box[2] + box[3]):
                numbers = [box[0], box[1], box[2], box[3]]
                raise InputError(f"box {i} is {shown(numbers)}, but must be four finite numbers")
            self.put(i, corners(Extent(box[0], box[1], box[2], box[3], box[2] * box[3])))
            box += 4
        return 0

    def __dealloc__(self):
        PyMem_Free(self.fields)


cdef inline void fill_from_boxes(Side rows, Box target, bint crowd, double* ious) noexcept nogil:
    cdef Py_ssize_t i
    cdef Box box
    for i in range(rows.count):
        box = rows.at(i)
        ious[i] = iou_given(intersection(&box, &target), &box, &target, crowd)


cdef void fill_from_masks(
    Side rows, const Mask* other, Box target, bint crowd, double* ious
) noexcept nogil:
    cdef Py_ssize_t i
    cdef Box box
    cdef const Mask* masks = rows.masks
    for i in range(rows.count):
        box = rows.at(i)
        if intersection(&box, &target) == 0:
            ious[i] = 0
        elif masks[i].height != other.height or masks[i].width != other.width:
            ious[i] = -1
        else:
            ious[i] = iou_given(shared_area(masks + i, other), &box, &target, crowd)


def iou(dt, gt, pyiscrowd):
    """The IoU of each detection with each object, in Fortran order, or [] if either side is empty.

    Both sides hold masks, or both hold x, y, width, height boxes. A crowd's IoU divides by the
    detection's area. Masks of unlike size whose boxes overlap get -1.
    """
    if len(pyiscrowd) != len(gt):
        raise InputError(f"iscrowd has {len(pyiscrowd)} flags, but gt has {len(gt)} items")
    if len(dt) == 0 or len(gt) == 0:
        return []
    check_output(8.0 * len(dt) * len(gt), "the IoU matrix")
    cdef Side rows = Side.__new__(Side), columns = Side.__new__(Side)
    rows.read(dt)
    columns.read(gt)
    if (rows.masks == NULL) != (columns.masks == NULL):
        raise InputError("dt and gt must both be masks or both be boxes")
    cdef cnp.npy_intp[2] shape = [rows.count, columns.count]
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, True)
    cdef double* ious = <double*>result.data
    cdef Py_ssize_t j
    flags = iter(pyiscrowd)
    for j in range(columns.count):
        if rows.masks:
            fill_from_masks(rows, columns.masks + j, columns.at(j), next(flags), ious)
        elif next(flags):  # With a constant flag, the loop has no branch.
            fill_from_boxes(rows, columns.at(j), True, ious)
        else:
            fill_from_boxes(rows, columns.at(j), False, ious)
        ious += rows.count
    return result
