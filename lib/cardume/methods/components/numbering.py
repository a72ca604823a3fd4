"""Gives the nodes numbers that rise with their ids, without bringing the ids to the driver.

Integers that lie close together are their own numbers, less the least. Any other ids are shuffled to
*shards*, each of which has a range of them. A shard sorts its ids, and answers with their numbers.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.graph.nodes import are_whole_numbers, as_whole_numbers, is_dense, offsets_in
from cardume.engine.dataset import DRIVER, MAX_KEY, Dataset, Shuffle
from cardume.errors import InputError
from cardume.methods.components.forests import Links, contract
from cardume.numeric.arrays import Flags, Ints, grouped

PIECE_LINES = 8_000_000  # that a task contracts at once
_NODES_PER_SHARD = 2**22
_IDS_PER_SHARD = 8_000_000  # with repeats
_SAMPLED = 256  # ids of each column in a batch
_MAX_SAMPLE = 200_000


class Lines(NamedTuple):
    """Some lines of the edge list."""

    sources: pa.Array
    targets: pa.Array
    counts: Flags | None  # which of them join their nodes, unless all do


class IdSurvey(NamedTuple):
    """What the first pass finds out about the ids of one kind of node."""

    sample: pa.Array
    ends: list[int] | None  # the least and the greatest, if all are whole numbers and any exists

    @classmethod
    def of(cls, columns: list[pa.Array], is_text: bool) -> "IdSurvey":
        """Return the survey of some columns of ids."""
        ids = pa.chunked_array(columns)
        sample = pa.concat_arrays([column[:: len(column) // _SAMPLED + 1] for column in columns])
        if not all(are_whole_numbers(column, is_text) for column in columns):
            return cls(sample.drop_null(), None)
        ends = [end.as_py() for end in pc.min_max(as_whole_numbers(ids)).values()]
        return cls(sample.drop_null(), [] if None in ends else ends)

    def merge(self, other: "IdSurvey") -> "IdSurvey":
        """Return the survey of the ids of both."""
        sample = pa.concat_arrays([self.sample, other.sample])
        sample = sample[:: len(sample) // _MAX_SAMPLE + 1]
        if self.ends is None or other.ends is None:
            return IdSurvey(sample, None)
        ends = self.ends + other.ends
        return IdSurvey(sample, ends and [min(ends), max(ends)])

    def settled(self, ids: pa.Array) -> pa.Array:
        """Return some of the ids in the type that all of them get."""
        return ids if self.ends is None else as_whole_numbers(ids)


class Numbering(NamedTuple):
    """The edges by number, and the way back to the ids."""

    links: Dataset[tuple[int, Links]]  # with keys that spread them evenly
    bounds: list[int]  # where each shard's numbers start, and last the span of all
    ids: Shuffle[pa.Array] | None  # by shard, if a node's number does not give its id
    least: int = 0  # otherwise, the id of number 0


def number_nodes(
    lines: Dataset[Lines], count: int, sides: list[IdSurvey], tasks: int, contracts: bool
) -> Numbering:
    """Number the nodes of `count` lines in at least `tasks` shards. `contracts` says if links travel."""
    ends = sides[0].ends
    if len(sides) == 1 and ends and is_dense(ends[0], ends[1], count):
        return _by_offset(lines, range(ends[0], ends[1] + 1), tasks, contracts)
    shards = max(tasks, math.ceil(2 * count / _IDS_PER_SHARD))
    return _by_sorting(lines, sides, shards)


def _by_offset(lines: Dataset[Lines], span: range, tasks: int, contracts: bool) -> Numbering:
    def numbers(ids: pa.Array) -> Ints:
        return offsets_in(span, as_whole_numbers(ids))

    def of_run(run: int, batches: Iterable[Lines]) -> Iterator[tuple[int, Links]]:
        for key, piece in enumerate(_in_pieces(batches), run):
            links = [
                _links(numbers(each.sources), numbers(each.targets), each.counts) for each in piece
            ]
            for each in [contract(len(span), links)] if contracts else links:
                yield key, each

    step = min(_NODES_PER_SHARD, math.ceil(len(span) / tasks))
    bounds = [*range(0, len(span), step), len(span)]
    return Numbering(lines.map_runs(id, of_run), bounds, None, span.start)


def _in_pieces(batches: Iterable[Lines]) -> Iterator[list[Lines]]:
    piece: list[Lines] = []
    size = 0
    for batch in batches:
        piece.append(batch)
        size += len(batch.sources)
        if size >= PIECE_LINES:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def _links(sources: Ints, targets: Ints, counts: Flags | None) -> Links:
    """Return the lines as links. One that does not count still names both its nodes."""
    if counts is None:
        return Links(sources, targets, len(sources))
    loose = targets[~counts]
    joined = np.where(counts, targets, -1)
    return Links(np.append(sources, loose), np.append(joined, loose), len(sources))


class _Question(NamedTuple):
    """The distinct ids that a piece has in one shard's range."""

    run: int
    piece: int
    ids: pa.Array


class _Answer(NamedTuple):
    """Their places among all that shard's ids."""

    piece: int
    shard: int
    places: Ints


def _by_sorting(lines: Dataset[Lines], sides: list[IdSurvey], per_side: int) -> Numbering:
    """Shard s has the key s in both shuffles. The pieces of run r have the key `shards + r`."""
    splitters = [_splitters(side, per_side) for side in sides]
    shards = per_side * len(sides)
    pieces = lines.map_runs(
        id, lambda run, batches: ((run, *each) for each in enumerate(_in_pieces(batches)))
    )
    _, asked = pieces.cache_and_emit(lambda piece: (None, _ask(sides, splitters, per_side, *piece)))
    questions = asked.with_keys(range(shards)).group_by_key(shards)
    _, answered = questions.cache_and_emit(lambda group: (None, _answer(shards, *group)))

    sizes = dict(answered.collect())
    bounds = np.cumsum([0, *(sizes.get(shard, 0) for shard in range(shards))]).tolist()
    if bounds[-1] > MAX_KEY:
        raise InputError(f"the graph is past the limit of {MAX_KEY:,} nodes")
    of_runs = range(shards, MAX_KEY)
    returned = asked.with_keys(of_runs).union(answered.with_keys(of_runs)).group_by_key(shards)
    links = returned.flat_map(lambda group: _renumbered(bounds, *group))
    return Numbering(links, bounds, answered.with_keys(range(shards)))


def _splitters(side: IdSurvey, shards: int) -> pa.Array:
    """Return the first id of each shard but the first, by the sample. There may be fewer."""
    sample = pc.unique(side.settled(side.sample)).sort()
    return sample.take(np.unique(np.arange(1, shards) * len(sample) // shards)[: len(sample)])


def _shards_of(ids: pa.Array, splitters: pa.Array) -> Ints:
    """Return how many splitters are at or below each id, by a binary search for all ids at once."""
    below = np.zeros(len(ids), np.int32)
    for bit in reversed(range(len(splitters).bit_length())):
        tried = np.minimum(below + (1 << bit), len(splitters))
        is_below = pc.greater_equal(ids, splitters.take(tried - 1)).to_numpy(zero_copy_only=False)
        below = np.where(is_below, tried, below)
    return below


def _encoded(columns: list[pa.Array]) -> tuple[pa.Array, Ints]:
    """Return the distinct ids, and the place of each cell among them, or -1 for null."""
    encoded = pa.concat_arrays(columns).dictionary_encode()
    return encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()


def _ask(
    sides: list[IdSurvey],
    splitters: list[pa.Array],
    per_side: int,
    run: int,
    number: int,
    piece: list[Lines],
) -> Iterator[tuple[int, Any]]:
    """Yield a piece's ids to their shards, and to its run its links among them, in that order."""
    sources, targets = [each.sources for each in piece], [each.targets for each in piece]
    ends = []
    named = 0
    for side, columns in enumerate([sources, targets] if len(sides) > 1 else [sources + targets]):
        ids, places = _encoded([sides[side].settled(column) for column in columns])
        position = np.full(len(ids) + 1, -1, np.int32)
        for shard, own in grouped(_shards_of(ids, splitters[side]), per_side):
            yield side * per_side + shard, _Question(run, number, ids.take(own))
            position[own] = np.arange(named, named + len(own))
            named += len(own)
        ends.append(position[places])
    counts = None if all(each.counts is None for each in piece) else _all_counts(piece)
    of_sources, of_targets = np.concatenate(ends).reshape(2, -1)
    links = _links(of_sources, of_targets, counts)
    yield per_side * len(sides) + run, (number, contract(named, [links]))


def _all_counts(piece: list[Lines]) -> Flags:
    return np.concatenate(
        [
            np.ones(len(each.sources), np.bool_) if each.counts is None else each.counts
            for each in piece
        ]
    )


def _answer(shards: int, shard: int, questions: list[_Question]) -> Iterator[tuple[int, Any]]:
    """Sort a shard's ids. Yield them, their count, and the answer to each question."""
    ids, places = _encoded([question.ids for question in questions])
    order = pc.sort_indices(ids).to_numpy()
    ranks = np.empty(len(ids), np.int32)
    ranks[order] = np.arange(len(ids))
    yield DRIVER, (shard, len(ids))
    yield shard, ids.take(order)
    first = 0
    for run, piece, asked in questions:
        yield shards + run, _Answer(piece, shard, ranks[places[first : first + len(asked)]])
        first += len(asked)


def _renumbered(bounds: list[int], run: int, records: list[Any]) -> Iterator[tuple[int, Links]]:
    """Yield the links of each piece of a run, with the numbers that the shards have given."""
    answers = defaultdict(list)
    for record in records:
        if isinstance(record, _Answer):
            answers[record.piece].append(record)
    for piece, links in (record for record in records if not isinstance(record, _Answer)):
        in_order = sorted(answers[piece], key=lambda answer: answer.shard)
        numbers = np.concatenate(
            [np.empty(0, np.int32), *(answer.places + bounds[answer.shard] for answer in in_order)]
        )
        yield run + piece, Links(numbers[links.sources], numbers[links.targets], links.lines)
