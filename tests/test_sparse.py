"""k-means on sparse rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cardume import local
from cardume.cli import main
from cardume.data.sparse import to_vectors
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.metrics.pairwise import cosine_distances, euclidean_distances
from support import SAMPLES

WIDTH = 2**18


@pytest.fixture(scope="module")
def texts():
    queries = pd.read_parquet(SAMPLES / "clinc_queries.parquet", columns=["text"]).text
    counts = HashingVectorizer(n_features=WIDTH, alternate_sign=False, norm=None).transform(queries)
    return TfidfTransformer().fit_transform(counts)


@pytest.mark.parametrize(
    ("metric", "measure"), [("euclidean", euclidean_distances), ("cosine", cosine_distances)]
)
def test_rows_get_their_nearest_centre_in_any_order(texts, metric, measure):
    found = local.kmeans(texts, 20, metric=metric)
    true = measure(texts, found.centers)
    assert true[np.arange(3000), found.labels] == pytest.approx(true.min(axis=1), abs=1e-7)
    assert found.distances == pytest.approx(true.min(axis=1), abs=1e-7)
    order = np.random.default_rng(0).permutation(3000)
    again = local.kmeans(texts[order].tocoo(), 20, metric=metric, threads=1)
    assert again.labels.tolist() == found.labels[order].tolist()
    assert again.sse == found.sse


def test_the_error_is_below_that_of_scikit_learn_in_little_memory(texts):
    local.kmeans(texts, 2)
    tracemalloc.start()
    found = local.kmeans(texts, 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * WIDTH * 8  # the centres alone, if they were dense
    narrow = texts[:, np.unique(texts.indices)]
    assert found.sse <= np.median(
        [KMeans(20, random_state=s).fit(narrow).inertia_ for s in range(3)]
    )


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 6))
def test_iterations_equal_those_on_the_dense_rows(seed, k):
    random = np.random.default_rng(seed)
    rows = sparse.csr_array(random.normal(size=(60, 300)) * (random.random((60, 300)) < 0.1))
    options = {
        "initial_centers": rows[:k].toarray() / 3,
        "weight": random.choice([0, 0.5, 2], 60),
        "max_iter": 2,
        "repair": "none",
        "tol": 0,
    }
    found, dense = local.kmeans(rows, **options), local.kmeans(rows.toarray(), **options)
    assert found.labels.tolist() == dense.labels.tolist()
    assert found.centers.toarray() == pytest.approx(dense.centers)
    assert found.sse == pytest.approx(dense.sse)


@pytest.mark.parametrize("timing", ["first", "last"])
def test_empty_clusters_are_repaired(texts, timing):
    found = local.kmeans(texts, initial_centers=texts[[0] * 6], repair_timing=timing)
    assert len(set(found.labels)) == 6
    assert found.repairs[0]["kind"] == "coincident"
    assert (found.repairs[0]["iteration"] == 1) == (timing == "first")


@pytest.mark.parametrize("init", ["random", "kmeans++", "kmeans-parallel"])
def test_rows_with_no_values_and_copies_count_as_points(init):
    rows = sparse.csr_array(([1.0, 1.0, 2.0], ([0, 1, 2], [5, 5, 900])), (5, 1000))
    labels = local.kmeans(rows, 3, init=init).labels
    assert (labels[0], labels[3], len(set(labels))) == (labels[1], labels[4], 3)
    with pytest.raises(ValueError, match="3 distinct points, but 4"):
        local.kmeans(rows, 4, init=init)


def test_a_model_is_saved_followed_and_reported(texts, tmp_path):
    found = local.kmeans(texts, 7, metric="cosine", representatives=2)
    found.save(tmp_path / "model")
    model = local.load(tmp_path / "model")
    assert model.predict(texts).tolist() == found.labels.tolist()
    assert model.drift(texts).misfit_share < 0.02
    first = found.clusters.to_pylist()[0]
    assert first["center_features"]["values"] == found.centers[[0]].data.tolist()
    assert "k-means" in found.report()
    firsts = np.flatnonzero(found.rank == 1)
    to_firsts = cosine_distances(texts, texts[firsts[np.argsort(found.labels[firsts])]])
    assert found.distance == pytest.approx(to_firsts[np.arange(3000), found.labels], abs=1e-12)
    again = local.kmeans(texts, metric="cosine", previous=model)
    assert set(again.changes["event"].to_pylist()) == {"kept"}


def test_narrow_rows_give_the_result_of_dense_ones():
    rows = sparse.csr_array(np.random.default_rng(0).normal(size=(200, 30)).clip(1) - 1)
    found = local.kmeans(rows, 4)
    assert found.labels.tolist() == local.kmeans(rows.toarray(), 4).labels.tolist()
    assert found.predict(rows).tolist() == found.labels.tolist()


def test_a_large_feature_cancels_no_digits():
    random = np.random.default_rng(0)
    rows = random.random((300, 2000)) * (random.random((300, 2000)) < 0.01)
    rows[:, 0] = 1e8 + random.random(300)
    found = local.kmeans(sparse.csr_array(rows), 5)
    squares = ((rows[:, None] - found.centers.toarray()) ** 2).sum(axis=2)
    assert found.labels.tolist() == squares.argmin(axis=1).tolist()
    assert found.sse == pytest.approx(squares.min(axis=1).sum())
    assert local.kmeans(rows, previous=found).sse <= found.sse * (1 + 1e-9)


def test_the_command_reads_vectors_as_other_methods_do(without_spark, texts, tmp_path):
    places = sparse.csr_array(np.random.default_rng(0).normal([120, 40], size=(200, 2)))
    table = pa.table({"words": to_vectors(texts[:200]), "place": to_vectors(places)})
    table = table.append_column("narrower", to_vectors(texts[:200, :5000]))
    pq.write_table(table, source := tmp_path / "rows.parquet")

    def clusters(name, options):
        assert main(["kmeans", str(source), str(tmp_path / name), *options.split()]) == 0
        return pd.read_parquet(tmp_path / name / "clusters")

    found = clusters("globe", "--features place --metric haversine --axis-order lon-lat --k 1")
    assert found.center_place[0] == pytest.approx([120, 40], abs=0.5)
    first = clusters("first", "--features words --k 3 --tol 0")
    again = clusters("again", f"--features words --initial-centers {tmp_path}/first/clusters")
    assert again["size"].tolist() == first["size"].tolist()
    zero_is_missing = ["--features", "narrower", "--k", "2", "--missing", "0"]
    assert main(["kmeans", str(source), str(tmp_path / "none"), *zero_is_missing]) == 2


def test_invalid_rows_are_named_or_kept(texts):
    rows = texts[:50].copy()
    rows.data[rows.indptr[3]] = np.nan
    with pytest.raises(ValueError, match="1 invalid row, such as nan in row 3"):
        local.kmeans(rows, 2)
    assert local.kmeans(rows, 2, on_invalid="keep").labels[3] == local.INVALID


@pytest.mark.parametrize(
    "run",
    [
        lambda rows: local.dbscan(rows, 1),
        lambda rows: local.kmeans(rows, 3, scale="standard"),
        lambda rows: local.kmeans(rows, "2..4"),
    ],
)
def test_what_needs_dense_rows_says_so(texts, run):
    with pytest.raises(ValueError, match="X is sparse, which only k-means takes"):
        run(texts)
