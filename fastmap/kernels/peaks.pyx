"""Walks each class's ranking and reports precision where it can peak: at the true positives.

Only hits (detections that matched something) are visited. The false positives before a hit are the
counted detections before it, from its standing, less those that matched in the same lane.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memset

import numpy as np

from fastmap.kernels.types cimport flag_t, index_t, lanes_t, larger, offset_t, smaller
from fastmap.kernels.words cimport trailing_zeros

cdef enum:
    BLOCK = 256  # Hits that are sifted together.

ctypedef struct Lane:
    double found  # True positives so far, with their weights.
    index_t matched  # Counted detections so far that are not false positives.
    index_t step  # Recall steps reached so far; without steps, true positives so far.

ctypedef struct Visit:  # A hit that changes something in the lanes being walked.
    lanes_t true, absorbed
    index_t hit
    index_t earlier, own  # The counted detections before it, and at it.
    index_t copies


@cython.final
cdef class Tracer:
    """Traces one area range under one detection cap, for any run of the classes with objects."""

    cdef const offset_t[::1] starts, hit_starts, slots
    cdef const index_t[::1] places, copies, ranks, categories
    cdef const flag_t[::1] counted
    cdef const lanes_t[:, ::1] true, absorbed
    cdef const double[::1] scores, top_scores, totals, steps
    cdef Py_ssize_t first_lane, thresholds, cap
    cdef double epsilon, group_weight
    cdef bint with_standings, with_copies, with_peaks, with_steps, with_notes, with_means, is_plain
    cdef double[:, ::1] found, wrong, means
    cdef double[:, :, :] peaks, notes

    def __init__(self, ranking, trace):
        """See `Ranking`, `Trace` and its `Standings` in engine/ for the arrays."""
        self.hit_starts, self.ranks, self.scores = ranking.hit_starts, ranking.ranks, ranking.scores
        self.true, self.absorbed = ranking.true, ranking.absorbed
        self.categories, self.totals = trace.categories, trace.totals
        standings = trace.standings
        self.with_standings = standings is not None
        if self.with_standings:
            self.starts, self.places = standings.starts, standings.places
            self.counted, self.copies = standings.counted, standings.copies
            self.with_copies = standings.copies is not None
        self.first_lane, self.thresholds = trace.first_lane, len(trace.found)
        self.cap = 2**31 - 1 if trace.cap is None else trace.cap
        self.epsilon, self.group_weight = trace.epsilon, trace.group_weight
        self.steps, self.slots = trace.steps, trace.slots
        self.found, self.wrong = trace.found, trace.wrong
        self.peaks, self.notes, self.top_scores = trace.peaks, trace.notes, trace.top_scores
        self.with_steps, self.with_peaks = trace.steps is not None, trace.peaks is not None
        self.with_notes = trace.notes is not None
        self.means, self.with_means = trace.means, trace.means is not None
        self.is_plain = self.with_steps and not self.with_notes and self.group_weight == 1

    def run(self, Py_ssize_t first_column, Py_ssize_t stop_column):
        cdef Py_ssize_t column, word, most = 0
        cdef bint only_counts = not self.with_standings and self.group_weight == 1
        for column in range(first_column, stop_column if self.with_peaks else 0):
            most = max(most, <Py_ssize_t>self.totals[column])
        cdef index_t[::1] reached = np.empty(most + 2, np.int32)
        cdef Py_ssize_t last_lane = self.first_lane + self.thresholds - 1
        with nogil:
            for column in range(first_column, stop_column):
                if self.with_steps:
                    self.count_steps(self.totals[column], &reached[0])
                for word in range(self.first_lane // 64, last_lane // 64 + 1):
                    if only_counts:
                        self.count_found(column, word)
                    else:
                        self.walk(column, word, &reached[0])
                if self.with_steps and self.with_notes:
                    self.note_top_score(column)
                if self.with_means:
                    self.fold(column)

    cdef void count_found(self, Py_ssize_t column, Py_ssize_t word) noexcept nogil:
        """Recall needs no order. Tallying bytes of lanes spares a branch for each lane."""
        cdef Py_ssize_t category = self.categories[column], shift = 64 * word - self.first_lane
        cdef Py_ssize_t low = max(0, -shift), high = min(64, self.thresholds - shift)
        cdef Py_ssize_t hit, byte, bit, found
        cdef index_t tally[256]
        while low < high:
            memset(tally, 0, sizeof(tally))
            for hit in range(self.hit_starts[category], self.hit_starts[category + 1]):
                tally[(self.true[hit, word] >> low) & 255] += self.ranks[hit] < self.cap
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

    cdef Py_ssize_t sift(
        self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t start, Py_ssize_t word, lanes_t mask,
        Visit* visits,
    ) noexcept nogil:
        """Each hit is written first and counted after, since a branch could not be predicted."""
        cdef Py_ssize_t hit, count = 0
        cdef Visit visit
        visit.earlier, visit.own, visit.copies = 0, 0, 1
        for hit in range(first, stop):
            visit.hit = hit
            if self.with_copies:
                visit.earlier = self.places[hit] - start
                visit.own = visit.copies = self.copies[hit]
            elif self.with_standings:
                visit.earlier, visit.own = self.places[hit] - start, self.counted[hit]
            visit.true = self.true[hit, word] & mask
            # An ignored detection that does not count anyway changes nothing.
            visit.absorbed = self.absorbed[hit, word] & mask
            visit.absorbed &= visit.true | -<lanes_t>(visit.own > 0)
            visits[count] = visit
            count += (visit.true | visit.absorbed != 0) & (self.ranks[hit] < self.cap)
        return count

    cdef void walk(self, Py_ssize_t column, Py_ssize_t word, const index_t* reached) noexcept nogil:
        cdef Py_ssize_t category = self.categories[column]
        cdef Py_ssize_t start = self.starts[category] if self.with_standings else 0
        cdef Py_ssize_t shift = 64 * word - self.first_lane  # Bit + shift is the threshold.
        cdef Py_ssize_t low = max(0, -shift), high = min(64, self.thresholds - shift)
        cdef lanes_t mask = (~(<lanes_t>0) >> (64 - high + low)) << low
        cdef Py_ssize_t first = self.hit_starts[category], stop = self.hit_starts[category + 1]
        cdef Py_ssize_t count, bit
        cdef Lane lanes[64]
        cdef Visit visits[BLOCK]
        memset(&lanes[low], 0, (high - low) * sizeof(Lane))
        while first < stop:
            count = self.sift(first, min(first + BLOCK, stop), start, word, mask, visits)
            # With a constant flag, compilers make a copy of the loop without the rare options.
            if self.is_plain:
                self.climb(visits, count, lanes, shift, column, reached, True)
            else:
                self.climb(visits, count, lanes, shift, column, reached, False)
            first += BLOCK
        for bit in range(low, high):
            self.found[bit + shift, column] = lanes[bit].found
            if self.with_peaks:
                count = self.starts[category + 1] - start
                self.wrong[bit + shift, column] = count - lanes[bit].matched

    cdef inline void climb(
        self, const Visit* visits, Py_ssize_t count, Lane* lanes, Py_ssize_t shift,
        Py_ssize_t column, const index_t* reached, bint is_plain,
    ) noexcept nogil:
        cdef Py_ssize_t i, bit, step
        cdef double total = self.totals[column], epsilon = self.epsilon, weight, found, precision
        cdef double* peak
        cdef lanes_t bits
        cdef Visit visit
        cdef Lane* lane
        for i in range(count):
            visit = visits[i]
            bits = visit.absorbed & ~visit.true
            while bits:
                lanes[trailing_zeros(bits)].matched += visit.own
                bits &= bits - 1
            bits = visit.true
            while bits:
                bit = trailing_zeros(bits)
                bits &= bits - 1
                lane, weight = &lanes[bit], visit.copies
                if not is_plain and visit.absorbed >> bit & 1:
                    weight *= self.group_weight
                lane.found = found = lane.found + weight
                precision = found / (visit.earlier - lane.matched + found + epsilon)
                lane.matched += visit.own
                if not is_plain and not self.with_steps:
                    if self.with_peaks:
                        self.peaks[self.slots[column] + lane.step, bit + shift, 0] = precision
                        self.notes[self.slots[column] + lane.step, bit + shift, 0] = weight
                        lane.step += 1
                    continue
                # Per-image results from a user's own code can hold more matches than objects.
                step = reached[<Py_ssize_t>smaller(found, total)]
                if not is_plain and self.group_weight != 1.0:  # It may lie between whole counts.
                    step = self.advance(step, found / total)
                if step:
                    peak = &self.peaks[step - 1, bit + shift, column]
                    peak[0] = larger(peak[0], precision)
                while not is_plain and self.with_notes and lane.step < step:
                    self.notes[lane.step, bit + shift, column] = self.scores[visit.hit]
                    lane.step += 1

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
        cdef Py_ssize_t step, threshold
        cdef double top = self.top_scores[self.categories[column]]
        if top == -INFINITY:
            return
        for step in range(self.steps.shape[0]):
            if self.steps[step] > 0:
                break
            for threshold in range(self.thresholds):
                self.notes[step, threshold, column] = top
