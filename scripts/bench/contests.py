"""For each method: our function, the strongest peers that install, and a check of our answer.

A contest is made for one input. `check` gets our result and each peer's by name, and returns a short
verdict with whether ours is right, or at least as good.
"""

from collections.abc import Callable
from typing import NamedTuple

import dbscan
import faiss
import fastcluster
import kmedoids
import numpy as np
import quitefastmst
from cardume import local
from harness import CORES
from scipy.spatial import cKDTree
from sklearn import cluster, metrics, mixture
from sklearn.cluster._hdbscan import _linkage, _tree

K = 20
_FEW_AXES = 8
_SCIKIT = "scikit-learn"


class Contest(NamedTuple):
    ours: Callable
    peers: dict[str, Callable]
    check: Callable


def _ratio(what, ours, theirs, least, most):
    return f"{what} {ours / theirs:.3f} of the peer's", least <= ours / theirs <= most


def _same(what, ours, theirs, tolerance=1e-9):
    is_same = np.allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    return f"{'The same' if is_same else 'Other'} {what}", is_same


def _dbscan(points):
    apart = metrics.pairwise_distances(points[:: len(points) // 50], points)
    eps = float(np.median(np.partition(apart, 9)[:, 9])) * 1.0001  # so that no pair ties with it

    def with_scikit(x):
        found = cluster.DBSCAN(eps, min_samples=10, n_jobs=CORES).fit(x)
        return found.labels_, np.isin(np.arange(len(x)), found.core_sample_indices_)

    def agrees(ours, labels, core):
        same_cores = np.array_equal(ours.core, core)
        return same_cores and metrics.adjusted_rand_score(ours.labels[core], labels[core]) == 1

    def check(ours, theirs):
        if agrees(ours, *next(iter(theirs.values()))):
            return "The same cores and clusters", True
        is_right = agrees(ours, *with_scikit(points))
        return "As scikit-learn's; the peer differs" if is_right else "Wrong", is_right

    peers = {"`dbscan`": lambda x: dbscan.DBSCAN(x, eps, 10)}
    peers = peers if points.shape[1] <= _FEW_AXES else {_SCIKIT: with_scikit}
    return Contest(lambda x: local.dbscan(x, eps, 10), peers, check)


def _kmeans(points):
    return Contest(
        lambda x: local.kmeans(x, K),
        {_SCIKIT: lambda x: cluster.KMeans(K, random_state=0).fit(x)},
        lambda ours, theirs: _ratio("Error", ours.sse, theirs[_SCIKIT].inertia_, 0, 1.005),
    )


def _iterations(points, k=100):
    """Ten steps from the same centres. The peers get float32, in which they are fastest."""
    start = cluster.kmeans_plusplus(points[:: len(points) // 10_000], k, random_state=0)[0]
    singles, middle = (points - points.mean(axis=0)).astype(np.float32), points.mean(axis=0)
    moved = (start - middle).astype(np.float32)

    def with_faiss(x):
        model = faiss.Kmeans(x.shape[1], k, niter=10, max_points_per_centroid=len(x))
        model.train(singles[: len(x)], init_centroids=moved)
        return model.assign(singles[: len(x)])

    def with_scikit(x):
        return cluster.KMeans(k, init=moved, max_iter=10, tol=0).fit(singles[: len(x)])

    return Contest(
        lambda x: local.kmeans(x, initial_centers=start, max_iter=10, tol=0),
        {"faiss": with_faiss, _SCIKIT: with_scikit},
        lambda ours, theirs: _ratio("Error", ours.sse, theirs[_SCIKIT].inertia_, 0.99, 1.01),
    )


def _kmedoids(points):
    def faster_pam(x):
        apart = metrics.pairwise_distances(x.astype(np.float32))
        return kmedoids.fasterpam(apart, K, random_state=0, n_cpu=CORES)

    return Contest(
        lambda x: local.kmedoids(x, K),
        {"`kmedoids`": faster_pam},
        lambda ours, theirs: _ratio("Loss", ours.loss, theirs["`kmedoids`"].loss, 0, 1.005),
    )


def _mixture(points):
    form = "full" if points.shape[1] <= 64 else "diag"

    def check(ours, theirs):
        gain = ours.log_likelihood - theirs[_SCIKIT].score(points)
        return f"Log-likelihood {gain:+.2f} a row", gain > -0.01 * points.shape[1]

    return Contest(
        lambda x: local.mixture(x, K, covariance=form, covariance_floor=1e-6),
        {
            _SCIKIT: lambda x: mixture.GaussianMixture(K, covariance_type=form, random_state=0).fit(
                x
            )
        },
        check,
    )


def _with_linkage(name):
    def contest(points):
        is_vector = name == "ward" and points.shape[1] <= _FEW_AXES
        link = fastcluster.linkage_vector if is_vector else fastcluster.linkage

        def check(ours, theirs):  # ties can order the merges in more ways than one
            heights = ours.linkage[:, 2].sum(), theirs["`fastcluster`"][:, 2].sum()
            return _ratio("Heights", *heights, 0.995, 1.005)

        peers = {"`fastcluster`": lambda x: link(x, name)}
        return Contest(lambda x: local.hierarchical(x, K, linkage=name), peers, check)

    return contest


def _bisecting(points):
    return Contest(
        lambda x: local.bisecting(x, K),
        {_SCIKIT: lambda x: cluster.BisectingKMeans(K, random_state=0).fit(x)},
        lambda ours, theirs: _ratio("Error", ours.sse, theirs[_SCIKIT].inertia_, 0, 1.02),
    )


def _mst(points):
    return Contest(
        lambda x: local.mst(x, K),
        {"`quitefastmst`": quitefastmst.mst_euclid},
        lambda ours, theirs: _same("length", ours.length, theirs["`quitefastmst`"][0].sum(), 1e-5),
    )


def _hdbscan(points):
    """`quitefastmst` is timed for the tree alone, from which scikit-learn then takes the labels."""

    def check(ours, theirs):
        labels = getattr(theirs.get(_SCIKIT), "labels_", None)
        if labels is None:
            lengths, ends = theirs["`quitefastmst`"][:2]
            tree = np.rec.fromarrays([*ends.T, lengths], _linkage.MST_edge_dtype)
            labels = _tree.tree_to_labels(
                _linkage.make_single_linkage(tree[np.argsort(lengths)]), 20
            )[0]
        # The peers split a level of equal edges in some order, and we take it whole.
        agreement = metrics.normalized_mutual_info_score(ours.labels, labels)
        return f"NMI {agreement:.3f} with the peer", agreement > 0.9

    peers = {"`quitefastmst`": lambda x: quitefastmst.mst_euclid(x, M=9)}
    if points.shape[1] > 64:
        brute = cluster.HDBSCAN(20, 10, algorithm="brute", n_jobs=CORES, copy=False)
        peers = {_SCIKIT: brute.fit}
    return Contest(lambda x: local.hdbscan(x, 20, 10), peers, check)


def _graph(points):
    def with_faiss(x):
        return np.sqrt(faiss.knn(x.astype(np.float32), x.astype(np.float32), 11)[0].clip(0))

    def check(ours, theirs):
        return _same("distances", ours.distance[9::10], next(iter(theirs.values()))[:, 10], 1e-3)

    peers = {"SciPy": lambda x: cKDTree(x).query(x, 11, workers=CORES)[0]}
    return Contest(
        local.graph, peers if points.shape[1] <= _FEW_AXES else {"faiss": with_faiss}, check
    )


def _spectral(points):
    def with_solver(solver):
        return cluster.SpectralClustering(
            K,
            affinity="nearest_neighbors",
            assign_labels="cluster_qr",
            eigen_solver=solver,
            n_jobs=CORES,
            random_state=0,
        ).fit

    def check(ours, theirs):
        """Both are judged on the peer's own graph, which lacks our weights."""
        peer = next(iter(theirs.values()))
        edges = np.column_stack(peer.affinity_matrix_.nonzero())
        own, its = (
            local.evaluate(edges=edges, labels=each) for each in (ours.labels, peer.labels_)
        )
        cuts = f"Normalised cut {own.normalized_cut:.3f} to its {its.normalized_cut:.3f}"
        verdict = f"{cuts}; modularity {own.modularity:.2f} to its {its.modularity:.2f}"
        # Where the graph has k components or more, we cut none, and so the clusters are less even.
        is_uncut = own.normalized_cut <= 1e-3 + its.normalized_cut
        return verdict, is_uncut or own.modularity >= 0.95 * its.modularity

    solver = "arpack" if points.shape[1] < 3 else "amg"
    return Contest(lambda x: local.spectral(x, K), {_SCIKIT: with_solver(solver)}, check)


def _silhouette(points):
    labels = local.kmeans(points, K).labels
    return Contest(
        lambda x: local.evaluate(x, labels[: len(x)]),
        {_SCIKIT: lambda x: metrics.silhouette_score(x, labels[: len(x)])},
        lambda ours, theirs: _same("silhouette", ours.silhouette, theirs[_SCIKIT], 1e-5),
    )


CONTESTS = {
    "dbscan": _dbscan,
    "kmeans": _kmeans,
    "iterations": _iterations,
    "bisecting": _bisecting,
    "kmedoids": _kmedoids,
    "mixture": _mixture,
    "ward": _with_linkage("ward"),
    "average": _with_linkage("average"),
    "mst": _mst,
    "hdbscan": _hdbscan,
    "graph": _graph,
    "spectral": _spectral,
    "silhouette": _silhouette,
}
