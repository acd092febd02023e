"""Finds relevant items in ranked lists of Python objects, and averages over queries."""


def mean_in_order(const double[:] values not None):
    """Summed one by one, as trec_eval does, so that printed digits round the same way."""
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(values.shape[0]):
        total += values[i]
    return total / values.shape[0]


def sum_list_precisions(list relevant, list predicted, Py_ssize_t k, double[:, :] sums):
    """Write each list's sum of precisions, its hits, and its count of relevant items.

    Only an item's first appearance is a hit, but repeats take up ranks.
    """
    cdef Py_ssize_t row, place, found
    cdef double total
    cdef set wanted
    for row in range(sums.shape[0]):
        wanted = set(relevant[row])
        total, place, found = 0.0, 0, 0
        for item in predicted[row]:
            place += 1
            if place > k or not wanted:
                break
            if item in wanted:
                wanted.remove(item)
                found += 1
                total += <double>found / place
        sums[row, 0], sums[row, 1], sums[row, 2] = total, found, len(relevant[row])
