"""Checks, sizes and places box detections in one pass. See engine/survey.py."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t

import numpy as np

from fastmap.kernels.bands cimport BAND_BLOCK, band_block
from fastmap.kernels.boxes cimport area_at, flaw_at
from fastmap.kernels.ids cimport IdTable, code_t, id_table, position_of
from fastmap.kernels.types cimport flag_t, index_t

ctypedef fused class_code_t:  # Not `code_t`, or both columns would need one type.
    int32_t
    int64_t
    double


def survey_rows(
    const code_t[:] image_ids, const class_code_t[:] category_ids, tuple image_table,
    tuple category_table, const double[::1] area_edges, Py_ssize_t start, Py_ssize_t stop, survey,
):
    """Fill rows of the survey, and return those with an unlisted id or a negative size.

    Return None if a number is not finite.
    """
    cdef const double[:, :] boxes = survey.boxes
    cdef const double[:] scores = survey.scores
    cdef IdTable listed_images = id_table(image_table[0], image_table[1])
    cdef IdTable listed_categories = id_table(category_table[0], category_table[1])
    cdef index_t[::1] images = survey.images, categories = survey.categories
    cdef flag_t[::1] bands = survey.bands, empty = survey.empty
    cdef double areas[BAND_BLOCK]
    odd_rows = np.empty(stop - start, np.int32)
    cdef index_t[::1] odd = odd_rows
    cdef Py_ssize_t row, size, odd_count = 0
    cdef bint notes_empty = empty is not None
    cdef double flaws = 0.0
    cdef code_t image_id = 0
    cdef index_t image = position_of(&listed_images, image_id), category, signs
    with nogil:
        while start < stop and not isnan(flaws):
            size, flaws, signs = min(<Py_ssize_t>BAND_BLOCK, stop - start), 0.0, 0
            for row in range(start, start + size):
                flaws += flaw_at(boxes, row) + scores[row] * 0.0
                areas[row - start] = area_at(boxes, row)
                if image_ids[row] != image_id:  # Images mostly come in runs.
                    image_id = image_ids[row]
                    image = position_of(&listed_images, image_id)
                category = position_of(&listed_categories, category_ids[row])
                images[row], categories[row] = image, category
                signs |= image | category
            band_block(areas, size, area_edges, &bands[start])
            for row in range(start, start + size * notes_empty):
                empty[row] = areas[row - start] <= 0
            for row in range(start, start + size * (flaws < 0 or signs < 0)):
                odd[odd_count] = row
                odd_count += (flaw_at(boxes, row) < 0) | (images[row] | categories[row] < 0)
            start += size
    return None if isnan(flaws) else odd_rows[:odd_count]
