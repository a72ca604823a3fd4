"""The Leiden algorithm and the scores of a graph, against brute force and published values."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cardume import local
from cardume.cli import main
from cardume.errors import InputError
from cardume.methods.communities import fit
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from support import SAMPLES, needs_real_data, real_table

KARATE = pd.read_csv(SAMPLES / "karate_edges.csv")[["source", "target"]]


def random_graph(seed, nodes, density=0.15):
    """Return a symmetric matrix of weights, and its edges with a loop for each node."""
    random = np.random.default_rng(seed)
    weights = random.choice([0.1, 1, 1, 3.7], (nodes, nodes)) if seed % 2 else 1.0
    upper = np.triu((random.random((nodes, nodes)) < density) * weights, 1)
    sources, targets = np.nonzero(upper + np.eye(nodes))
    edges = pd.DataFrame({"source": sources, "target": targets, "weight": upper[sources, targets]})
    return upper + upper.T, edges


def modularity(matrix, labels, resolution=1):
    degrees, total = matrix.sum(axis=1), matrix.sum() or 1
    together = labels[:, None] == labels
    return ((matrix - resolution * np.outer(degrees, degrees) / total) * together).sum() / total


def every_partition(nodes):
    if not nodes:
        return [[]]
    return [
        [*rest, new]
        for rest in every_partition(nodes - 1)
        for new in range(max(rest, default=-1) + 2)
    ]


@given(st.integers(0, 2**32), st.integers(1, 60), st.sampled_from([0, 0.5, 1, 4]), st.booleans())
@settings(max_examples=80)
def test_communities_are_connected_and_do_not_depend_on_the_work(
    seed, nodes, resolution, in_passes
):
    matrix, edges = random_graph(seed, nodes)
    options = {"weights_are": "similarity", "resolution": resolution, "seed": seed}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit, "DRIVER_EDGES", 5 if in_passes else 10**6)
        found = local.communities(edges=edges, **options)
        other = local.communities(
            edges=edges.sample(frac=1, random_state=0), partitions=4, threads=1, **options
        )
    np.testing.assert_array_equal(other.labels, found.labels)
    assert other.modularity == found.modularity
    assert found.modularity == pytest.approx(
        modularity(matrix, found.labels, resolution), abs=1e-12
    )
    within = sparse.csr_matrix(matrix * (found.labels[:, None] == found.labels))
    assert connected_components(within)[0] == found.labels.max() + 1
    assert (np.diff(np.bincount(found.labels)) <= 0).all()


@pytest.mark.parametrize("seed", range(6))
def test_a_small_graph_gets_the_best_partition_of_all(seed):
    matrix, edges = random_graph(seed, 7, 0.45)
    best = max(modularity(matrix, np.array(labels)) for labels in every_partition(7))
    assert local.communities(edges=edges, weights_are="similarity").modularity == pytest.approx(
        best
    )


def test_the_karate_club_has_its_known_optimum():
    found = local.communities(edges=KARATE)  # Brandes et al. 2008
    assert (found.labels.max() + 1, round(found.modularity, 4)) == (4, 0.4198)
    assert "Cohesion" in found.report()


@pytest.mark.parametrize("driver_edges", [10**6, 50_000])
def test_planted_groups_are_found_on_any_number_of_threads(monkeypatch, driver_edges):
    monkeypatch.setattr(fit, "DRIVER_EDGES", driver_edges)
    random = np.random.default_rng(0)
    sources, targets = random.integers(0, 10_000, (2, 150_000))
    targets = np.where(random.random(150_000) < 0.2, targets, targets // 10 * 10 + sources % 10)
    found, alone = (
        local.communities(edges=np.column_stack([sources, targets]), threads=n) for n in (3, 1)
    )
    np.testing.assert_array_equal(found.labels, alone.labels)
    assert adjusted_rand_score(found.nodes % 10, found.labels) > 0.99


def test_points_go_through_their_neighbour_graph():
    X, truth = make_blobs(400, 12, centers=8, random_state=0)
    X, truth = np.vstack([X, X[:9]]), np.append(truth, truth[:9])
    found = local.communities(X, metric="cosine")
    assert adjusted_rand_score(truth, found.labels) == 1
    np.testing.assert_array_equal(
        local.communities(X[::-1], metric="cosine", partitions=3).labels, found.labels[::-1]
    )


@needs_real_data
def test_topics_among_real_embeddings():
    rows = real_table("large/clinc150_minilm.parquet").query("intent != 'oos'")
    found = local.communities(np.stack(rows.embedding), metric="cosine")
    assert adjusted_mutual_info_score(rows.intent, found.labels) >= 0.84


@given(st.integers(0, 2**32), st.integers(2, 30))
@settings(max_examples=30)
def test_the_scores_of_any_labels(seed, nodes):
    matrix, edges = random_graph(seed, nodes, 0.5)
    labels = np.random.default_rng(seed).integers(-2, 4, nodes)
    alone = np.where(labels < 0, 10 + np.arange(nodes), labels)
    leaving = (matrix * (alone[:, None] != alone)).sum(axis=1)
    by_node = dict(enumerate(labels.tolist()))
    table = pa.table(
        {"Cluster": labels[::-1].astype(str), "node": np.arange(nodes)[::-1].astype(str)}
    )
    for given_labels in (labels, by_node, table, pd.Series(by_node)[::-1]):
        scores = local.evaluate(
            edges=edges, labels=given_labels, weights_are="similarity", resolution=2
        )
        assert scores.modularity == pytest.approx(modularity(matrix, alone, 2), abs=1e-12)
        assert scores.cut == pytest.approx(leaving.sum() / 2)
        shares = [leaving[labels == c].sum() / (matrix[labels == c].sum() or 1) for c in range(4)]
        assert scores.normalized_cut == pytest.approx(sum(shares))
        assert (scores.noise, scores.unlabelled) == (np.sum(labels == -1), np.sum(labels == -2))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1], "2 labels for 3 nodes"),
        ({"x": 1}, "none of the graph's nodes"),
        (pa.table({"node": ["a", "a"], "cluster": [0, 1]}), "'a' has two different labels"),
        (pa.table({"id": ["a"], "cluster": [0]}), "no column 'node'"),
    ],
)
def test_labels_that_do_not_suit_the_graph(labels, message):
    with pytest.raises(InputError, match=message):
        local.evaluate(edges=[("a", "b"), ("b", "c")], labels=labels)


@pytest.mark.parametrize("options", [[], ["--bipartite", "--resolution", "2"]])
def test_evaluate_scores_the_result_of_the_command(without_spark, tmp_path, capsys, options):
    graph = [str(SAMPLES / "karate_edges.csv"), "--edges", "source,target", *options]
    assert (
        main(["communities", graph[0], str(tmp_path / "out"), *graph[1:], "--format", "csv"]) == 0
    )
    capsys.readouterr()
    assert main(["evaluate", *graph, "--labels", str(tmp_path / "out/rows"), "--json"]) == 0
    scores, summary = (
        json.loads(capsys.readouterr().out),
        json.loads((tmp_path / "out/summary.json").read_text()),
    )
    for name in ("modularity", "cut", "normalized_cut", "clusters"):
        assert scores[name] == pytest.approx(summary[name])
