"""The scikit-learn estimators, against scikit-learn's own."""

import joblib
import numpy as np
import pandas as pd
import pytest
from cardume import local
from cardume import sklearn as ours
from cardume.errors import InputError
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn import cluster, mixture
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

X, TRUTH = make_blobs(300, centers=[[0, 0], [9, 1], [3, 12]], random_state=0)
ESTIMATORS = {
    "DBSCAN": (ours.DBSCAN(), {"eps": [1e-3, 0.5]}),
    "HDBSCAN": (ours.HDBSCAN(), {"min_cluster_size": [120, 20]}),
    "KMeans": (ours.KMeans(3, random_state=0), {"n_clusters": [2, 3]}),
    "KMedoids": (ours.KMedoids(3, random_state=0), {"n_clusters": [2, 3]}),
    "GaussianMixture": (ours.GaussianMixture(random_state=0), {"n_components": [2, 3]}),
    "AgglomerativeClustering": (ours.AgglomerativeClustering(), {"n_clusters": [2, 3]}),
    "SpectralClustering": (ours.SpectralClustering(3, gamma=5), {"n_clusters": [2, 3]}),
}
TOO_FEW = dict.fromkeys(
    ["check_sample_weights_shape", "check_sample_weights_not_overwritten"],
    "it asks for 8 clusters of 4 distinct points, which Cardume refuses",
)
EXPECTED_FAILURES = {
    "KMeans": TOO_FEW
    | {"check_sample_weight_equivalence_on_dense_data": "transform rounds a distance of 0 to 1e-8"},
    "KMedoids": TOO_FEW,
    "SpectralClustering": {
        "check_methods_sample_order_invariance": "it sets an n_components that is not n_clusters"
    },
}


def same(labels, others):
    return adjusted_rand_score(labels, others) == 1


@pytest.mark.parametrize("name", ours.__all__)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_s_own_checks(name):
    expected = EXPECTED_FAILURES.get(name, {})
    checks = check_estimator(getattr(ours, name)(), expected_failed_checks=expected, on_fail=None)
    failed = {
        each["check_name"]: each["exception"] for each in checks if each["status"] == "failed"
    }
    assert not failed
    assert len(checks) > 35


@pytest.mark.parametrize("name", ours.__all__)
def test_pipelines_searches_and_joblib(name, tmp_path):
    estimator, grid = ESTIMATORS[name]
    ((parameter, values),) = grid.items()
    search = GridSearchCV(
        make_pipeline(StandardScaler(), estimator),
        {f"{name.lower()}__{parameter}": values},
        scoring=lambda pipeline, rows, truth: adjusted_rand_score(
            truth, pipeline.fit_predict(rows)
        ),
        cv=KFold(2),
    ).fit(pd.DataFrame(X, columns=["a", "b"]), TRUTH)
    assert search.best_index_ == 1
    joblib.dump(search.best_estimator_, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    frame = pd.DataFrame(X, columns=["a", "b"])
    labels = loaded.predict(frame) if hasattr(estimator, "predict") else loaded[-1].labels_
    assert adjusted_rand_score(labels, TRUTH) > 0.97


@pytest.mark.parametrize(
    "options",
    [
        {"eps": 0.5},
        {"eps": 0.6, "metric": "cityblock", "min_samples": 8},
        {"eps": 0.5, "metric": "minkowski", "p": 1},
        {"eps": 0.001, "metric": "cosine"},
        {"eps": 0.005, "metric": "haversine", "algorithm": "ball_tree"},
    ],
)
def test_dbscan_has_the_cores_and_the_noise_of_scikit_learn(options):
    weights = np.random.default_rng(0).integers(1, 3, len(X))
    rows = X / 100 if options.get("metric") == "haversine" else X
    found, theirs = (
        kind(**options).fit(rows, sample_weight=weights) for kind in (ours.DBSCAN, cluster.DBSCAN)
    )
    cores = theirs.core_sample_indices_
    assert 0 < len(cores) < len(X)
    np.testing.assert_array_equal(found.core_sample_indices_, cores)
    np.testing.assert_array_equal(found.components_, theirs.components_)
    np.testing.assert_array_equal(found.labels_ < 0, theirs.labels_ < 0)
    assert same(found.labels_[cores], theirs.labels_[cores])


def test_hdbscan_labels_rows_that_are_not_finite_as_scikit_learn_does():
    rows = np.vstack([X, [[np.nan, 1], [np.inf, 1]]])
    found, theirs = (kind(20, copy=True).fit(rows) for kind in (ours.HDBSCAN, cluster.HDBSCAN))
    assert same(found.labels_, theirs.labels_)
    assert list(found.labels_[-2:]) == list(theirs.labels_[-2:])
    np.testing.assert_allclose(found.probabilities_, theirs.probabilities_, atol=0.05)


def test_kmeans_from_given_centres_ends_where_scikit_learn_does():
    found, theirs = (kind(4, init=X[:4], tol=0).fit(X) for kind in (ours.KMeans, cluster.KMeans))
    np.testing.assert_array_equal(found.predict(X + 1), theirs.predict(X + 1))
    np.testing.assert_allclose(found.transform(X), theirs.transform(X))
    assert (found.inertia_, found.score(X + 1)) == pytest.approx(
        (theirs.inertia_, theirs.score(X + 1))
    )
    plain = local.kmeans(X, 5, init="kmeans++", seed=7).labels
    np.testing.assert_array_equal(ours.KMeans(5, random_state=7).fit_predict(X), plain)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
def test_kmedoids_puts_each_row_at_its_nearest_medoid(metric):
    rows = X / 20
    found = ours.KMedoids(3, metric=metric).fit(rows)
    distances = pairwise_distances(rows, rows[found.medoid_indices_], metric=metric)
    for labels in (found.labels_, found.predict(rows)):
        np.testing.assert_array_equal(labels, distances.argmin(axis=1))
    assert found.inertia_ == pytest.approx(distances.min(axis=1).sum())


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_a_mixture_has_the_attributes_of_scikit_learn(form):
    options = {"covariance_type": form, "means_init": [[0, 0], [9, 1], [3, 12]], "tol": 1e-9}
    found, theirs = (
        kind(3, random_state=0, **options).fit(X)
        for kind in (ours.GaussianMixture, mixture.GaussianMixture)
    )
    for name in ("weights", "means", "covariances", "precisions", "precisions_cholesky"):
        np.testing.assert_allclose(
            getattr(found, f"{name}_"), getattr(theirs, f"{name}_"), atol=1e-5
        )
    assert (found.lower_bound_, found.bic(X)) == pytest.approx((theirs.lower_bound_, theirs.bic(X)))


def test_a_mixture_that_does_not_converge_warns():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert not ours.GaussianMixture(5, max_iter=1, tol=0).fit(X).converged_


@pytest.mark.parametrize("linkage", ["ward", "single", "average", "complete"])
def test_the_tree_has_a_leaf_for_every_row(linkage):
    rows = np.vstack([X[:40], X[:5], X[:2]])
    options = {"linkage": linkage, "n_clusters": None, "distance_threshold": 2.0}
    found = ours.AgglomerativeClustering(**options).fit(X)
    assert len(found.children_) == len(X) - 1
    found.fit(rows)
    theirs = cluster.AgglomerativeClustering(**options).fit(rows)
    assert same(found.labels_, theirs.labels_)
    np.testing.assert_allclose(found.distances_, theirs.distances_, atol=1e-6)
    ours_apart, theirs_apart = (
        hierarchy.cophenet(
            np.column_stack([each.children_, each.distances_, sizes(each.children_)])
        )
        for each in (found, theirs)
    )
    np.testing.assert_allclose(ours_apart, theirs_apart, atol=1e-6)


def sizes(children):
    counts = [1] * (len(children) + 1)
    for a, b in children:
        counts.append(counts[a] + counts[b])
    return counts[len(children) + 1 :]


def test_a_merge_at_the_threshold_is_left_out():
    found = ours.AgglomerativeClustering(None, linkage="single", distance_threshold=2)
    assert list(found.fit_predict([[0], [1], [3]])) == [0, 0, 1]


def test_spectral_clustering_takes_each_kind_of_affinity():
    rows, truth = make_moons(200, noise=0.05, random_state=0)
    graph = sparse.csr_matrix(kneighbors_graph(rows, 10))
    for options, given in [
        ({"affinity": "nearest_neighbors"}, rows),
        ({"gamma": 50}, rows),
        ({"affinity": "precomputed"}, graph + graph.T),
    ]:
        assert same(ours.SpectralClustering(2, **options).fit_predict(given), truth)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ours.DBSCAN(metric="precomputed"), "metric='precomputed'"),
        (ours.DBSCAN(metric="minkowski", p=3), "p=3"),
        (ours.DBSCAN(metric_params={"w": [1, 2]}), "metric_params"),
        (ours.DBSCAN(min_samples=0), "min_samples"),
        (ours.HDBSCAN(store_centers="medoid"), "store_centers"),
        (ours.HDBSCAN(cluster_selection_method="best"), "cluster_selection_method"),
        (ours.KMeans(init=print), "support init"),
        (ours.KMeans(n_init=0), "n_init"),
        (ours.GaussianMixture(warm_start=True), "warm_start=True"),
        (ours.GaussianMixture(n_init=0), "n_init"),
        (ours.GaussianMixture(weights_init=np.ones(1)), "weights_init"),
        (ours.AgglomerativeClustering(connectivity=np.eye(300)), "connectivity"),
        (ours.AgglomerativeClustering(distance_threshold=1), "n_clusters or distance_threshold"),
        (ours.SpectralClustering(assign_labels="discretize"), "assign_labels"),
        (ours.SpectralClustering(affinity="poly"), "affinity='poly'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_supported_is_refused_by_name(estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(X)
