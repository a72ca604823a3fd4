"""The approximate search behind `recall`, against brute force."""

import logging
import os
import subprocess
import sys

import numpy as np
import pytest
from cardume import local
from cardume.methods.approximate import choice
from cardume.methods.dbscan import approximate
from cardume.spatial.codes import BATCH, Coder, Packs, estimate
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from support import embeddings


@pytest.fixture(autouse=True)
def _few_rows_suffice(monkeypatch):
    monkeypatch.setattr(choice, "LEAST_ROWS", 2)


@pytest.fixture(scope="module")
def cosines():
    return cdist(embeddings(), embeddings(), "cosine") + np.diag(np.full(len(embeddings()), np.inf))


@settings(max_examples=40)
@given(st.integers(1, 700), st.integers(-200, 90), st.integers(0, 2**32))
def test_an_estimate_is_within_the_errors_of_its_codes(axes, power, seed):
    random = np.random.default_rng(seed)
    points = random.standard_t(random.choice([1, 50]), (BATCH, axes))
    points[0], points[1], points[2] = 0, 1, np.resize([1, 1, 0, 0], axes)  # the largest sums
    coder = Coder.around(points * 2.0**power)
    codes, found = coder.encode(points * 2.0**power), np.empty((BATCH, BATCH), np.float32)
    estimate(codes, np.arange(BATCH, dtype=np.int32), Packs.of(codes), 0, 1, found)
    true = cdist(points, points) * (2.0**power / coder.unit)
    assert (abs(np.sqrt(found.clip(0)) - true) <= codes.errors + codes.errors[:, None]).all()


@pytest.mark.slow
def test_estimates_have_the_same_bits_without_avx2():
    program = """
import hashlib, numpy as np
from cardume.spatial.codes import Coder, Packs, estimate
points = np.random.default_rng(0).normal(size=(32, 300))
codes, found = Coder.around(points).encode(points), np.empty((32, 32), np.float32)
estimate(codes, np.arange(32, dtype=np.int32), Packs.of(codes), 0, 1, found)
print(hashlib.md5(found).hexdigest())"""
    own, portable = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | cpu)
        for cpu in ({}, {"NUMBA_CPU_NAME": "generic"})
    )
    assert own == portable


@pytest.mark.parametrize("recall", [0.7, 0.95, 0.995])
def test_the_graph_reaches_its_recall_and_reports_it(cosines, recall):
    found = local.graph(embeddings(), neighbors=12, metric="cosine", recall=recall)
    true = cosines[found.source, found.target]
    share = np.mean(true <= np.sort(cosines)[found.source, 11] + 1e-12)
    assert recall <= share < 1
    assert found.recall == pytest.approx(share, abs=0.01)
    assert found.distance == pytest.approx(true, abs=1e-12)
    assert (np.diff(found.distance.reshape(-1, 12)) >= 0).all()
    assert len(set(zip(found.source, found.target, strict=True))) == 12 * len(cosines)


def test_features_of_two_values_keep_their_recall():
    rows = np.sign(np.random.default_rng(0).normal(size=(3000, 384)))
    found = local.graph(rows, recall=0.98)
    last = np.sort(cdist(rows[:300], rows))[:, 10, None]
    assert np.mean(found.distance.reshape(-1, 10)[:300] <= last + 1e-9) >= 0.975


def test_an_epsilon_graph_invents_no_pair(cosines):
    found = local.graph(embeddings(), "epsilon", eps=0.3, metric="cosine", recall=0.9)
    joined = found.target >= 0
    assert (cosines[found.source[joined], found.target[joined]] <= 0.3).all()
    share = joined.sum() / ((cosines <= 0.3).sum() / 2)
    assert 0.9 <= share < 1
    assert found.recall == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("distinct", [1, 2, 9, 300])
def test_copies_are_each_others_neighbours(distinct):
    rows = embeddings()[np.arange(400) % distinct]
    found, exact = (local.graph(rows, neighbors=5, recall=recall) for recall in (0.9999, None))
    assert found.target.tolist() == exact.target.tolist()
    assert found.similarity == pytest.approx(exact.similarity)


def test_tight_groups_far_apart_keep_their_recall():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1500, 40)) + 1e6 * random.normal(size=(5, 40)).repeat(300, axis=0)
    found, exact = (local.graph(rows, recall=recall) for recall in (0.95, None))
    assert (
        np.isin(found.source * 1500 + found.target, exact.source * 1500 + exact.target).mean()
        > 0.95
    )


@pytest.mark.parametrize("held", [0, 10**7])
@pytest.mark.parametrize("recall", [0.6, 0.99])
def test_dbscan_joins_nothing_that_the_exact_run_does_not(recall, held, monkeypatch):
    monkeypatch.setattr(approximate, "GATHERED_PAIRS", held)
    found, exact = (
        local.dbscan(embeddings(), 0.12, metric="cosine", recall=r) for r in (recall, None)
    )
    assert exact.core[found.core].all()
    assert (exact.labels[found.labels >= 0] >= 0).all()
    assert len(set(zip(found.labels[found.core], exact.labels[found.core], strict=True))) == len(
        found.sizes
    )
    assert found.core.sum() >= (recall - 0.02) * exact.core.sum()
    assert found.summary["recall"] >= recall
    assert found.clusters["size"].to_pylist() == np.bincount(found.labels + 1)[1:].tolist()


@pytest.mark.parametrize("held", [0, 10**7])
def test_dbscan_at_full_depth_is_exact_with_weights_times_and_groups(held, monkeypatch):
    monkeypatch.setattr(approximate, "GATHERED_PAIRS", held)
    monkeypatch.setattr(
        "cardume.methods.approximate.search.depth_for",
        lambda recall, pairs, cells, depths: (
            (len(cells.sizes), 1.0) if len(cells.sizes) in depths else None
        ),
    )
    random = np.random.default_rng(0)
    rows = embeddings()[random.integers(900, size=1500)]
    columns = {
        "weight": random.choice([0, 0.5, 1, 3.25], 1500),
        "group_by": random.integers(2, size=1500),
        "time": random.integers(4, size=1500),
    }
    exact, found = (
        local.dbscan(
            rows, 0.15, metric="cosine", time_eps=2, recall=recall, partitions=3, **columns
        )
        for recall in (None, 0.9)
    )
    assert "probes" in found.summary
    assert found.core.tolist() == exact.core.tolist()
    assert adjusted_rand_score(found.labels, exact.labels) > 0.999  # but for ties of border rows
    assert found.sizes[:5] == pytest.approx(exact.sizes[:5])


def test_hdbscan_is_close_to_the_exact_one_and_has_a_model():
    found, exact = (
        local.hdbscan(embeddings(), 30, metric="cosine", recall=recall) for recall in (0.98, None)
    )
    assert adjusted_mutual_info_score(found.labels, exact.labels) > 0.93
    assert found.summary["recall"] >= 0.98
    assert np.mean(found.predict(embeddings()[::10]) == found.labels[::10]) > 0.95


@pytest.mark.parametrize("min_points", [1, 5])
def test_hdbscan_joins_a_graph_that_falls_apart(min_points):
    random = np.random.default_rng(0)
    rows = random.normal(size=(1200, 24)) + 40 * random.normal(size=(12, 24)).repeat(100, axis=0)
    found = local.hdbscan(rows, 50, min_points=min_points, recall=0.9)
    assert adjusted_rand_score(found.labels, np.arange(1200) // 100) == 1


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (local.communities, {}),
        (local.spectral, {"k": 8}),
        (local.hdbscan, {"min_cluster_size": 10}),
        (local.dbscan, {"eps": 0.15}),
    ],
)
def test_labels_depend_on_the_rows_alone(method, options):
    rows = embeddings()[np.arange(2000) % 1800]
    order = np.random.default_rng(0).permutation(len(rows))
    options = options | {"metric": "cosine", "recall": 0.8}
    found = method(rows, **options)
    again = method(rows[order].astype(np.float64), partitions=5, threads=1, **options)
    assert 0.8 <= found.summary["recall"] == again.summary["recall"] < 1
    assert again.labels.tolist() == found.labels[order].tolist()


@pytest.mark.parametrize(
    ("axes", "options"), [(3, {}), (40, {"metric": "manhattan"}), (40, {"recall": 1})]
)
def test_where_cells_would_not_help_the_search_is_exact(axes, options):
    rows = embeddings()[:500, :axes]
    found = local.graph(rows, **{"recall": 0.5} | options)
    assert found.recall == 1
    assert found.target.tolist() == local.graph(rows, **options).target.tolist()


@pytest.mark.parametrize("recall", [0, 1.5, "most"])
def test_a_bad_recall_is_refused(recall):
    with pytest.raises(ValueError, match=r"recall must be a number from 0\.5 to 1"):
        local.communities(embeddings(), recall=recall)


@pytest.mark.parametrize(
    "run", [local.graph, local.hdbscan, lambda rows, **more: local.dbscan(rows, 0.5, **more)]
)
def test_a_slow_exact_run_names_the_option(run, monkeypatch, caplog):
    with caplog.at_level(logging.WARNING, "cardume"):
        run(embeddings())
        assert "exact search" not in caplog.text
        monkeypatch.setattr(choice, "SLOW_SECONDS", 1e-6)
        run(embeddings(), recall=0.9)
        assert "exact search" not in caplog.text
        run(embeddings())
    assert "the exact search will take about" in caplog.text
    assert "recall=0.95" in caplog.text
