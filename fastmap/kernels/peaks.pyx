"""Walks each class's ranking and reports precision where it can peak: at the true positives.

Only hits (detections that matched something) are visited. The false positives before a hit are the
counted detections before it, a prefix sum, less those that matched in the same lane.
"""

cimport cython
from libc.string cimport memset

import numpy as np

from fastmap.kernels.types cimport flag_t, index_t, lanes_t, larger, offset_t, smaller
from fastmap.kernels.words cimport trailing_zeros

ctypedef struct Lane:
    double found  # True positives so far, with their weights.
    index_t matched  # Counted detections so far that are not false positives.
    index_t step  # Recall steps reached so far; without steps, true positives so far.


@cython.final
cdef class Tracer:
    """Traces one area range under one detection cap, for any run of the classes with objects."""

    cdef const offset_t[::1] starts, hit_starts, slots
    cdef const index_t[::1] order, ranks, hit_places, hit_ranks, hit_copies, categories
    cdef const flag_t[::1] bands, counted
    cdef const lanes_t[:, ::1] true, absorbed
    cdef const double[::1] scores, totals, steps
    cdef Py_ssize_t first_lane, thresholds, cap
    cdef double epsilon, group_weight
    cdef bint capped, with_copies, with_peaks, with_steps, with_notes, with_means
    cdef double[:, ::1] found, wrong, means
    cdef double[:, :, :] peaks, notes

    def __init__(self, ranking, trace):
        """See `Ranking` in ordering.py and `Trace` in tracing.py for the arrays."""
        self.starts, self.order, self.bands = ranking.starts, ranking.order, ranking.bands
        self.ranks, self.scores = ranking.table.ranks, ranking.table.scores
        self.hit_starts, self.hit_places = ranking.hit_starts, ranking.hit_places
        self.hit_ranks, self.true, self.absorbed = ranking.hit_ranks, ranking.true, ranking.absorbed
        self.categories, self.totals, self.counted = trace.categories, trace.totals, trace.counted
        self.first_lane, self.thresholds = trace.first_lane, len(trace.found)
        self.capped = trace.cap is not None
        self.cap = trace.cap if self.capped else 2**31 - 1
        self.epsilon, self.group_weight = trace.epsilon, trace.group_weight
        self.steps, self.slots = trace.steps, trace.slots
        self.found, self.wrong = trace.found, trace.wrong
        self.peaks, self.notes = trace.peaks, trace.notes
        self.with_steps, self.with_peaks = trace.steps is not None, trace.peaks is not None
        self.with_notes = trace.notes is not None
        self.hit_copies, self.with_copies = ranking.hit_copies, ranking.hit_copies is not None
        self.means, self.with_means = trace.means, trace.means is not None

    def run(self, Py_ssize_t first_column, Py_ssize_t stop_column):
        cdef Py_ssize_t column, category, word, longest = 0, most = 0
        cdef bint must_count = self.with_peaks and not self.with_copies
        cdef bint only_counts = not (self.with_peaks or self.with_copies) and self.group_weight == 1
        for column in range(first_column, stop_column if self.with_peaks else 0):
            category = self.categories[column]
            longest = max(longest, self.starts[category + 1] - self.starts[category])
            most = max(most, <Py_ssize_t>self.totals[column])
        cdef index_t[::1] before = np.empty(longest * must_count + 1, np.int32)
        cdef index_t[::1] reached = np.empty(most + 2, np.int32)
        cdef Py_ssize_t last_lane = self.first_lane + self.thresholds - 1
        with nogil:
            for column in range(first_column, stop_column):
                if must_count:
                    self.count_detections(self.categories[column], &before[0])
                if self.with_steps:
                    self.count_steps(self.totals[column], &reached[0])
                for word in range(self.first_lane // 64, last_lane // 64 + 1):
                    if only_counts:
                        self.count_found(column, word)
                    else:
                        self.walk(column, word, &before[0], &reached[0])
                if self.with_steps and self.with_notes:
                    self.note_top_score(column)
                if self.with_means:
                    self.fold(column)

    cdef void count_detections(self, Py_ssize_t category, index_t* before) noexcept nogil:
        cdef Py_ssize_t i, start = self.starts[category], size = self.starts[category + 1] - start
        cdef index_t count = 0
        cdef const flag_t* counted = &self.counted[0]
        cdef const flag_t* bands = &self.bands[0] if size else NULL
        before[0] = 0
        if self.capped:
            for i in range(size):
                count += counted[bands[start + i]] & (self.ranks[self.order[start + i]] < self.cap)
                before[i + 1] = count
        else:
            for i in range(size):
                count += counted[bands[start + i]]
                before[i + 1] = count

    cdef void count_found(self, Py_ssize_t column, Py_ssize_t word) noexcept nogil:
        """Recall needs no order. Tallying bytes of lanes spares a branch for each lane."""
        cdef Py_ssize_t category = self.categories[column], shift = 64 * word - self.first_lane
        cdef Py_ssize_t low = max(0, -shift), high = min(64, self.thresholds - shift)
        cdef Py_ssize_t hit, byte, bit, found
        cdef index_t tally[256]
        while low < high:
            memset(tally, 0, sizeof(tally))
            for hit in range(self.hit_starts[category], self.hit_starts[category + 1]):
                tally[(self.true[hit, word] >> low) & 255] += self.hit_ranks[hit] < self.cap
            for bit in reversed(range(8)):  # Each step sums the upper half, then folds it away.
                found = 0
                for byte in range(1 << bit):
                    found += tally[byte + (1 << bit)]
                    tally[byte] += tally[byte + (1 << bit)]
                if low + bit < high:
                    self.found[low + bit + shift, column] = found
            low += 8

    cdef inline Py_ssize_t advance(self, Py_ssize_t step, double recall) noexcept nogil:
        while step < self.steps.shape[0] and self.steps[step] <= recall:
            step += 1
        return step

    cdef void count_steps(self, double total, index_t* reached) noexcept nogil:
        """The recall steps that each whole count reaches, found once for all thresholds."""
        cdef Py_ssize_t count, step = 0
        for count in range(<Py_ssize_t>total + 2):
            reached[count] = step = self.advance(step, count / total)

    cdef void walk(
        self, Py_ssize_t column, Py_ssize_t word, const index_t* before, const index_t* reached
    ) noexcept nogil:
        cdef Py_ssize_t category = self.categories[column], start = self.starts[category]
        cdef Py_ssize_t shift = 64 * word - self.first_lane  # Bit + shift is the threshold.
        cdef Py_ssize_t low = max(0, -shift), high = min(64, self.thresholds - shift)
        cdef lanes_t true, bits, mask = (~(<lanes_t>0) >> (64 - high + low)) << low
        cdef Lane lanes[64]
        cdef Lane* lane
        cdef Py_ssize_t hit, place
        cdef index_t earlier = 0, own = 0
        cdef int bit
        cdef double weight, copies = 1
        memset(&lanes[low], 0, (high - low) * sizeof(Lane))
        for hit in range(self.hit_starts[category], self.hit_starts[category + 1]):
            if self.hit_ranks[hit] >= self.cap:
                continue
            place, true = self.hit_places[hit], self.true[hit, word] & mask
            if self.with_copies:
                earlier, own = place - start, self.hit_copies[hit]
                copies = own
            elif self.with_peaks:
                earlier = before[place - start]
                own = before[place - start + 1] - earlier
            # An ignored detection that does not count anyway changes nothing.
            bits = self.absorbed[hit, word] & mask & ~true if own else 0
            while bits:
                lanes[trailing_zeros(bits)].matched += own
                bits &= bits - 1
            while true:
                bit = trailing_zeros(true)
                true &= true - 1
                lane = &lanes[bit]
                weight = self.group_weight if self.absorbed[hit, word] >> bit & 1 else 1.0
                weight *= copies
                lane.found += weight
                if self.with_peaks:
                    self.record(lane, earlier, weight, place, bit + shift, column, reached)
                    lane.matched += own
        place = self.starts[category + 1] - start
        for bit in range(low, high):
            self.found[bit + shift, column] = lanes[bit].found
            if self.with_peaks:
                self.wrong[bit + shift, column] = (
                    (place if self.with_copies else before[place]) - lanes[bit].matched
                )

    cdef inline void record(
        self, Lane* lane, index_t earlier, double weight, Py_ssize_t place, Py_ssize_t threshold,
        Py_ssize_t column, const index_t* reached,
    ) noexcept nogil:
        cdef double precision = lane.found / (earlier - lane.matched + lane.found + self.epsilon)
        cdef Py_ssize_t step, passed
        cdef double* peak
        if not self.with_steps:
            self.peaks[self.slots[column] + lane.step, threshold, 0] = precision
            self.notes[self.slots[column] + lane.step, threshold, 0] = weight
            lane.step += 1
            return
        # Per-image results from a user's own code can hold more matches than objects.
        step = reached[<Py_ssize_t>smaller(lane.found, self.totals[column])]
        if self.group_weight != 1.0:  # The count may lie between two whole ones.
            step = self.advance(step, lane.found / self.totals[column])
        if step:
            peak = &self.peaks[step - 1, threshold, column]
            peak[0] = larger(peak[0], precision)
        if self.with_notes:
            for passed in range(lane.step, step):
                self.notes[passed, threshold, column] = self.scores[self.order[place]]
            lane.step = step

    cdef void fold(self, Py_ssize_t column) noexcept nogil:
        """Keep the mean of each threshold's envelope, and clear the peaks for the next column."""
        cdef Py_ssize_t step, i, steps = self.steps.shape[0], width = self.thresholds
        cdef double* peaks = &self.peaks[0, 0, 0]
        cdef double* best = peaks + (steps - 1) * width
        cdef double* sums = &self.means[column, 0]
        for step in reversed(range(steps)):
            for i in range(width):
                best[i] = larger(peaks[step * width + i], best[i])
                sums[i] += best[i]
        for i in range(width):
            sums[i] /= steps
        memset(peaks, 0, steps * width * sizeof(double))

    cdef void note_top_score(self, Py_ssize_t column) noexcept nogil:
        """Recall 0 is reached by the top detection under the cap, even an ignored one."""
        cdef Py_ssize_t step, threshold, category = self.categories[column]
        cdef Py_ssize_t top = self.starts[category], stop = self.starts[category + 1]
        while top < stop and self.ranks[self.order[top]] >= self.cap:
            top += 1
        if top == stop:
            return
        for step in range(self.steps.shape[0]):
            if self.steps[step] > 0:
                break
            for threshold in range(self.thresholds):
                self.notes[step, threshold, column] = self.scores[self.order[top]]
