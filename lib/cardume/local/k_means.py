"""k-means on arrays."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from cardume.local.centres import CentreResult, find_initial_centres, shared_fields
from cardume.local.fitted import Earlier, read_previous
from cardume.local.running import run
from cardume.local.sources import Names, points
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.methods.kmeans.spec import KMeansMethod
from cardume.numeric.arrays import Floats
from cardume.run.fit import FitRequest
from cardume.spelling import as_keyword, suggests_keywords


@dataclass(frozen=True, kw_only=True)
class KMeansResult(CentreResult):
    """The clusters that `kmeans` found. `predict` labels new rows.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each row's cluster, numbered from 0 by falling size, or in the order of `initial_centers`.
    centers : ndarray of shape (k, d)
        The clusters' centres, in the input's units and order of columns.
    distances : ndarray of shape (n,)
        Each row's distance to its centre, or with `representatives` to the first, in scaled units.
    sse : float
        The weighted sum of the squared distances. Under cosine it is twice the sum of 1 - cos.
    iterations : int
        How many iterations were run.
    converged : bool
        Whether the centres settled within `max_iter` iterations.
    empty_clusters : int
        How many clusters have no rows. Only the repairs "none" and "m-kmeans" can leave any.
    errors : list of float
        The sum of squared distances at each iteration. With `batch_size`, they are estimates.
    repairs : list of dict
        The `iteration`, `kind`, `cluster` and `donor` of each repair.
    sweep : list of dict
        The scores of each k, if `k` was a range. Otherwise it is empty.
    choice : str or None
        Why this k was picked from the range.

    See Also
    --------
    kmeans : Returns this, and has an example.
    """

    distances: Floats
    sse: float
    iterations: int
    converged: bool
    empty_clusters: int
    errors: list[float] = field(default_factory=list)
    repairs: list[dict[str, Any]] = field(default_factory=list)


@suggests_keywords(as_keyword)
def kmeans(
    X: Any,
    k: int | str | range | None = None,
    *,
    features: Names | None = None,
    init: str = "auto",
    initial_centers: ArrayLike | None = None,
    repair: str = "greedy",
    repair_timing: str = "first",
    max_iter: int = 300,
    tol: float = 1e-4,
    restarts: int = 1,
    batch_size: int | None = None,
    weight: ArrayLike | str | None = None,
    group_by: Any = None,
    scale: str = "none",
    metric: str = "auto",
    axis_order: str | None = None,
    seed: int = 0,
    previous: Earlier | None = None,
    aggregate: Names | None = None,
    outlines: bool = False,
    representatives: int | None = None,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> KMeansResult:
    """Cluster the rows of `X` by k-means, into k distinct clusters that all have rows.

    A cluster that loses its rows, or whose centre coincides with another's, is repaired. Input with
    fewer than k distinct points is refused. Of equally near centres, the lexicographically smallest
    wins.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table.
    k : int, str or range
        The number of clusters; or a range such as "2..12" or `range(2, 13)`, from which the k with
        the highest silhouette is picked. It may be left out if `initial_centers` is given.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    init : {"auto", "kmeans++", "kmeans-parallel", "random", "random-partition", "ward"},
        default="auto"
        How the first centres are chosen. "auto" improves on k-means++ by a local search, which
        takes up to about a second. "kmeans-parallel" is k-means||. "random" takes k distinct rows,
        "random-partition" puts each row in a random cluster, and "ward" runs Ward's linkage on a
        sample.
    initial_centers : array-like or table of shape (k, d), optional
        The centres to start from, in the input's units. The clusters keep their order.
    repair : str, default="greedy"
        Where a centre that lost its rows goes. "greedy" takes the row farthest from its centre, and
        "random" a random row. "bipartition", "epsilon-greedy" and "mixed" split the costliest
        cluster, and "epsilon-random" a random one. "m-kmeans" counts the old centre as a member,
        and "none" does nothing; those two may leave empty clusters.
    repair_timing : {"first", "last"}, default="first"
        Repair after every iteration, or only on convergence.
    max_iter : int, default=300
        Stop after this many iterations.
    tol : float, default=0.0001
        Stop when the centres' squared shifts sum to this share of the features' mean variance. 0
        runs until nothing moves.
    restarts : int, default=1
        How many runs from different starts to keep the best of.
    batch_size : int, optional
        How many sampled rows each iteration sees. The default is all rows.
    weight : str or array-like of shape (n,), optional
        A row of weight w counts as w rows. One of weight 0 shapes nothing, but gets a label.
    group_by : str, list of str, array-like or table, optional
        Keys, in one column or several. The rows of each key are clustered as if they were alone, and
        a key with fewer than k distinct points gets a cluster for each. The lists of
        iterations and repairs are then empty.
    scale : {"none", "standard", "minmax", "robust"}, default="none"
        Scale each feature first: by its mean and deviation, its range, or its median and quartiles.
        Distances are then in scaled units.
    metric : {"auto", "euclidean", "cosine", "haversine"}, default="auto"
        The distance between rows. Cosine is 1 - cos, and haversine is metres on the globe. "auto" is
        haversine for a latitude and a longitude, or if a length has a unit, and otherwise Euclidean.
    axis_order : {"lat-lon", "lon-lat"}, optional
        Which of two features is the latitude. Names such as `lat` and `lon` say so themselves, and `x`
        and `y` need this. Otherwise the latitude comes first.
    seed : int, default=0
        The seed for sampling and initialisation. The same seed gives the same result.
    previous : result, Model or path, optional
        An earlier run, whose clusters keep their numbers. `changes` then says what became of each.
    aggregate : str or list of str, optional
        Figures of a table's other columns for `clusters`, such as "mean(speed),count_distinct(ship)".
    outlines : bool, default=False
        Add a polygon around each cluster to `clusters`, as WKB. It needs two features, and Shapely.
    representatives : int, optional
        Rank so many of each cluster's most central rows. The result then has each row's `rank`, and
        its `distance` to the first of its cluster.
    on_invalid : {"error", "keep"}, default="error"
        Raise at a row with a missing or infinite value, or give it the label `INVALID`.
    min_rows : int, default=0
        Raise if the input has fewer rows than this.
    partitions : int, optional
        How many pieces to divide the work into, instead of the planned number. It never changes the
        labels.
    threads : int, optional
        How many cores to use. The default is all of them.

    Returns
    -------
    KMeansResult
        The `labels`, `centers`, `distances` and `sse`, and `predict` for new rows.

    Examples
    --------
    >>> from cardume import local
    >>> X = [[0, 0], [0, 1], [0, 2], [9, 0], [9, 1]]
    >>> found = local.kmeans(X, k=2)
    >>> found.labels.tolist()
    [0, 0, 0, 1, 1]
    >>> found.centers.tolist(), round(found.sse, 3)
    ([[0.0, 1.0], [9.0, 0.5]], 2.5)
    >>> found.predict([[8, 3]]).tolist()
    [1]
    """
    settings = KMeansSettings(
        k=k,
        init=init,
        repair=repair,
        repair_timing=repair_timing,
        max_iter=max_iter,
        tol=tol,
        restarts=restarts,
        batch_size=batch_size,
        scale=scale,
        metric=metric,
        axis_order=axis_order,
        seed=seed,
        partitions=partitions,
    )
    source = points(X, settings, features, weight=weight, group_by=group_by)
    request = FitRequest(
        KMeansMethod(),
        settings,
        source,
        on_invalid,
        min_rows,
        initial_centers=find_initial_centres(initial_centers, source),
        previous=read_previous(previous),
        keep_model=group_by is not None,
    )
    done = run(request, threads, aggregate, outlines, representatives)
    return KMeansResult(distances=done.columns["distance"], **shared_fields(done))
