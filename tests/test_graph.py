from datetime import date
from decimal import Decimal
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from cardume import local
from cardume.errors import CardumeError, InputError
from cardume.methods.neighbor_graph import search as nearby
from cardume.methods.spectral import eigen
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csgraph
from scipy.spatial.distance import squareform
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score
from support import assert_same_clusters, blobs, distances, needs_real_data, real_table

LAPLACIANS = ["symmetric", "random-walk", "unnormalized"]
CLIQUES = [
    (a + 5 * clique, b + 5 * clique) for clique in range(3) for a, b in combinations(range(5), 2)
]


def brute_force_graph(points, kind, neighbors, eps, metric="euclidean"):
    apart, rows = distances(points, points, metric), np.arange(len(points))
    if kind in ("epsilon", "complete"):
        return {(a, b) for a, b in combinations(rows, 2) if apart[a, b] <= (eps or np.inf)}
    arcs = set()
    for row in rows:
        order = np.lexsort((rows, *points.T[::-1], apart[row]))
        arcs |= {(row, other) for other in order[order != row][:neighbors]}
    return arcs if kind == "knn" else {(a, b) for a, b in arcs if a < b and (b, a) in arcs}


def assert_is_graph(found, points, expected, metric="euclidean"):
    real = found.target >= 0
    source, target = found.source[real], found.target[real]
    assert sorted(zip(source, target, strict=True)) == sorted(expected)
    assert sorted(found.source[~real]) == sorted(set(range(len(points))) - {*source, *target})
    np.testing.assert_allclose(
        found.distance[real],
        distances(points, points, metric)[source, target],
        rtol=1e-9,
        atol=1e-12,
    )


def random_edges(nodes, edges, seed=0):
    """Connected, with distinct weights, and each edge once."""
    random = np.random.default_rng(seed)
    ends = np.vstack(
        [random.integers(0, nodes, (edges, 2)), np.c_[np.arange(nodes - 1), np.arange(1, nodes)]]
    )
    ends = np.unique(np.sort(ends[ends[:, 0] != ends[:, 1]]), axis=0)
    weights, matrix = random.uniform(0.1, 3, len(ends)), np.zeros((nodes, nodes))
    matrix[tuple(ends.T)] = weights
    return np.c_[ends, weights], matrix + matrix.T


def planted(nodes, groups, degree=16, mixing=0.2, seed=0):
    random = np.random.default_rng(seed)
    source, target = random.integers(0, nodes, (2, nodes * degree // 2))
    inner = random.random(len(source)) > mixing
    return np.c_[source, np.where(inner, target // groups * groups + source % groups, target)]


@given(
    st.integers(0, 2**32), st.integers(1, 90), st.integers(1, 4), st.integers(1, 7), st.integers(1, 12),
    st.sampled_from(["knn", "mutual-knn", "epsilon", "complete"]),
    st.sampled_from(["euclidean", "manhattan", "chebyshev"]),
)  # fmt: skip
def test_neighbour_graphs_equal_brute_force_among_ties_and_copies(
    seed, rows, axes, tiles, neighbors, kind, metric
):
    points = np.random.default_rng(seed).integers(0, 6, (rows, axes)) / 10
    eps = 0.2 if kind == "epsilon" else None
    found = local.graph(points, kind, neighbors=neighbors, eps=eps, metric=metric, partitions=tiles)
    assert_is_graph(found, points, brute_force_graph(points, kind, neighbors, eps, metric), metric)
    assert ((found.similarity > 0) & (found.similarity <= 1))[found.target >= 0].all()


@pytest.mark.parametrize(
    ("rows", "axes", "metric"),
    [(1500, 2, "euclidean"), (2500, 80, "euclidean"), (400, 5, "cosine"), (400, 2, "haversine")],
)
@pytest.mark.slow
def test_neighbours_and_similarities_for_any_tiles(rows, axes, metric):
    points = blobs(rows, axes)
    expected, scales = (
        brute_force_graph(points, "knn", 7, None, metric),
        np.sort(distances(points, points, metric))[:, 3 if rows < 1000 else 4],
    )
    for tiles in (1, 5):
        found = local.graph(points, neighbors=7, metric=metric, partitions=tiles)
        assert_is_graph(found, points, expected, metric)
        similarity = np.exp(-(found.distance**2) / (scales[found.source] * scales[found.target]))
        np.testing.assert_allclose(found.similarity, similarity, atol=1e-7)


def test_an_invalid_row_is_an_isolated_node_and_huge_graphs_are_refused(monkeypatch):
    found = local.graph([[0], [np.nan], [1], [3]], neighbors=1, unweighted=True, on_invalid="keep")
    assert found.target.tolist() == [2, -1, 0, 2]
    assert found.similarity[0] == 1
    with pytest.raises(InputError, match="10,000 for a complete graph"):
        local.graph(blobs(10_001), "complete")
    monkeypatch.setattr(nearby, "MAX_TILE_EDGES", 1000)
    with pytest.raises(InputError, match="smaller eps"):
        local.graph(np.zeros((100, 2)), "epsilon", eps=1)


@pytest.mark.parametrize("shards", [None, 4])
def test_the_forest_and_the_linkages_equal_scipys(shards):
    edges, matrix = random_edges(150, 500)
    options = {"edges": edges, "weights_are": "distance", "k": 6, "partitions": shards}
    found = local.mst(**options)
    assert found.figures["length"] == pytest.approx(csgraph.minimum_spanning_tree(matrix).sum())
    filled = squareform(np.where(matrix > 0, matrix, csgraph.dijkstra(matrix)), checks=False)
    assert_same_clusters(found.labels, fcluster(linkage(filled, "single"), 6, "maxclust"))
    for method in ("single", "complete", "average"):
        expected, found = linkage(filled, method), local.hierarchical(linkage=method, **options)
        np.testing.assert_allclose(found.linkage[:, 2], expected[:, 2])
        assert_same_clusters(found.labels, fcluster(expected, 6, "maxclust"))


def test_medoids_of_a_graph_are_the_best_three():
    edges, matrix = random_edges(24, 30)
    filled = np.where(matrix > 0, matrix, csgraph.dijkstra(matrix))
    found = local.kmedoids(edges=edges, weights_are="distance", k=3)
    best = min(filled[list(three)].min(axis=0).sum() for three in combinations(range(24), 3))
    assert found.figures["loss"] == pytest.approx(best)
    np.testing.assert_allclose(found.distances, filled[found.medoids[found.labels], np.arange(24)])


def length(edges, **options):
    return local.mst(edges=edges, cut_outliers=100, **options).figures["length"]


def test_repeats_directions_and_conversions():
    distance, similarity = {"weights_are": "distance"}, {"weights_are": "similarity"}
    assert length([(0, 1, 0), (1, 2, 2), (0, 2, 3)], **distance) == 2
    assert length([("a", "b", 5), ("a", "b", 3), ("b", "a", 3), ("a", "a", 1)], **distance) == 3
    assert length([(0, 1, 1), (0, 1, 3)], **similarity) == 1 / 4
    assert length([(0, 1), (0, 1), (1, 0)]) == 1 / 2
    both = [(0, 1, 2), (1, 0, 8), (1, 2, 4)]
    for way, apart, near in (
        ("mean", 9, 1 / 5 + 1 / 2),
        ("geometric", 8, 1 / 4),
        ("max", 12, 1 / 8 + 1 / 4),
    ):
        assert length(both, symmetrize=way, **distance) == apart
        assert length(both, symmetrize=way, **similarity) == near
    path = [(0, 1, 1), (1, 2, 3)]
    assert length(path, convert="max-minus", **similarity) == 2
    assert length(path, convert="exp", **similarity) == pytest.approx(np.exp([-0.5, -1.5]).sum())
    assert length(path, convert="exp", sigma=1, **similarity) == pytest.approx(
        np.exp([-1, -3]).sum()
    )


@pytest.mark.parametrize(
    ("edges", "options", "cause"),
    [
        ([(0, 1, 2), (1, 0, 8)], {"weights_are": "distance"}, "between 0 and 1.*symmetrize="),
        ([(0, 1, 2)], {}, "weights_are="),
        ([(0, 1, 0), (1, 2, 1)], {"weights_are": "similarity"}, 'convert="exp"'),
        ([(0, 1), (1, 2)], {"convert": "max-minus"}, "every edge zero"),
        ([(0, 1, -1)], {"weights_are": "distance"}, "'weight' has 1 invalid row"),
        ([(None, 1), (0, 1)], {}, "no source"),
        ([(0, 1)], {"linkage": "ward"}, "creates new points"),
        ([(0, 1), (2, 3)], {}, "2 components"),
        ([(0,)], {}, "a source, a target"),
    ],
)
def test_bad_edge_lists_are_refused(edges, options, cause):
    with pytest.raises(InputError, match=cause):
        local.hierarchical(edges=edges, k=1, **options)


def test_every_node_stands_once():
    found = local.mst(edges=[("b", "a"), ("b", "a"), ("c", "c"), ("d", None), ("a", "é")], k=3)
    assert found.nodes.tolist() == ["a", "b", "c", "d", "é"]
    assert found.labels.tolist() == [0, 0, 1, 2, 0]
    found = local.spectral(edges=[(1, 1), (2, 2), (3, 3), (1, 2)], bipartite=True, k=2)
    assert list(zip(found.sides, found.nodes, strict=True)) == [
        (side, node) for side in ("source", "target") for node in (1, 2, 3)
    ]
    assert found.labels.tolist() == [0, 0, 1, 0, 0, 1]


@pytest.mark.parametrize("method", [local.mst, local.hierarchical, local.kmedoids, local.spectral])
def test_three_cliques(method):
    assert method(edges=CLIQUES, k=3).labels.tolist() == [0] * 5 + [1] * 5 + [2] * 5
    assert set(method(edges=CLIQUES, k=4).labels) == {0, 1, 2, 3}
    if method is local.spectral:
        assert set(method(edges=CLIQUES, k=2).labels) == {0, 1}
        assert set(method(edges=CLIQUES, k="auto").labels) == {0, 1, 2}
    else:
        with pytest.raises(InputError, match="3 components"):
            method(edges=CLIQUES, k=2)


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize(("nodes", "count"), [(60, 200), (700, 3000), (900, 12)])
def test_eigenvalues_and_cuts_equal_dense_ones(laplacian, nodes, count):
    edges, matrix = random_edges(nodes, count)
    found = local.spectral(
        edges=edges, weights_are="similarity", k=5, laplacian=laplacian, regularization=0
    )
    values = found.figures["eigenvalues"]
    assert len(values) >= 5
    dense = np.linalg.eigvalsh(csgraph.laplacian(matrix, normed=laplacian != "unnormalized"))
    np.testing.assert_allclose(values, dense[: len(values)], atol=1e-6)
    sides = [found.labels == cluster for cluster in range(5)]
    leaving = np.array([matrix[side][:, ~side].sum() for side in sides])
    assert found.figures["cut"] == pytest.approx(leaving.sum() / 2)
    assert found.figures["normalized_cut"] == pytest.approx(
        sum(leaving / [matrix[side].sum() for side in sides])
    )


def test_single_precision_finds_a_rings_known_eigenvalues(monkeypatch):
    monkeypatch.setattr(eigen, "_FLOAT32_FROM", 0)
    ring = np.arange(2000)
    found = local.spectral(edges=np.c_[ring, np.roll(ring, 1)], k=5, regularization=0)
    expected = 1 - np.cos(2 * np.pi * np.array([0, 1, 1, 2, 2]) / 2000)
    np.testing.assert_allclose(found.figures["eigenvalues"][:5], expected, atol=2e-7)
    monkeypatch.setattr(eigen, "MAX_PRODUCTS", 20)
    with pytest.raises(CardumeError, match="did not converge"):
        local.spectral(edges=np.c_[ring, np.roll(ring, 1)], k=5)


def test_chains_and_tiny_components_use_up_no_cluster():
    core, pairs = planted(1200, 3), np.arange(2000, 2600).reshape(-1, 2)
    chain = np.c_[np.r_[0, 3000:3039], 3000:3040]
    found = local.spectral(edges=np.vstack([core, pairs, chain]), k=3)
    assert adjusted_rand_score(found.labels[:1200], np.arange(1200) % 3) > 0.98
    assert (found.labels[1200:1800] == -1).all()
    assert (found.labels[1800:] == found.labels[0]).all()
    assert found.figures["set_aside"]["components"] == 300
    assert local.spectral(edges=np.vstack([core, pairs]), k="auto").labels.max() == 2


def test_a_bipartite_graph_is_clustered_on_both_sides():
    edges = planted(3000, 4, degree=20)
    edges[:, 1] %= 200
    found = local.spectral(edges=edges, bipartite=True, k=4)
    assert adjusted_rand_score(found.labels, found.nodes % 4) > 0.95


def test_labels_depend_on_neither_order_nor_shards_nor_threads():
    edges, points = planted(3000, 7, mixing=0.7), blobs(3000).round(1)
    order = np.random.default_rng(1).permutation(3000)
    first = local.spectral(edges=edges, k=9, threads=1)
    second = local.spectral(edges=edges[::-1], k=9, partitions=5)
    np.testing.assert_array_equal(first.labels, second.labels)
    assert first.figures == second.figures
    labels = local.spectral(points, 6, threads=1).labels
    np.testing.assert_array_equal(
        local.spectral(points[order], 6, partitions=4).labels, labels[order]
    )


def test_spectral_on_points_is_spectral_on_their_graph():
    points = np.random.default_rng(0).random((600, 2))
    edges = local.graph(points).edges()
    found = local.spectral(
        edges=edges, weights_are="similarity", symmetrize="mean", regularization=0, k=4
    )
    np.testing.assert_allclose(
        local.spectral(points, 4).eigenvalues[:4], found.figures["eigenvalues"][:4], atol=1e-6
    )


@needs_real_data
@pytest.mark.parametrize("name", ["spiral", "jain", "chainlink", "atom"])
def test_shapes(name):
    table = real_table(f"shapes/{name}.csv")
    for k in (table.label.nunique(), "auto"):
        found = local.spectral(table.filter(regex="^[xyz]$"), k)
        assert adjusted_rand_score(table.label, found.labels) >= 0.95


@needs_real_data
@pytest.mark.parametrize(
    ("file", "least"),
    [
        ("football_edges.csv", 0.85),
        ("polblogs_edges.csv", 0.75),
        ("email_eu_core_edges.parquet", 0.38),
    ],
)
def test_real_graphs(file, least):
    edges = real_table(f"graphs/{file}")
    truth = real_table(f"graphs/{file.split('_edges')[0]}_nodes.csv").set_index("node").label
    parts = local.mst(edges=edges, cut_outliers=1e9)
    largest = parts.nodes[parts.labels == 0]
    for seed in range(3):
        found = local.spectral(edges=edges, k=truth.nunique(), seed=seed)
        assert (
            adjusted_rand_score(truth[largest], pd.Series(found.labels, found.nodes)[largest])
            >= least
        )


@pytest.mark.parametrize("copies", [3, 14, 60])
@pytest.mark.parametrize("seed", range(3))
def test_heaps_of_near_duplicates_use_up_no_cluster(seed, copies):
    points, truth = make_blobs(600, centers=[[0, 0], [6, 0], [0, 6]], random_state=seed)
    heaps = points[:2].repeat(copies, 0) + np.random.default_rng(seed).normal(
        0, 1e-3, (2 * copies, 2)
    )
    labels = local.spectral(np.vstack([points, heaps]), 3).labels
    assert adjusted_rand_score(np.append(truth, truth[:2].repeat(copies)), labels) > 0.95


def test_many_near_duplicates_use_up_no_cluster():
    points, truth = make_blobs(3000, centers=[[0, 0], [6, 0], [0, 6]], random_state=0)
    heap = np.random.default_rng(0).normal(0, 1e-5, (300, 2))
    for k in (3, "auto"):
        labels = local.spectral(np.vstack([points, heap]), k).labels
        assert adjusted_rand_score(np.append(truth, [0] * 300), labels) > 0.95


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize("seed", range(10))
def test_each_ring_is_a_cluster(seed, laplacian):
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, 600)
    radii = np.repeat([1, 2.5], 300)
    points = np.c_[np.cos(angles), np.sin(angles)] * radii[:, None]
    for k in (2, "auto"):
        assert_same_clusters(local.spectral(points, k, laplacian=laplacian).labels, radii)


def test_auto_finds_two_moons_unless_chance_breaks_one():
    samples = [make_moons(600, noise=0.07, random_state=seed) for seed in range(20)]
    scores = [adjusted_rand_score(truth, local.spectral(X, "auto").labels) for X, truth in samples]
    assert np.quantile(scores, 0.2) > 0.98


def blobs_in_a_row(sizes, places):
    points = np.random.default_rng(0).normal(size=(sum(sizes), 2))
    points[:, 0] += np.repeat(places, sizes)
    return points


@pytest.mark.parametrize(
    "options",
    [
        *({"laplacian": laplacian} for laplacian in LAPLACIANS),
        *({"metric": metric} for metric in ("manhattan", "chebyshev", "cosine", "haversine")),
        {"regularization": 0.1},
        {"partitions": 3},
    ],
)
def test_components_of_points_join_by_distance(options):
    sizes = [130, 120, 110, 100]
    points = (blobs_in_a_row(sizes, [0, 12, 500, 512]) + np.array([0, 1000])) / 100
    found = local.spectral(points, 2, **options)
    assert found.labels.tolist() == np.repeat([0, 0, 1, 1], sizes).tolist()


def test_blobs_that_only_outliers_link_join_by_distance():
    sizes = [130, 120, 110, 100]
    points = np.vstack([blobs_in_a_row(sizes, [0, 60, 500, 560]), [[30, 0], [530, 0]]])
    assert local.spectral(points, 2).labels.tolist() == [*np.repeat([0, 0, 1, 1], sizes), 0, 1]


def test_a_tiny_component_of_points_joins_the_nearest_cluster_unless_k_has_room():
    sizes = [600, 500, 12]
    points = blobs_in_a_row(sizes, [0, 20, 900])
    assert local.spectral(points, 2).labels.tolist() == np.repeat([0, 1, 1], sizes).tolist()
    assert local.spectral(points, 3).labels.tolist() == np.repeat([0, 1, 2], sizes).tolist()


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_auto_gives_each_of_many_components_a_cluster(laplacian):
    found = local.spectral(edges=np.arange(200).reshape(-1, 2), k="auto", laplacian=laplacian)
    assert_same_clusters(found.labels, np.arange(200) // 2)
    points = blobs_in_a_row([20] * 40, 100 * np.arange(40))
    found = local.spectral(points, "auto", laplacian=laplacian)
    assert_same_clusters(found.labels, np.arange(800) // 20)


def test_the_largest_components_of_an_edge_list_keep_their_own_clusters():
    groups = np.split(np.arange(30), [6, 15, 22])  # of 6, 9, 7 and 8 nodes
    edges = [pair for nodes in groups for pair in combinations(nodes, 2)]
    assert_same_clusters(
        local.spectral(edges=edges, k=3).labels, np.repeat([2, 0, 2, 1], [6, 9, 7, 8])
    )


def test_auto_counts_distant_blobs_and_unequal_cliques():
    for seed in range(5):
        points, _ = make_blobs(600, centers=[[0, 0], [30, 0], [0, 30]], random_state=seed)
        assert local.spectral(points, "auto").labels.max() == 2
    cliques = [
        pair
        for nodes in (range(100), range(100, 120), range(120, 125))
        for pair in combinations(nodes, 2)
    ]
    assert np.bincount(local.spectral(edges=cliques, k="auto").labels).tolist() == [100, 20, 5]


def test_ids_of_two_types_meet():
    found = local.mst(edges=[(Decimal("1.00"), 2), (Decimal("2.00"), 3), (Decimal("3.50"), 1)], k=1)
    assert found.nodes.tolist() == [1, 2, 3, 3.5]
    assert local.mst(edges=[(10, None), (2, None)], k=2).nodes.tolist() == [2, 10]
    with pytest.raises(InputError, match="one type"):
        local.mst(edges=[(date(2020, 1, 1), 1.5)], k=1)


def test_extreme_weights():
    path = [(0, 1, 1), (1, 2, 1), (2, 3, 10), (3, 4, 1), (4, 5, 1), (5, 6, 1e50)]
    assert local.kmedoids(edges=path, k=3, weights_are="distance").figures["loss"] == 4
    edges = local.graph(np.vstack([np.random.default_rng(0).random((50, 2)), [1e6, 0]])).edges()
    assert local.kmedoids(edges=edges, k=2, weights_are="similarity").labels.tolist() == [
        0
    ] * 50 + [1]
    with pytest.raises(InputError, match="no edges"):
        local.spectral(edges=CLIQUES, k=3, symmetrize="geometric")
