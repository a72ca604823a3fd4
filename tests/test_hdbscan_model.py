"""HDBSCAN's selections and its model, against the `hdbscan` package."""

import numpy as np
import pytest
from cardume import local
from cardume.errors import InputError
from cardume.methods.hdbscan import model
from hdbscan import HDBSCAN, approximate_predict
from sklearn.metrics import adjusted_rand_score
from support import assert_same_clusters, blobs

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def theirs(points, size, min_points, selection="eom", eps=0.0, single=False):
    """The package does not count a row among its own neighbours."""
    return HDBSCAN(
        size,
        min_points - 1,
        cluster_selection_method=selection,
        cluster_selection_epsilon=eps,
        allow_single_cluster=single,
        approx_min_span_tree=False,
        prediction_data=True,
    ).fit(points)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("selection", ["eom", "leaf"])
@pytest.mark.parametrize("eps", [0.0, 0.4, 1.5, 50.0])
@pytest.mark.parametrize("single", [False, True])
def test_the_selections(seed, selection, eps, single):
    """With two points to a core, edges seldom tie."""
    points = blobs(400, seed=seed) if seed else np.random.default_rng(0).normal(size=(400, 2))
    found = local.hdbscan(
        points, 10, 2, selection=selection, selection_eps=eps, allow_single_cluster=single
    )
    assert_same_clusters(found.labels, theirs(points, 10, 2, selection, eps, single).labels_)


@pytest.mark.parametrize(("dimensions", "min_points"), [(2, 15), (3, 6), (12, 10)])
def test_predict_agrees_with_approximate_predict(dimensions, min_points):
    points, new = np.split(blobs(3000, dimensions), 2)
    found, peer = local.hdbscan(points, 25, min_points), theirs(points, 25, min_points)
    assert adjusted_rand_score(found.labels, peer.labels_) > 0.99
    ours_of = {label: np.median(found.labels[peer.labels_ == label]) for label in set(peer.labels_)}
    expected = [ours_of[label] for label in approximate_predict(peer, new)[0]]
    assert np.mean(found.predict(new) == expected) >= 0.99


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
@pytest.mark.parametrize("min_points", [1, 8])
def test_the_training_rows_keep_their_labels_in_any_tiles(metric, min_points):
    points, new = blobs(800).round(1) + 1, blobs(200, seed=1) + 1
    found = local.hdbscan(points, 8, min_points, metric=metric)
    np.testing.assert_array_equal(found.predict(points), found.labels)
    tiled = local.hdbscan(points[::-1], 8, min_points, metric=metric, partitions=3)
    np.testing.assert_array_equal(tiled.predict(new), found.predict(new))


def test_a_single_cluster_still_has_an_outside():
    points = np.random.default_rng(0).normal(size=(300, 2))
    found = local.hdbscan(points, 100, 5, allow_single_cluster=True, selection_eps=1)
    assert list(found.predict([[0.1, 0], [30, 30]])) == [0, -1]


def test_a_length_on_the_globe_needs_its_unit():
    with pytest.raises(InputError, match="selection_eps needs a unit"):
        local.hdbscan(blobs(50), metric="haversine", selection_eps=5)
    leaves = local.hdbscan(blobs(500), metric="haversine", selection="leaf")
    joined = local.hdbscan(blobs(500), metric="haversine", selection="leaf", selection_eps="100km")
    assert joined.labels.max() < leaves.labels.max()


def test_a_model_that_is_too_large_is_refused_before_the_work(monkeypatch):
    monkeypatch.setattr(model, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(InputError, match="past HDBSCAN's limit"):
        local.hdbscan(blobs(100), group_by=[1] * 100)
