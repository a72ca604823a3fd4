"""Bisecting k-means on arrays."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from cardume.local.centres import CentreResult, shared_fields
from cardume.local.fitted import Earlier, read_previous
from cardume.local.running import run
from cardume.local.sources import Names, points
from cardume.methods.bisecting.settings import BisectingSettings
from cardume.methods.bisecting.spec import BisectingMethod
from cardume.numeric.arrays import Floats
from cardume.run.fit import FitRequest
from cardume.spelling import as_keyword, suggests_keywords


@dataclass(frozen=True, kw_only=True)
class BisectingResult(CentreResult):
    """The clusters that `bisecting` found. `predict` sends new rows down the same splits.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each row's cluster, numbered from 0 by falling size.
    centers : ndarray of shape (k, d)
        The clusters' centres, in the input's units and order of columns.
    distances : ndarray of shape (n,)
        Each row's distance to its centre, in scaled units.
    sse : float
        The weighted sum of the squared distances.
    sweep : list
        Empty, as `k` is never a range.
    choice : None
        Likewise.

    See Also
    --------
    bisecting : Returns this, and has an example.
    """

    distances: Floats
    sse: float


@suggests_keywords(as_keyword)
def bisecting(
    X: Any,
    k: int = 4,
    *,
    features: Names | None = None,
    max_iter: int = 20,
    min_divisible_cluster_size: float = 1.0,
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
) -> BisectingResult:
    """Cluster the rows of `X` by splitting the costliest cluster in two, until there are k.

    A row goes to the nearer side of each split, so its centre need not be the nearest of all. There
    are fewer than k clusters if no more can be split.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table.
    k : int, default=4
        The most clusters, up to 10,000.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    max_iter : int, default=20
        The most iterations of 2-means in a split.
    min_divisible_cluster_size : float, default=1
        Split only a cluster that has this many rows, or below 1, this share of all rows. On a large
        input, sizes are estimated from a sample.
    weight : str or array-like of shape (n,), optional
        A row of weight w counts as w rows. One of weight 0 shapes nothing, but gets a label.
    group_by : str, list of str, array-like or table, optional
        Keys, in one column or several. The rows of each key are clustered as if they were alone, and
        a key with fewer than k distinct points gets a cluster for each.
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
    BisectingResult
        The `labels`, `centers`, `distances` and `sse`, and `predict` for new rows.

    Examples
    --------
    >>> from cardume import local
    >>> found = local.bisecting([0, 1, 2, 8, 9, 30], k=3)
    >>> found.labels.tolist(), round(found.sse, 3)
    ([0, 0, 0, 1, 1, 2], 2.5)
    """
    settings = BisectingSettings(
        k=k,
        max_iter=max_iter,
        min_divisible_cluster_size=min_divisible_cluster_size,
        scale=scale,
        metric=metric,
        axis_order=axis_order,
        seed=seed,
        partitions=partitions,
    )
    source = points(X, settings, features, weight=weight, group_by=group_by)
    request = FitRequest(
        BisectingMethod(),
        settings,
        source,
        on_invalid,
        min_rows,
        previous=read_previous(previous),
        keep_model=group_by is not None,
    )
    done = run(request, threads, aggregate, outlines, representatives)
    return BisectingResult(distances=done.columns["distance"], **shared_fields(done))
