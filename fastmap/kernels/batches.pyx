"""Copies per-image dicts of arrays or tensors onto the end of growing columns."""

cimport cython
from libc.math cimport NAN
from libc.string cimport memcpy, memset

from fastmap.kernels.types cimport offset_t

include "array_views.pxi"
include "number_rows.pxi"

cpdef enum Form:
    LABEL = 0  # int64. Every other form is float64, and NaN where an image does not give it.
    XYWH = 1
    XYXY = 2
    CXCYWH = 3
    NUMBER = 4
    AREA = 5
    FLAG = 6

PADDING_LABEL = -1
cdef int64_t padding_label = PADDING_LABEL


cdef bint settle(double* numbers, Py_ssize_t count, Form form, bint any_size) noexcept:
    """Make boxes x, y, width, height. False unless all is finite and, if asked, not negative."""
    cdef Py_ssize_t i
    cdef double* box
    cdef uint64_t bits, signs = 0, overflow = 0
    for i in range(count // 4 if form == XYXY else 0):
        box = numbers + 4 * i
        box[2], box[3] = box[2] - box[0], box[3] - box[1]
    for i in range(count // 4 if form == CXCYWH else 0):
        box = numbers + 4 * i
        box[0], box[1] = box[0] - box[2] / 2, box[1] - box[3] / 2
    for i in range(count):  # Adding one to an exponent of all ones carries into the top bit.
        memcpy(&bits, numbers + i, 8)
        overflow |= (bits & 0x7FF0000000000000ULL) + 0x0010000000000000ULL
    for i in range(count if form == AREA or (form <= CXCYWH and not any_size) else 0):
        signs |= numbers[i] < 0 and (form == AREA or i % 4 >= 2)
    return not (overflow >> 63 or signs)


cdef uint64_t digest(
    const double* cells, const int64_t* labels, Py_ssize_t rows, Py_ssize_t width
) noexcept:
    """A sum over rows, so that their order plays no part, of each row's hash with its label.

    Padding is left out. Saved states hold these, so never change it.
    """
    cdef uint64_t bits, mixed, total = 0
    cdef Py_ssize_t row, i
    for row in range(rows):
        mixed = <uint64_t>labels[row] + width
        for i in range(width):
            memcpy(&bits, cells + row * width + i, 8)
            mixed = mixed * 0x9E3779B97F4A7C15ULL + (bits ^ bits >> 32)
        mixed = (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9ULL
        total += 0 if labels[row] == padding_label else mixed ^ mixed >> 32
    return total


@cython.final
cdef class Column:
    cdef readonly str key
    cdef readonly Form form
    cdef readonly Py_ssize_t width
    cdef readonly bint required, used
    cdef readonly object array
    cdef bint digested
    cdef double[:, ::1] cells

    def __init__(self, key, form, width=1, required=False, digested=False):
        self.key, self.form, self.width = key, form, width
        self.required, self.digested = required, digested
        self.array = np.empty((0, width), np.int64 if form == LABEL else np.float64)
        self.cells = self.array.view(np.float64)

    cdef int reserve(self, Py_ssize_t kept, Py_ssize_t rows) except -1:
        if rows > self.cells.shape[0]:
            grown = np.empty((max(rows, 4 * kept, 1024), self.width), self.array.dtype)
            grown[:kept] = self.array[:kept]
            self.cells, self.array = grown.view(np.float64), grown
        return 0


@cython.final
cdef class Collector:
    """The predictions, or the targets, of some images. The first column holds the labels."""

    cdef readonly tuple columns
    cdef readonly Py_ssize_t images, rows
    cdef readonly object starts  # Each image's first row, with room to spare.
    cdef offset_t[::1] start_cells
    cdef uint64_t[:, ::1] digests  # By image and column.
    cdef bint any_size, plain

    def __init__(self, columns, any_size):
        """With `any_size`, boxes of negative size are nothing unusual."""
        self.columns, self.any_size = tuple(columns), any_size
        self.start_cells = self.starts = np.zeros(1, np.int64)
        self.digests = np.zeros((1, len(columns)), np.uint64)

    def rewind(self, Py_ssize_t images):
        """Keep only this many images."""
        self.images = max(0, min(images, self.images))
        self.rows = self.start_cells[self.images]

    def digests_from(self, Py_ssize_t first):
        """A number for each image from `first` on, which is equal for equal images."""
        cdef Py_ssize_t image, index
        cdef uint64_t total
        found = []
        for image in range(max(0, first), self.images):
            total = 0
            for index in range(self.digests.shape[1]):
                total += self.digests[image, index]
            found.append(total)
        return found

    def add_to_digests(self, Py_ssize_t first, const double[::1] values):
        """Let one more number for each row of the images from `first` on tell them apart."""
        cdef Column labels = self.columns[0]
        cdef Py_ssize_t image, start, count
        if not 0 <= first <= self.images or values.shape[0] != self.rows - self.start_cells[first]:
            raise ValueError("each row needs one value")
        for image in range(first, self.images):
            start = self.start_cells[image]
            count = self.start_cells[image + 1] - start
            if count:
                self.digests[image, 0] += digest(
                    &values[start - self.start_cells[first]],
                    <const int64_t*>&labels.cells[start, 0], count, 1,
                )

    def read(self, tuple images not None, tidy):
        """Append the images, and return False if some value deserves a closer look.

        For a column that cannot be copied as it is, `tidy(column, images, counts)` must raise, or
        return dicts with an int64 or float64 array under its key. The labels get no `counts`.
        """
        cdef Py_ssize_t index, first = self.images, stop = first + len(images)
        cdef Column column
        if stop >= self.start_cells.shape[0]:
            self.start_cells = self.starts = np.resize(self.starts, 4 * stop)
            self.digests = np.resize(self.digests, (4 * stop, len(self.columns)))
        self.plain = True
        for index in range(len(self.columns)):
            column = self.columns[index]
            if not self.copy(index, column, images, False):
                counts = np.diff(self.starts[first:stop + 1]).tolist() if index else None
                tidied = tuple(tidy(column, images, counts))
                if len(tidied) != len(images) or not self.copy(index, column, tidied, True):
                    raise RuntimeError(f"{column.key} changed while it was being read")
        self.images, self.rows = stop, self.start_cells[stop]
        return self.plain

    cdef bint copy(self, Py_ssize_t index, Column column, tuple images, bint tidied) except -1:
        cdef offset_t* starts = &self.start_cells[self.images]
        cdef Py_ssize_t image, i, count, width = column.width
        cdef uint64_t total
        cdef Column first_column = self.columns[0]
        cdef const int64_t* labels
        cdef double* out
        cdef View view
        memset(&view, 0, sizeof(view))
        for image in range(len(images)):
            if not isinstance(images[image], dict):
                return False
            value = (<dict>images[image]).get(column.key)
            if value is not None:
                if type(value) is list:
                    view.shape[0] = len(<list>value)
                elif not view_rows(value, width, &view):
                    return False
                if index == 0:
                    starts[image + 1] = starts[image] + view.shape[0]
                elif view.shape[0] != starts[image + 1] - starts[image]:
                    return False
            elif index == 0 or (column.required and starts[image + 1] > starts[image]):
                return False
            count, total = (starts[image + 1] - starts[image]) * width, 0
            if count:
                column.reserve(starts[image], starts[image + 1])
                out = &column.cells[starts[image], 0]
                if value is None:
                    for i in range(count):
                        out[i] = NAN
                else:
                    column.used = True
                    if type(value) is list:
                        if not copy_lists(value, view.shape[0], width, index == 0, out):
                            return False
                    elif not copy_view(&view, width, index == 0, out):
                        # Only tidied labels may hold the codes below the lowest label.
                        if not (tidied and view.code == SIGNED and view.bits == 64):
                            return False
                    if column.form != LABEL and column.form != FLAG:
                        self.plain &= settle(out, count, column.form, self.any_size)
                    if column.digested:
                        labels = <const int64_t*>&first_column.cells[starts[image], 0]
                        total = digest(out, labels, view.shape[0], width)
            self.digests[self.images + image, index] = total
        return True
