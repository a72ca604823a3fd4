"""Each group gets the clusters of a run on that group alone."""

import json

import numpy as np
import pandas as pd
import pytest
from cardume import local
from cardume.cli import main
from cardume.data import tiling
from cardume.errors import InputError
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_clusters, blobs

pytestmark = pytest.mark.usefixtures("without_spark")
METHODS = {
    "kmeans": {"k": 4},
    "kmedoids": {"k": 4},
    "mixture": {"k": 2},
    "hdbscan": {"min_cluster_size": 8},
}


def regions(sizes=(500, 120, 90, 60), seed=0):
    points = np.vstack([blobs(size, seed=seed + at) * (1 + at) for at, size in enumerate(sizes)])
    order = np.random.default_rng(seed).permutation(len(points))
    return points[order], np.repeat([f"r{at}" for at in range(len(sizes))], sizes)[order]


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("has_a_large_group", [False, True])
def test_a_group_is_clustered_as_if_it_were_alone(name, has_a_large_group, monkeypatch):
    if has_a_large_group:
        monkeypatch.setattr(tiling, "TILE_BYTES", 4000)
    method, options = getattr(local, name), METHODS[name] | {"scale": "standard"}
    points, keys = regions()
    found = method(points, group_by=keys, **options)
    new, new_keys = regions(seed=9)
    predicted = found.predict(new, group_by=new_keys)
    first = 0
    for key in ("r0", "r1", "r2", "r3"):  # by falling size
        alone = method(points[keys == key], **options)
        for ours, theirs in [
            (found.labels[keys == key], alone.labels),
            (predicted[new_keys == key], alone.predict(new[new_keys == key])),
        ]:
            np.testing.assert_array_equal(ours, np.where(theirs < 0, -1, theirs + first))
        first += alone.labels.max() + 1
    assert list(found.predict(new[:2], group_by=["new", None])) == [-1, -1]
    with pytest.raises(InputError, match="group_by if, and only if"):
        found.predict(new)


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(1, 5), st.sampled_from(["kmeans", "kmedoids", "mixture"]))
def test_a_group_of_few_points_gets_a_cluster_for_each(seed, partitions, name):
    random = np.random.default_rng(seed)
    points, keys = random.integers(3, size=(24, 1)).astype(float), random.integers(8, size=24)
    found = getattr(local, name)(points, 3, group_by=keys, partitions=partitions)
    assert_same_clusters(found.labels, keys * 3 + points[:, 0].astype(int))
    np.testing.assert_allclose(found.centers[found.labels], points, atol=1e-9)


def test_a_range_of_k_is_settled_in_each_group():
    centres = np.repeat([0, 10, 0, 10, 20, 30, 5], 20)
    points = centres + np.where(centres == 5, 0, np.random.default_rng(0).random(140))
    found = local.kmeans(points, "2..5", group_by=np.repeat([0, 1, 2], [40, 80, 20]))
    assert_same_clusters(found.labels, np.repeat(np.arange(7), 20))


def test_groups_that_cannot_be_fitted_are_noise():
    points, keys = regions((60, 3))
    found = local.hdbscan(points, 8, group_by=keys)
    assert (
        set(found.labels[keys == "r1"])
        == set(found.predict(points, group_by=keys)[keys == "r1"])
        == {-1}
    )
    assert set(local.hdbscan(points, 99, group_by=keys).predict(points, group_by=keys)) == {-1}
    weightless = local.kmeans(points, 2, group_by=keys, weight=keys == "r0")
    assert (set(weightless.labels[keys == "r1"]), len(weightless.centers)) == ({-1}, 2)


def test_a_mixture_gives_the_probabilities_of_the_rows_own_group():
    points, keys = regions((100, 1))
    found, alone = local.mixture(points, 3, group_by=keys), local.mixture(points[keys == "r0"], 3)
    shares = found.probabilities(points, group_by=keys)
    np.testing.assert_allclose(
        shares[keys == "r0"], alone.probabilities(points[keys == "r0"]), atol=1e-9
    )
    assert shares[keys == "r1"].tolist() == [[1, 0, 0]]
    np.testing.assert_allclose(found.covariances[:3], alone.covariances)


@pytest.mark.parametrize("name", METHODS)
def test_the_command_its_model_and_its_report(name, tmp_path):
    points, keys = regions()
    rows = pd.DataFrame(points, columns=["x", "y"]).assign(region=keys)
    rows.to_csv(tmp_path / "in.csv", index=False)
    ((option, value),) = METHODS[name].items()
    options = ["--features", "x,y", "--group-by", "region", f"--{option.replace('_', '-')}", value]
    assert (
        main([name, tmp_path / "in.csv", tmp_path / "out", *options, "--save-model", "--report"])
        == 0
    )
    labelled, clusters = (pd.read_parquet(tmp_path / "out" / each) for each in ("rows", "clusters"))
    expected = getattr(local, name)(points, group_by=keys, **METHODS[name])
    np.testing.assert_array_equal(labelled.cluster, expected.labels)
    by_cluster = labelled[labelled.cluster >= 0].groupby("cluster")
    assert list(clusters["size"]) == list(by_cluster.size())
    assert list(clusters.group_region) == list(by_cluster.region.first())
    assert list(clusters.max_y) == list(by_cluster.y.max())
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["groups"] == 4
    if name == "kmeans":
        assert summary["sse"] == pytest.approx(clusters.sse.sum()) == (labelled.distance**2).sum()
    if name == "kmedoids":
        assert list(clusters.medoid_region) == list(clusters.group_region)
        assert list(clusters.medoid_x) == list(clusters.center_x)

    rows.assign(region=rows.region.replace("r3", "elsewhere")).to_parquet(tmp_path / "new.parquet")
    assert (
        main(["predict", tmp_path / "new.parquet", tmp_path / "p", "--model", tmp_path / "out"])
        == 0
    )
    predicted = pd.read_parquet(tmp_path / "p/rows")
    np.testing.assert_array_equal(predicted.cluster, np.where(keys == "r3", -1, expected.labels))
    if "distance" in predicted:
        assert list(predicted.distance.isna()) == list(keys == "r3")
    drift = json.loads((tmp_path / "p/summary.json").read_text())["drift"]
    assert drift["misfit_share"] >= np.mean(keys == "r3")


def test_groups_are_for_points():
    with pytest.raises(InputError, match="group_by is for points"):
        local.kmedoids(edges=[(0, 1)], k=1, group_by=[1])
