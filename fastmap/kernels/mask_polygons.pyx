"""Polygons to runs, with the pixels that pycocotools gives them.

COCO rounds each vertex to a grid five times finer than the pixels, and steps along each edge on
that grid. Wherever the steps cross the middle of a pixel column, the column changes between outside
and inside. We work out those crossings directly, one for each edge and column, with the same
floating-point expressions for the steps on either side.

`parts` holds a (start, stop) pair for each part, pointing into `numbers` at x, y, x, y, ...
"""

from libc.math cimport NAN, ceil, fabs, floor
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastmap.errors import InputError

from fastmap.kernels.mask_overlap cimport combine
from fastmap.kernels.mask_runs cimport (
    LONGEST_SIDE, Extent, Joiner, Mask, blank, finish_joining, join_run, pixel_t, release, reserve,
)
from fastmap.kernels.types cimport larger, offset_t, smaller

cdef enum:
    FINE = 5  # Grid steps to a pixel.
    MIDDLE = 2  # A column's middle lies between its steps MIDDLE and MIDDLE + 1.
    FARTHEST = 2 * LONGEST_SIDE
    MOST_CROSSINGS = 1 << 25
    FEW = 32  # Insertion sort wins up to here.


cdef int check_polygons(
    const double* numbers, const offset_t* parts, Py_ssize_t count, const Mask* mask, Extent* bounds
) except -1 nogil:
    """Prove that the parts can be drawn, and find a box that holds their pixels."""
    cdef double width = mask.width, left = width, right = 0, top = mask.height, bottom = 0
    cdef double x, y, last_x = 0, crossings = 0
    cdef offset_t i, start, stop
    cdef Py_ssize_t part
    for part in range(count):
        start, stop = parts[2 * part], parts[2 * part + 1]
        if (stop - start) % 2:
            with gil:
                raise InputError(
                    f"polygon {part} of the segmentation has {stop - start} numbers, "
                    "but it must list x, y pairs"
                )
        for i in range(start, stop, 2):
            x, y = numbers[i], numbers[i + 1]
            if not (fabs(x) <= FARTHEST and fabs(y) <= FARTHEST):
                with gil:
                    raise InputError(
                        f"polygon {part} of the segmentation has a vertex at ({x:g}, {y:g}), "
                        f"but coordinates must be numbers within {<int>FARTHEST:,} pixels of 0"
                    )
            x = smaller(larger(x, 0), width)
            left, right = smaller(left, x), larger(right, x)
            top, bottom = smaller(top, y), larger(bottom, y)
            crossings += fabs(x - last_x) if i > start else 0
            last_x = x
        if stop > start:
            crossings += fabs(smaller(larger(numbers[start], 0), width) - last_x)
    if crossings > MOST_CROSSINGS:
        with gil:
            raise InputError(
                f"the segmentation's polygons cross {crossings:,.0f} pixel columns, "
                f"and the limit is {<int>MOST_CROSSINGS:,}"
            )
    left, top = floor(left), floor(larger(top, 0))
    right, bottom = ceil(right), ceil(smaller(bottom, mask.height))
    bounds[0] = Extent(left, top, larger(right - left, 0), larger(bottom - top, 0), NAN)
    return 0


cdef inline pixel_t on_grid(double coordinate) noexcept nogil:
    return <pixel_t>(FINE * coordinate + 0.5)


cdef inline pixel_t middles_before(pixel_t step, pixel_t side) noexcept nogil:
    """How many of a side's pixels have their middle before this step of the grid."""
    return min(<pixel_t>(<size_t>max(step + MIDDLE, 0) // FINE), side)


cdef inline void cross_columns(
    pixel_t x0, pixel_t y0, pixel_t x1, pixel_t y1, const Mask* mask, pixel_t left, pixel_t* places
) noexcept nogil:
    """Write each crossing of one edge at its column's next free place."""
    cdef pixel_t height = mask.height, column, step
    cdef pixel_t first = middles_before(min(x0, x1), mask.width)
    cdef pixel_t stop = middles_before(max(x0, x1), mask.width)
    if first == stop:
        return
    cdef pixel_t* ends = mask.ends
    cdef bint steep = max(y1 - y0, y0 - y1) > max(x1 - x0, x0 - x1)
    if y0 > y1 if steep else x0 > x1:
        x0, y0, x1, y1 = x1, y1, x0, y0
    cdef double rise = <double>(y1 - y0) / (x1 - x0), along, lean, beyond
    if not steep:
        # Of the steps on either side of the middle, the one with the smaller y counts.
        along = FINE * first + MIDDLE - x0 + (y1 < y0)
        for column in range(first, stop):
            step = <pixel_t>(y0 + rise * along + 0.5)
            along += FINE
            ends[places[column - left]] = column * height + middles_before(step, height)
            places[column - left] += 1
        return
    lean = <double>(x1 - x0) / (y1 - y0)
    for column in range(first, stop):
        # Rounding can put only the step nearest to the true crossing on the wrong side of it.
        beyond = FINE * column + MIDDLE + 1
        step = <pixel_t>((beyond - 0.5 - x0) * rise + 0.5)
        step += y0 - ((x0 + lean * step + 0.5 >= beyond) == (x1 > x0))
        ends[places[column - left]] = column * height + middles_before(step, height)
        places[column - left] += 1


cdef int compare(const void* a, const void* b) noexcept nogil:
    cdef pixel_t first = (<const pixel_t*>a)[0], second = (<const pixel_t*>b)[0]
    return (first > second) - (first < second)


cdef inline void sort_column(pixel_t* ends, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef pixel_t end
    if count > FEW:
        qsort(ends, count, sizeof(pixel_t), compare)
    else:
        for i in range(1, count):
            end, j = ends[i], i
            while j and ends[j - 1] > end:
                ends[j] = ends[j - 1]
                j -= 1
            ends[j] = end


cdef inline void join_columns(Mask* mask, const pixel_t* stops, pixel_t columns) noexcept nogil:
    """Turn each column's crossings, which come in pairs, into the mask's runs, in place."""
    cdef pixel_t* ends = mask.ends
    cdef Joiner joiner = Joiner(ends, -1)
    cdef pixel_t column, place = 0
    for column in range(columns):
        if stops[column] - place > 2:
            sort_column(ends + place, stops[column] - place)
        while place < stops[column]:
            join_run(&joiner, min(ends[place], ends[place + 1]), max(ends[place], ends[place + 1]))
            place += 2
    finish_joining(&joiner, mask)


cdef int draw_part(const double* xy, Py_ssize_t points, Mask* mask) except -1 nogil:
    cdef pixel_t left = mask.width, right = 0, column, before = 0, total = 0
    cdef Py_ssize_t i, last = points - 1
    if points:
        before = middles_before(on_grid(xy[2 * last]), mask.width)
    for i in range(points):
        column = middles_before(on_grid(xy[2 * i]), mask.width)
        left, right = min(left, column), max(right, column)
        total += max(column - before, before - column)
        before = column
    cdef pixel_t columns = max(right - left, 0)
    reserve(mask, total + columns + 2)
    cdef pixel_t* ends = mask.ends
    cdef pixel_t* places = ends + total + 1

    # An edge adds one crossing to each column in its range, which fixes each column's share.
    memset(places, 0, (columns + 1) * sizeof(pixel_t))
    for i in range(points):
        column = middles_before(on_grid(xy[2 * i]), mask.width)
        places[min(column, before) - left] += 1
        places[max(column, before) - left] -= 1
        before = column
    cdef pixel_t depth = 0, place = 0
    for column in range(columns):
        depth += places[column]
        places[column] = place
        place += depth

    for i in range(points):
        cross_columns(
            on_grid(xy[2 * last]), on_grid(xy[2 * last + 1]),
            on_grid(xy[2 * i]), on_grid(xy[2 * i + 1]), mask, left, places,
        )
        last = i
    join_columns(mask, places, columns)
    return 0


cdef int draw_polygons(
    const double* numbers, const offset_t* parts, Py_ssize_t count, Mask* mask
) except -1 nogil:
    """Fill a mask of known size with the union of one or more checked parts."""
    if count == 1:
        return draw_part(numbers + parts[0], (parts[1] - parts[0]) // 2, mask)
    # Joining halves keeps the work near linear in the number of parts.
    cdef Mask first = blank(mask.height, mask.width), second = first
    cdef Py_ssize_t half = count // 2
    try:
        draw_polygons(numbers, parts, half, &first)
        draw_polygons(numbers, parts + 2 * half, count - half, &second)
        combine(&first, &second, False, mask)
    finally:
        release(&first)
        release(&second)
    return 0
