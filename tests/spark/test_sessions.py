"""Sessions that allow less than Spark's defaults, and failures that name their cause."""

import os
import signal

import numpy as np
import pytest
from cardume import HDBSCAN, KMeans, local
from cardume.engine.scope import cache_scope
from cardume.engine.spark import fetch, limits
from cardume.engine.spark.dataset import parallelize
from cardume.errors import CardumeError, InputError
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ball, blobs

FETCH_BYTES = 400_000


@pytest.fixture
def fetched(monkeypatch):
    """Lower the limits on bytes, and return a list that gets the size of each job's results."""
    sizes, run_job = [], fetch.run_job

    def measured(*arguments):
        batches = run_job(*arguments)
        sizes.append(sum(len(chunk) for batch in batches for chunk in batch["bytes"].to_pylist()))
        return batches

    monkeypatch.setattr(fetch, "run_job", measured)
    monkeypatch.setattr(limits, "_FETCH_BYTES", FETCH_BYTES)
    monkeypatch.setattr(limits, "_MESSAGE_BYTES", 16_000)
    limits.limits_of.cache_clear()
    yield sizes
    limits.limits_of.cache_clear()


def test_results_of_any_size_arrive_in_bounded_jobs(spark, fetched):
    sizes = st.lists(st.sampled_from([0, 9, 24_000, 24_576, 70_000]), max_size=3)

    @settings(max_examples=6)
    @given(st.lists(sizes, min_size=1, max_size=3))
    def check(by_task):
        arrays = parallelize(spark, by_task).flat_map(lambda own: map(np.arange, own))
        np.testing.assert_equal(arrays.collect(), [np.arange(n) for own in by_task for n in own])

    check()
    assert FETCH_BYTES / 2 < max(fetched) < FETCH_BYTES + fetch.chunks.CHUNK_BYTES


@pytest.mark.short
def test_large_partial_results_are_combined_on_the_executors(spark, fetched):
    vectors = parallelize(spark, [1, 2, 3, 4]).map(lambda value: np.full(30_000, value))
    np.testing.assert_array_equal(vectors.reduce(np.add), np.full(30_000, 10))
    assert sum(fetched) < 2 * vectors.reduce(np.add).nbytes


@pytest.mark.parametrize(
    ("method", "points", "options"),
    [
        (
            "dbscan",
            np.vstack([blobs(3000), ball(9000, 2, 0.05) + 5]),
            {"eps": 0.3, "partitions": 4},
        ),
        ("dbscan", blobs(1500, 12), {"eps": 9, "partitions": 2}),
        ("dbscan", blobs(3000), {"eps": 0.3}),
        ("hdbscan", blobs(3000), {"partitions": 3}),
    ],
)
def test_the_drivers_values_are_joined_if_tasks_cannot_carry_them(
    cardume, parquet, monkeypatch, method, points, options
):
    monkeypatch.setattr("cardume.engine.spark.dataset.SparkDataset.can_carry", lambda *_: False)
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    rows = cardume(method, parquet(points), f"--features x* {flags}").table().sort_values("id")
    np.testing.assert_array_equal(rows.cluster, getattr(local, method)(points, **options).labels)


@pytest.mark.short
def test_a_scratch_folder_takes_the_place_of_the_cache(spark, parquet, tmp_path, monkeypatch):
    points, scratch = blobs(900), tmp_path / "scratch"
    rows = spark.read.parquet(str(parquet(points)))
    (abandoned := scratch / f"_cardume-1000-{'0' * 32}").mkdir(parents=True)
    (scratch / "mine").mkdir()
    monkeypatch.setattr("cardume.engine.spark.dataset.persist", lambda _: "persist does nothing")

    stage = HDBSCAN(featuresCol="x*", partitions=2)
    with pytest.raises(InputError, match=r"persist does nothing.*give scratch"):
        stage.fitTransform(rows)
    found = stage.setScratch(str(scratch)).fitTransform(rows).toPandas().sort_values("id")
    np.testing.assert_array_equal(found.prediction, local.hdbscan(points).labels)
    assert not abandoned.exists()
    stage.unpersist()
    assert [path.name for path in scratch.iterdir()] == ["mine"]


def test_scratch_is_not_within_the_output(cardume, parquet, tmp_path):
    options = f"--features x* --eps 1 --overwrite --scratch {tmp_path}/out/scratch"
    assert cardume("dbscan", parquet(blobs(9)), options).refused("--scratch")


def test_a_limit_that_is_passed_in_a_task_is_an_input_error(spark):
    rows = spark.createDataFrame([(1e101,), (0.0,), (1.0,)], ["x"])
    with pytest.raises(InputError, match=r"past the limit of 1e\+100"):
        HDBSCAN(featuresCol="x", minClusterSize=2, partitions=2).fitTransform(rows)


@pytest.mark.parametrize(
    ("fail", "cause"),
    [
        (
            lambda _: os.kill(os.getpid(), signal.SIGKILL),
            "was killed, most likely for lack of memory",
        ),
        (lambda _: np.empty(2**55), "ran out of memory"),
    ],
)
def test_a_worker_without_memory_names_the_setting(spark, fail, cause):
    with (
        pytest.raises(CardumeError, match=f"{cause}.*spark.executor.memoryOverhead"),
        cache_scope(),
    ):
        parallelize(spark, [0]).map(fail).collect()


def test_a_spanning_tree_checks_the_drivers_memory_first(cardume, parquet, monkeypatch):
    monkeypatch.setattr("cardume.numeric.memory.free_bytes", lambda: 100_000)
    run = cardume("mst", parquet(blobs(1000)), "--features x* --k 2 --partitions 2")
    assert run.refused("a spanning tree of 1,000 rows", "spark.driver.memoryOverhead")
    assert "plan:" not in run.err


def test_a_fraction_of_a_core_for_each_task(spark, parquet, monkeypatch):
    monkeypatch.setattr("cardume.engine.spark.session.setting", lambda *_: "0.5")
    rows = spark.read.parquet(str(parquet(blobs(300))))
    centres = KMeans(k=3, featuresCol="x*").fit(rows).clusterCenters()
    np.testing.assert_array_equal(centres, local.kmeans(blobs(300), 3).centers)
