"""Points rounded to a byte for each axis, whose distances cost a quarter of those in float32.

A point's *code* is a vector of small whole numbers, with a *step* to multiply them by. Its *error* is
how far that lies from the point. The distance between two codes, the *estimate*, is therefore off by
at most their two errors, which is about 2% of their lengths. Estimates have the same bits on every
machine, in whatever batches they are made.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cardume.numeric.arrays import Float32s, Floats, Ints
from cardume.numeric.byte_products import add_byte_products, both_sums
from cardume.numeric.jit import helper, kernel, lean_kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import LANES, Lanes, least, load, minimum, prefetch, splat, store, total

Bytes = NDArray[np.uint8]

BATCH = 32  # rows whose codes stay in the fastest cache while packs pass by
_LARGEST = 90  # of a code's numbers, so that two products fit 16 bits
_RUN = 64  # words whose products go into the same two 16-bit sums
_LONGEST = 175  # of the numbers that go into one such sum; rounding leaves it below √32768
_FARTHEST = 1e15  # from the origin, in units; squares must fit float32
_ROUNDING = 0.002  # of a code's length: more than float32 can add to the error of an estimate


class Codes(NamedTuple):
    """The codes of n points. Lengths are in the coder's unit."""

    words: NDArray[np.int32]  # (n, width) four numbers in each, as bytes with _LARGEST added
    steps: Float32s
    squares: Float32s  # of the codes' lengths
    errors: Float32s

    def take(self, rows: Ints | slice) -> "Codes":
        """Return the codes of these rows."""
        return Codes._make(column[rows] for column in self)

    def estimates_to(self, others: "Codes") -> Floats:
        """Return the squared estimate from each code to the matching one of `others`."""
        a, b = (codes.words.view(np.uint8).astype(np.int16) - _LARGEST for codes in (self, others))
        products = np.einsum("ij,ij->i", a, b, dtype=np.int64) * self.steps * others.steps
        return self.squares + (others.squares - 2 * products)

    def as_table(self) -> Ints:
        """Return the codes as one matrix, which `from_table` reads."""
        return np.column_stack([self.words, *(column.view(np.int32) for column in self[1:])])

    @classmethod
    def from_table(cls, table: Ints) -> "Codes":
        """Return the codes that `as_table` has written."""
        return cls(table[:, :-3].astype(np.int32), *table[:, -3:].T.copy().view(np.float32))

    @classmethod
    def stack(cls, pieces: list["Codes"]) -> "Codes":
        """Concatenate one or more sets of codes."""
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


class Coder(NamedTuple):
    """Makes codes of the leading axes of points. Codes can be compared if one coder made them."""

    origin: Floats
    unit: float  # a power of two

    @classmethod
    def around(cls, sample: Floats) -> "Coder":
        """Return a coder for points like these. Outliers among them do not sway it."""
        origin = np.median(sample, axis=0)
        sizes = abs(sample - origin).max(axis=1)
        typical = np.median(sizes) or sizes.max()
        return cls(origin, math.ldexp(1, max(math.frexp(typical)[1], -1000)))

    def encode(self, points: Floats) -> Codes:
        """Return the points' codes."""
        width = -(-len(self.origin) // 4)
        codes = Codes(np.empty((len(points), width), np.int32), *np.empty((3, len(points)), "f4"))
        over_ranges(
            len(points), lambda a, b: _encode(self, points[a:b], codes.take(slice(a, b))), 1024
        )
        return codes

    def means(self, codes: Codes, groups: Ints, count: int) -> Floats:
        """Return the mean of the points that the codes stand for, in each of `count` groups."""
        sums = np.zeros((count, len(self.origin)))
        _add_decoded(codes.words.view(np.uint8), codes.steps, groups, sums)
        return (
            self.origin + sums * self.unit / np.bincount(groups, minlength=count).clip(1)[:, None]
        )


@kernel
def _encode(coder: Coder, points: Floats, codes: Codes) -> None:
    """Fill `codes` for the (n, d) points. One too far out for float32 gets an infinite error."""
    numbers = codes.words.view(np.uint8)
    values = np.zeros(-(-len(coder.origin) // LANES) * LANES, np.float32)
    rounded = np.zeros_like(values)
    lanes = np.empty(LANES, np.float32)
    scale = 1 / coder.unit
    for row in range(len(points)):
        for axis in range(len(coder.origin)):
            values[axis] = (points[row, axis] - coder.origin[axis]) * scale
        step = _step_for(values, lanes)
        is_far = not step < _FARTHEST / _LARGEST
        if is_far:
            step = np.float32(1)
            for axis in range(len(values)):
                values[axis] = 0
        inverse = np.float32(1) / step
        for axis in range(len(values)):
            rounded[axis] = np.rint(values[axis] * inverse)
        for axis in range(numbers.shape[1]):
            numbers[row, axis] = np.int32(rounded[axis]) + _LARGEST
        squares = misses = splat(np.float32(0))
        for start in range(0, len(values), LANES):
            decoded = load(rounded, start) * splat(step)
            miss = decoded - load(values, start)
            squares, misses = squares + decoded * decoded, misses + miss * miss
        error = math.sqrt(total(misses)) + _ROUNDING * math.sqrt(total(squares)) + 1 / _FARTHEST
        codes.steps[row], codes.squares[row] = step, total(squares)
        codes.errors[row] = math.inf if is_far else error


@helper
def _step_for(values: Float32s, lanes: Float32s) -> np.float32:
    """Return the least step with which no sum overflows. `lanes` is (LANES,) scratch space."""
    zero = lowest = splat(np.float32(0))
    longest = np.float32(0)
    for first in range(0, len(values), 4 * _RUN):
        sums = zero
        for start in range(first, min(first + 4 * _RUN, len(values)), LANES):
            squares = load(values, start) * load(values, start)
            sums, lowest = sums + squares, minimum(zero - squares, lowest)
        store(lanes, 0, sums)
        low = high = np.float32(0)
        for lane in range(0, LANES, 4):
            low += lanes[lane] + lanes[lane + 1]
            high += lanes[lane + 2] + lanes[lane + 3]
        longest = max(longest, low, high)
    step = max(math.sqrt(longest) / _LONGEST, math.sqrt(-least(lowest)) / _LARGEST)
    return np.float32(max(step, 1 / _FARTHEST / _LONGEST))


@helper
def decode(numbers: Bytes, step: np.float32, values: Float32s) -> None:
    """Write the point that one code's bytes stand for into `values`, in the coder's unit."""
    for axis in range(len(numbers)):
        values[axis] = (np.float32(numbers[axis]) - np.float32(_LARGEST)) * step


@lean_kernel
def _add_decoded(numbers: Bytes, steps: Float32s, groups: Ints, sums: Floats) -> None:
    """Add each of n codes, whose bytes are `numbers`, to its group's row of the (groups, d) sums."""
    for row in range(len(groups)):
        own, step = sums[groups[row]], np.float64(steps[row])
        for axis in range(len(own)):
            own[axis] += (np.int32(numbers[row, axis]) - np.int32(_LARGEST)) * step


class Packs(NamedTuple):
    """Codes in packs of LANES. A code's *slot* is pack * LANES + lane."""

    rows: Ints  # the row in each slot, or -1
    words: NDArray[np.int32]  # (packs, width, LANES) the numbers as signed bytes
    offsets: NDArray[np.int32]  # (packs, runs, LANES) they undo the _LARGEST in the other factor
    steps: Float32s  # by slot
    squares: Float32s  # NaN in an empty slot, which no comparison then lets through
    errors: Float32s

    @classmethod
    def of(cls, codes: Codes, rows: Ints | None = None) -> "Packs":
        """Return the codes of these rows, or of all. The row -1 leaves a slot empty."""
        rows = np.arange(len(codes.steps)) if rows is None else rows
        rows = np.append(rows, np.full(-len(rows) % LANES, -1)).astype(np.int32)
        packs, width = len(rows) // LANES, codes.words.shape[1]
        room = np.zeros(len(rows) * width + 16, np.int32)  # with room to align the vectors
        words = room[-room.ctypes.data % 64 // 4 :][: len(rows) * width].reshape(-1, width, LANES)
        offsets = np.zeros((packs, -(-width // _RUN), LANES), np.int32)
        numbers, signed, sums = codes.words.view("u1"), words.view("i1"), offsets.view("i2")
        over_ranges(len(rows), lambda a, b: _pack(numbers, rows, a, b, signed, sums), 4096)
        squares = np.where(rows < 0, np.float32("nan"), codes.squares[rows])
        return cls(rows, words, offsets, codes.steps[rows], squares, codes.errors[rows])


@lean_kernel
def _pack(numbers: Bytes, rows: Ints, start: int, stop: int, signed: Ints, offsets: Ints) -> None:
    """Fill the slots [start, stop) of the words and offsets of `Packs`, seen as 8 and 16 bits."""
    for slot in range(start, stop):
        pack, lane = np.uintp(slot // LANES), slot % LANES
        for half in range(numbers.shape[1] // 2 if rows[slot] >= 0 else 0):
            first = np.int32(numbers[np.uintp(rows[slot]), np.uintp(2 * half)]) - _LARGEST
            second = np.int32(numbers[np.uintp(rows[slot]), np.uintp(2 * half + 1)]) - _LARGEST
            word, at = np.uintp(half >> 1), 2 * lane + (half & 1)
            signed[pack, word, np.uintp(2 * at)] = first
            signed[pack, word, np.uintp(2 * at + 1)] = second
            offsets[pack, word // np.uintp(_RUN), np.uintp(at)] -= _LARGEST * (first + second)


@lean_kernel
def estimate(
    codes: Codes, rows: Ints, packs: Packs, first: int, stop: int, found: Float32s
) -> None:
    """Write the squared estimates from the first BATCH rows to the packs [first, stop) into `found`.

    `found` has BATCH lines, each with room for those packs' slots. The codes of any further rows, up to
    another BATCH, are fetched meanwhile.
    """
    count, fetched = min(len(rows), BATCH), BATCH
    for pack in range(first, stop):
        for line in range(0, count, 2):
            for _ in range(min(1 + (stop == first + 1), len(rows) - fetched)):
                _prefetch_code(codes, rows[fetched])
                fetched += 1
            a, b = estimate_two(codes, rows[line], rows[min(line + 1, count - 1)], packs, pack)
            start = line * found.shape[1] + (pack - first) * LANES
            store(found, start, a)
            store(found, start + found.shape[1], b)


@helper
def estimate_two(
    codes: Codes, first: int, second: int, packs: Packs, pack: int
) -> tuple[Lanes, Lanes]:
    """Return the squared estimates from two rows to a pack. Their sums fill the vector registers."""
    width, runs = codes.words.shape[1], packs.offsets.shape[1]
    a, b = np.uintp(first), np.uintp(second)
    a_products = b_products = splat(np.float32(0))
    for run in range(runs):
        a_sums = b_sums = load(packs.offsets, (pack * runs + run) * LANES)
        for word in range(run * _RUN, min((run + 1) * _RUN, width)):
            signed = load(packs.words, (pack * width + word) * LANES)
            a_sums = add_byte_products(a_sums, splat(codes.words[a, np.uintp(word)]), signed)
            b_sums = add_byte_products(b_sums, splat(codes.words[b, np.uintp(word)]), signed)
        a_products, b_products = a_products + both_sums(a_sums), b_products + both_sums(b_sums)
    return _squares(codes, a, packs, pack, a_products), _squares(codes, b, packs, pack, b_products)


@helper
def _prefetch_code(codes: Codes, row: int) -> None:
    """Start loading a row's code."""
    width = codes.words.shape[1]
    for word in range(0, width + 15, 16):
        prefetch(codes.words, row * width + word)
    prefetch(codes.steps, row)
    prefetch(codes.squares, row)
    prefetch(codes.errors, row)


@helper
def _squares(codes: Codes, row: np.uintp, packs: Packs, pack: int, products: Lanes) -> Lanes:
    """Return the squared estimates from a row to a pack, given the products of their numbers."""
    twice = products * load(packs.steps, pack * LANES) * splat(codes.steps[row] * np.float32(2))
    return load(packs.squares, pack * LANES) + splat(codes.squares[row]) - twice


@helper
def lowest_of(estimates: Float32s) -> np.float32:
    """Return the least of the estimates, whose number is a multiple of LANES. NaN is passed over."""
    lowest = splat(np.float32(math.inf))
    for start in range(0, len(estimates), LANES):
        lowest = minimum(load(estimates, start), lowest)
    return least(lowest)
