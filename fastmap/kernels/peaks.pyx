"""Walks each class's ranking and reports precision where it can peak: at the true positives.

Only hits (detections that matched something) are visited. The false positives before a hit are the
counted detections before it, a prefix sum, less those that matched in the same lane.
"""

cimport cython
from libc.string cimport memset

import numpy as np

from fastmap.kernels.types cimport flag_t, index_t, lanes_t, larger, offset_t, smaller
from fastmap.kernels.words cimport byte_sum, short_word_at, trailing_zeros, word_at

cdef enum:
    BLOCK = 256  # Hits that are sifted together.

ctypedef struct Lane:
    double found  # True positives so far, with their weights.
    index_t matched  # Counted detections so far that are not false positives.
    index_t step  # Recall steps reached so far; without steps, true positives so far.

ctypedef struct Counted:  # The detections of one class, by place.
    flag_t* flags  # Whether each counts.
    index_t* eights  # How many count before each eighth.

ctypedef struct Visit:  # A hit that changes something in the lanes being walked.
    lanes_t true, absorbed
    index_t place
    index_t earlier, own  # The counted detections before it, and at it.
    index_t copies


cdef inline index_t counted_before(Counted counted, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t rest = place & 7
    return counted.eights[place >> 3] + byte_sum(short_word_at(&counted.flags[place - rest], rest))


@cython.final
cdef class Tracer:
    """Traces one area range under one detection cap, for any run of the classes with objects."""

    cdef const offset_t[::1] starts, hit_starts, slots
    cdef const index_t[::1] order, ranks, hit_places, hit_ranks, hit_copies, categories
    cdef const flag_t[::1] bands
    cdef flag_t first_band, band_count
    cdef const lanes_t[:, ::1] true, absorbed
    cdef const double[::1] scores, totals, steps
    cdef Py_ssize_t first_lane, thresholds, cap
    cdef double epsilon, group_weight
    cdef bint capped, with_copies, with_peaks, with_steps, with_notes, with_means, is_plain
    cdef double[:, ::1] found, wrong, means
    cdef double[:, :, :] peaks, notes

    def __init__(self, ranking, trace):
        """See `Ranking` in ordering.py and `Trace` in tracing.py for the arrays."""
        self.starts, self.order, self.bands = ranking.starts, ranking.order, ranking.bands
        self.ranks, self.scores = ranking.table.ranks, ranking.table.scores
        self.hit_starts, self.hit_places = ranking.hit_starts, ranking.hit_places
        self.hit_ranks, self.true, self.absorbed = ranking.hit_ranks, ranking.true, ranking.absorbed
        self.categories, self.totals = trace.categories, trace.totals
        self.first_band, self.band_count = trace.counted.argmax(), np.count_nonzero(trace.counted)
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
        self.is_plain = self.with_steps and not self.with_notes and self.group_weight == 1

    def run(self, Py_ssize_t first_column, Py_ssize_t stop_column):
        cdef Py_ssize_t column, category, word, longest = 0, most = 0
        cdef bint must_count = self.with_peaks and not self.with_copies
        cdef bint only_counts = not (self.with_peaks or self.with_copies) and self.group_weight == 1
        for column in range(first_column, stop_column if self.with_peaks else 0):
            category = self.categories[column]
            longest = max(longest, self.starts[category + 1] - self.starts[category])
            most = max(most, <Py_ssize_t>self.totals[column])
        cdef flag_t[::1] flags = np.zeros(longest * must_count + 8, np.uint8)
        cdef index_t[::1] eights = np.empty(flags.shape[0] // 8, np.int32)
        cdef Counted counted = Counted(&flags[0], &eights[0])
        cdef index_t[::1] reached = np.empty(most + 2, np.int32)
        cdef Py_ssize_t last_lane = self.first_lane + self.thresholds - 1
        with nogil:
            for column in range(first_column, stop_column):
                if must_count:
                    self.count_detections(self.categories[column], counted)
                if self.with_steps:
                    self.count_steps(self.totals[column], &reached[0])
                for word in range(self.first_lane // 64, last_lane // 64 + 1):
                    if only_counts:
                        self.count_found(column, word)
                    else:
                        self.walk(column, word, counted, &reached[0])
                if self.with_steps and self.with_notes:
                    self.note_top_score(column)
                if self.with_means:
                    self.fold(column)

    cdef void count_detections(self, Py_ssize_t category, Counted counted) noexcept nogil:
        cdef Py_ssize_t i, start = self.starts[category], size = self.starts[category + 1] - start
        cdef const flag_t* bands = &self.bands[0] + start if size else NULL
        cdef flag_t first_band = self.first_band, band_count = self.band_count
        cdef index_t count = 0
        for i in range(size):
            counted.flags[i] = <flag_t>(bands[i] - first_band) < band_count
        for i in range(size if self.capped else 0):
            counted.flags[i] &= self.ranks[self.order[start + i]] < self.cap
        for i in range(size // 8 + 1):
            counted.eights[i] = count
            count += byte_sum(word_at(&counted.flags[8 * i]))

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

    cdef Py_ssize_t sift(
        self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t start, Py_ssize_t word, lanes_t mask,
        Counted counted, Visit* visits,
    ) noexcept nogil:
        """Each hit is written first and counted after, since a branch could not be predicted."""
        cdef Py_ssize_t hit, count = 0
        cdef Visit visit
        visit.earlier, visit.own, visit.copies = 0, 0, 1
        for hit in range(first, stop):
            visit.place = self.hit_places[hit]
            if self.with_copies:
                visit.earlier = visit.place - start
                visit.own = visit.copies = self.hit_copies[hit]
            elif self.with_peaks:
                visit.earlier = counted_before(counted, visit.place - start)
                visit.own = counted.flags[visit.place - start]
            visit.true = self.true[hit, word] & mask
            # An ignored detection that does not count anyway changes nothing.
            visit.absorbed = self.absorbed[hit, word] & mask
            visit.absorbed &= visit.true | -<lanes_t>(visit.own > 0)
            visits[count] = visit
            count += (visit.true | visit.absorbed != 0) & (self.hit_ranks[hit] < self.cap)
        return count

    cdef void walk(
        self, Py_ssize_t column, Py_ssize_t word, Counted counted, const index_t* reached
    ) noexcept nogil:
        cdef Py_ssize_t category = self.categories[column], start = self.starts[category]
        cdef Py_ssize_t shift = 64 * word - self.first_lane  # Bit + shift is the threshold.
        cdef Py_ssize_t low = max(0, -shift), high = min(64, self.thresholds - shift)
        cdef lanes_t mask = (~(<lanes_t>0) >> (64 - high + low)) << low
        cdef Py_ssize_t first = self.hit_starts[category], stop = self.hit_starts[category + 1]
        cdef Py_ssize_t count, bit, size = self.starts[category + 1] - start
        cdef Lane lanes[64]
        cdef Visit visits[BLOCK]
        memset(&lanes[low], 0, (high - low) * sizeof(Lane))
        while first < stop:
            count = self.sift(first, min(first + BLOCK, stop), start, word, mask, counted, visits)
            # With a constant flag, compilers make a copy of the loop without the rare options.
            if self.is_plain:
                self.climb(visits, count, lanes, shift, column, reached, True)
            else:
                self.climb(visits, count, lanes, shift, column, reached, False)
            first += BLOCK
        for bit in range(low, high):
            self.found[bit + shift, column] = lanes[bit].found
            if self.with_peaks:
                count = size if self.with_copies else counted_before(counted, size)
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
                    self.notes[lane.step, bit + shift, column] = self.score_at(visit.place)
                    lane.step += 1

    cdef inline double score_at(self, Py_ssize_t place) noexcept nogil:
        return self.scores[self.order[place]]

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
                self.notes[step, threshold, column] = self.score_at(top)
