"""A task that runs again sends the same bytes, and what is sent arrives or the run fails."""

import ctypes
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from cardume import local
from cardume.data.array_blocks import array_rows
from cardume.data.layout import Layout
from cardume.data.weighted import open_weighted_points
from cardume.engine.spark import chunks
from cardume.engine.threads import ThreadDataset, ThreadShuffle
from cardume.errors import CardumeError
from cardume.io.read import batching
from cardume.io.spark.ordering import with_repeatable_bytes
from cardume.methods.dbscan import predict_in_tiles as tiled
from hypothesis import given
from hypothesis import strategies as st
from support import ball, blobs

RECORDS = [(3, np.arange(60_000)), (0, "small"), (3, np.arange(30_000.0)), (3, None)]
POINTS = blobs(3000)
EDGES = np.random.default_rng(0).integers(0, 200, (2000, 2))
WITH_A_HOTSPOT = np.vstack([POINTS, ball(9000, 2, 0.05) + 5])
RUNS = {
    "dbscan": lambda: local.dbscan(POINTS, 0.2, partitions=5),
    "dbscan with a hotspot": lambda: local.dbscan(WITH_A_HOTSPOT, 0.2, partitions=8),
    "dbscan in pairs": lambda: local.dbscan(blobs(1500, 12), 9.0, partitions=4),
    "kmeans": lambda: local.kmeans(POINTS, 5, partitions=5),
    "kmedoids": lambda: local.kmedoids(POINTS[:500], 5, partitions=5),
    "mixture": lambda: local.mixture(POINTS, 3, partitions=5),
    "ward": lambda: local.hierarchical(POINTS[:500], k=3, partitions=5),
    "mst": lambda: local.mst(POINTS.round(1), k=3, partitions=5),
    "hdbscan": lambda: local.hdbscan(POINTS, min_cluster_size=10, partitions=5),
    "spectral": lambda: local.spectral(POINTS[:600], k=3, partitions=5),
    "spectral on edges": lambda: local.spectral(edges=EDGES, k=3, partitions=5),
    "mutual graph": lambda: local.graph(POINTS, "mutual-knn", partitions=5),
}


def rows_of(records, sender=0, **options):
    batches = chunks.encode(records, sender, **options)
    return [batch.slice(row, 1) for batch in batches for row in range(len(batch))]


@given(st.randoms())
def test_messages_arrive_in_one_order_whatever_the_order_of_their_frames(random):
    rows = rows_of(RECORDS) + rows_of([(3, "from another")], sender=1)
    random.shuffle(rows)
    expected = [RECORDS[1], RECORDS[0], *RECORDS[2:], (3, "from another")]
    np.testing.assert_equal(chunks.decode_in_order(rows), expected)


def test_any_lost_or_repeated_frame_is_an_error():
    rows = rows_of(RECORDS)
    for at in range(len(rows)):
        for damaged in (rows[:at] + rows[at + 1 :], [*rows, rows[at]]):
            with pytest.raises(CardumeError, match="lost or repeated"):
                chunks.decode_in_order(damaged)


def test_frames_of_two_attempts_make_a_message_only_if_they_are_the_same():
    first, again, other = (
        rows_of([(0, values)], is_checksummed=lambda key: True)
        for values in (np.arange(60_000), np.arange(60_000), np.arange(60_000)[::-1].copy())
    )
    ((_, values),) = chunks.decode_in_order(first[:1] + again[1:])
    np.testing.assert_array_equal(values, np.arange(60_000))
    with pytest.raises(CardumeError, match="came back different"):
        chunks.decode_in_order(first[:1] + other[1:])


def fill_new_memory_with(byte):
    with suppress(OSError, AttributeError):  # glibc alone has it
        ctypes.CDLL(None).mallopt(-6, byte)


@pytest.mark.parametrize("name", RUNS)
def test_every_method_shuffles_the_same_bytes_a_second_time(name, monkeypatch):
    group_by_key, shuffled = ThreadShuffle.group_by_key, []

    def recorded(shuffle, tasks):
        groups = group_by_key(shuffle, tasks)
        shuffled.append(chunks.serialise(groups.collect()).tobytes())
        return groups

    monkeypatch.setattr(ThreadShuffle, "group_by_key", recorded)
    try:
        for byte in (0x11, 0x77):
            fill_new_memory_with(byte)
            RUNS[name]()
    finally:
        fill_new_memory_with(0)
    half = len(shuffled) // 2
    assert half
    assert [hash(data) for data in shuffled[:half]] == [hash(data) for data in shuffled[half:]]


@pytest.mark.parametrize("name", [name for name in RUNS if name != "ward"])
def test_every_method_notices_rows_that_a_shuffle_lost(name, monkeypatch):
    group_by_key = ThreadShuffle.group_by_key
    monkeypatch.setattr(
        ThreadShuffle,
        "group_by_key",
        lambda shuffle, tasks: ThreadDataset(group_by_key(shuffle, tasks).collect()[:-1]),
    )
    with pytest.raises(CardumeError, match="came back different"):
        RUNS[name]()


def as_sets(pieces):
    return [sorted(map(bytes, piece)) for piece in pieces]


def test_the_order_of_the_rows_decides_no_key(monkeypatch):
    points = np.vstack([POINTS[:300], np.repeat(POINTS[:1], 300, axis=0)])
    model = local.dbscan(points, 0.5).model._fitted.model

    def dealt(points):
        with open_weighted_points(array_rows(points), lambda block: block.points, 16) as all_points:
            return as_sets(all_points.passes.aggregate(lambda part: [part.points], list.__add__))

    def seated(points):
        met, label = [], tiled.CoreIndex.label
        with monkeypatch.context() as patch:
            patch.setattr(tiled.CoreIndex, "label", lambda *all: met.append(all[1]) or label(*all))
            tiled.predict_in_tiles(
                model.neighbourhood, model.cores, model.count, array_rows(points), 6
            )
        return sorted(as_sets(block.points for block in met))

    for destinations in (dealt, seated):
        assert len(destinations(points)) > 3
        assert destinations(points) == destinations(points[::-1])


@given(st.integers(1, 700))
def test_blocks_do_not_depend_on_sparks_batches(rows_per_batch):
    def cells(values):
        return [None if row % 7 < 2 else value for row, value in enumerate(values)]

    count = 600
    columns = {
        "vector": cells([1.0, row, 2.0] for row in range(count)),
        "text": cells("x" * (row % 50) for row in range(count)),
        "flag": cells(row % 3 == 0 for row in range(count)),
        "nested": cells({"words": ["a" * (row % 5)] * (row % 4)} for row in range(count)),
        "nothing": [None] * count,
    }
    table = pa.table(columns)
    layout = Layout(("vector",), (0,), True, 0, {})

    def blocks(step):
        pieces = (table.slice(start, step).to_pydict() for start in range(0, count, step))
        batches = (pa.record_batch(piece, schema=table.schema) for piece in pieces)
        return list(map(with_repeatable_bytes, batching.large_batches(batches, layout)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "BLOCK_BYTES", 5000)
        found, expected = blocks(rows_per_batch), blocks(count)
    assert len(expected) > 4
    assert pa.Table.from_batches(found) == table
    assert chunks.serialise(found).tobytes() == chunks.serialise(expected).tobytes()
