"""Each cluster's most central rows, against brute force."""

import numpy as np
import pandas as pd
import pytest
from cardume import local
from cardume.cli import main
from cardume.run import representatives
from support import SAMPLES, blobs, distances


@pytest.fixture(params=[5, 100, 10**6], autouse=True)
def _large_from(request, monkeypatch):
    monkeypatch.setattr(representatives, "LARGE_CLUSTER", request.param)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (local.dbscan, {"eps": 0.5}),
        (local.dbscan, {"eps": "60km", "metric": "haversine"}),
        (local.hdbscan, {"metric": "manhattan"}),
        (local.communities, {}),
        *(
            (getattr(local, name), {"k": 4})
            for name in ("mixture", "mst", "spectral", "hierarchical")
        ),
        *((getattr(local, name), {"k": 4}) for name in ("kmeans", "kmedoids", "bisecting")),
    ],
)
def test_the_rows_nearest_to_each_centre_are_ranked(method, options):
    points, metric = blobs(500), options.get("metric", "euclidean")
    found = method(points, representatives=3, **options)
    assert found.labels.tolist() == method(points, **options).labels.tolist()
    has_own = method in (local.kmeans, local.kmedoids, local.bisecting) or metric == "haversine"
    for cluster in range(found.labels.max() + 1):
        rows = np.flatnonzero(found.labels == cluster)
        centre = found.centers[cluster] if has_own else points[rows].mean(axis=0)
        from_centre = distances(points[rows], centre[None], metric).ravel()
        ranks = found.rank[rows]
        ranked = np.argsort(np.where(ranks, ranks, 9))[: min(3, len(rows))]
        assert sorted(ranks[ranks > 0]) == list(range(1, len(ranked) + 1))
        assert from_centre[ranked] == pytest.approx(np.sort(from_centre)[:3], abs=1e-6)
        to_first = distances(points[rows], points[rows[ranked[:1]]], metric).ravel()
        assert found.distance[rows] == pytest.approx(to_first, abs=1e-6)
    assert not found.rank[found.labels < 0].any()
    assert np.isnan(found.distance[found.labels < 0]).all()


def test_of_equal_rows_the_same_one_is_first_in_any_order():
    table = pd.DataFrame({"x": [0.0] * 40 + [9.0] * 40 + [np.nan], "name": map(str, range(81))})
    firsts = set()
    for seed in range(3):
        rows = table.sample(frac=1, random_state=seed)
        found = local.dbscan(rows, 1, features="x", representatives=1, on_invalid="keep")
        firsts.add(frozenset(rows.name[found.rank == 1]))
    assert [len(names) for names in firsts] == [2]


def test_weights_pull_the_centre_and_a_chain_shows_in_the_aggregates():
    table = pd.DataFrame({"x": np.arange(11.0), "w": [1.0] * 10 + [1000]})
    found = local.dbscan(table, 1, 2, weight="w", representatives=1, aggregate="max(distance)")
    assert found.rank.tolist() == [0] * 10 + [1]
    assert found.clusters["max_distance"].to_pylist() == [10]


def test_noise_alone_has_no_ranks_and_edges_have_no_centres():
    assert local.dbscan([[0], [5]], 1, representatives=2).rank.tolist() == [0, 0]
    with pytest.raises(AttributeError, match="representatives=N"):
        local.dbscan([[0], [5]], 1).rank  # noqa: B018
    with pytest.raises(ValueError, match="representatives"):
        local.communities(edges=[(0, 1)], representatives=2)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([[0, 0], [0, 0], [1, 1], [-1, -1]], {"weight": np.array([2, 5, 1, 1])}),
        ([[1, 1], [2, 2], [1, 0.5], [0.5, 1]], {"metric": "cosine"}),
    ],
)
def test_rows_at_one_point_are_told_apart_by_their_weights_and_lengths(rows, options):
    order = [1, 0, 2, 3]
    swapped = {name: value[order] if name == "weight" else value for name, value in options.items()}
    ranks = local.kmeans(rows, 1, representatives=1, **options).rank
    again = local.kmeans(np.array(rows)[order], 1, representatives=1, **swapped).rank
    assert again.tolist() == ranks[order].tolist()


def test_a_cut_chooses_them_again(without_spark, tmp_path):
    tree, cut = str(tmp_path / "tree"), str(tmp_path / "cut")
    options = ["--features", "petal*", "--scale", "standard", "--representatives", "1", "--k"]
    assert main(["hierarchical", str(SAMPLES / "iris_fisher.csv"), tree, *options, "5"]) == 0
    assert main(["cut", tree, cut, "--k", "2"]) == 0
    rows = pd.read_parquet(f"{cut}/rows")
    points = rows[["petal_length", "petal_width"]]
    expected = local.hierarchical(points, 2, scale="standard", representatives=1)
    assert rows["rank"].count() == 2
    assert rows.distance.tolist() == pytest.approx(expected.distance)
