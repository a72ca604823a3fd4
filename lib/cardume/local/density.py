"""DBSCAN on arrays, and the search for its eps."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from cardume.local.fitted import Earlier, ModelResult, read_previous
from cardume.local.running import run
from cardume.local.sources import Names, points
from cardume.methods.dbscan.clustering import DBSCANClustering
from cardume.methods.dbscan.settings import ROLES, DBSCANSettings, SuggestSettings
from cardume.methods.dbscan.spec import DBSCANMethod
from cardume.methods.dbscan.suggest import Suggestion
from cardume.numeric.arrays import Flags, Floats
from cardume.numeric.parallel import using_cores
from cardume.options.shared import THREADS
from cardume.run import measure
from cardume.run.fit import FitRequest
from cardume.spelling import as_keyword, suggests_keywords


@dataclass(frozen=True, kw_only=True)
class DBSCANResult(ModelResult):
    """The clusters that `dbscan` found. `predict` gives a new row its nearest core row's within eps.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each row's cluster, numbered from 0 by falling size, or -1 for noise.
    core : ndarray of bool, of shape (n,)
        Whether each row is a core row. The other rows of a cluster are its border.
    sizes : ndarray of shape (clusters,)
        The number of rows in each cluster, or with weights, their total weight.
    centers : ndarray of shape (clusters, d)
        The clusters' means, in the input's units and order of columns.

    See Also
    --------
    dbscan : Returns this, and has an example.
    """

    core: Flags
    sizes: np.ndarray
    centers: Floats


@suggests_keywords(as_keyword)
def dbscan(
    X: Any,
    eps: float | str,
    min_points: int = 5,
    *,
    features: Names | None = None,
    recall: float | None = None,
    metric: str = "auto",
    axis_order: str | None = None,
    scale: str = "none",
    weight: ArrayLike | str | None = None,
    group_by: Any = None,
    time: ArrayLike | str | None = None,
    time_eps: float | str | timedelta | None = None,
    date_order: str | None = None,
    previous: Earlier | None = None,
    aggregate: Names | None = None,
    outlines: bool = False,
    representatives: int | None = None,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> DBSCANResult:
    """Cluster the rows of `X` by exact DBSCAN.

    A row is core if at least `min_points` rows, itself included, lie within `eps` of it. A cluster
    is a connected group of core rows with their other neighbours, the border rows. A border row
    joins its nearest core row, so the labels never depend on the order of the rows; only there can
    they differ from scikit-learn's. Neighbourhoods are never stored, so memory grows linearly with
    the rows.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table.
    eps : float or str
        Rows at most this far apart are neighbours. Under haversine it has a unit, as in "250m",
        "70km" or "2mi". `suggest_eps` proposes one.
    min_points : int, default=5
        How many neighbours make a row core, itself included, as scikit-learn's `min_samples`.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    recall : float, optional
        Search faster among many features, and find at least this share of the true neighbours, such as
        0.95. The summary has the `recall` that was measured. By default the search is exact.
    metric : {"auto", "euclidean", "manhattan", "chebyshev", "cosine", "haversine"}, default="auto"
        The distance between rows. Cosine is 1 - cos, and haversine is metres on the globe. "auto" is
        haversine for a latitude and a longitude, or if a length has a unit, and otherwise Euclidean.
    axis_order : {"lat-lon", "lon-lat"}, optional
        Which of two features is the latitude. Names such as `lat` and `lon` say so themselves, and `x`
        and `y` need this. Otherwise the latitude comes first.
    scale : {"none", "standard", "minmax", "robust"}, default="none"
        Scale each feature first: by its mean and deviation, its range, or its median and quartiles.
        Distances are then in scaled units.
    weight : str or array-like of shape (n,), optional
        A row of weight w counts as w rows. One of weight 0 shapes nothing, but gets a label.
    group_by : str, list of str, array-like or table, optional
        Keys, in one column or several. Rows with different keys are never neighbours.
    time : str or array-like of shape (n,), optional
        Each row's time: timestamps, dates, their text, or numbers. It needs `time_eps`.
    time_eps : float, str or timedelta, optional
        Neighbours are also at most this far apart in `time`: a duration such as "10min" or "2d 6h",
        or a bare number if the times are numbers.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read a date such as 01/02/2024. By default, the dates themselves must show it.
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
    DBSCANResult
        The `labels` (-1 for noise), `core`, `sizes` and `centers`, and `predict` for new rows.

    Examples
    --------
    >>> from cardume import local
    >>> X = [[0, 0], [0, 1], [0, 2], [9, 0], [9, 1], [50, 50]]
    >>> found = local.dbscan(X, eps=1.5, min_points=2)
    >>> found.labels.tolist()
    [0, 0, 0, 1, 1, -1]
    >>> found.predict([[9, 2], [5, 5]]).tolist()
    [1, -1]
    """
    settings = DBSCANSettings(
        eps=eps,
        min_points=min_points,
        recall=recall,
        metric=metric,
        axis_order=axis_order,
        scale=scale,
        time_eps=time_eps,
        partitions=partitions,
    )
    source = points(
        X,
        settings,
        features,
        weight=weight,
        group_by=group_by,
        time=time,
        time_eps=settings.time_eps,
        date_order=date_order,
    )
    request = FitRequest(
        DBSCANMethod(), settings, source, on_invalid, min_rows, previous=read_previous(previous)
    )
    done = run(request, threads, aggregate, outlines, representatives)

    stats = cast(DBSCANClustering, done.result.clustering).stats(done.result.table)
    return DBSCANResult(
        labels=done.columns["cluster"],
        core=done.columns["role"] == ROLES.index("core"),
        sizes=stats.size,
        centers=source.features.columns.in_input_order(source.metric.centres(stats.center)),
        _run=done,
    )


@suggests_keywords(as_keyword)
def suggest_eps(
    X: Any,
    min_points: int = 5,
    *,
    features: Names | None = None,
    eps: Sequence[float | str] | str | None = None,
    metric: str = "auto",
    axis_order: str | None = None,
    scale: str = "none",
    weight: ArrayLike | str | None = None,
    group_by: Any = None,
    time: ArrayLike | str | None = None,
    time_eps: float | str | timedelta | None = None,
    date_order: str | None = None,
    seed: int = 0,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> Suggestion:
    """Propose an `eps` for `dbscan`, and show what it and others would give.

    Up to 4,000 sampled points are measured against all rows, to find the radius at which each would
    be core. The proposal is the knee of that k-distance curve. It separates dense rows from sparse
    ones; whether those are the clusters that you want is for you to judge.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table.
    min_points : int, default=5
        How many neighbours make a row core, itself included; from 2 to 10,000.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    eps : sequence of float or str, optional
        The values to try, as `dbscan` takes them. The default is the proposal and four around it.
    metric : {"auto", "euclidean", "manhattan", "chebyshev", "cosine", "haversine"}, default="auto"
        The distance between rows. Cosine is 1 - cos, and haversine is metres on the globe. "auto" is
        haversine for a latitude and a longitude, or if a length has a unit, and otherwise Euclidean.
    axis_order : {"lat-lon", "lon-lat"}, optional
        Which of two features is the latitude. Names such as `lat` and `lon` say so themselves, and `x`
        and `y` need this. Otherwise the latitude comes first.
    scale : {"none", "standard", "minmax", "robust"}, default="none"
        Scale each feature first: by its mean and deviation, its range, or its median and quartiles.
        Distances are then in scaled units.
    weight : str or array-like of shape (n,), optional
        A row of weight w counts as w rows. One of weight 0 shapes nothing, but gets a label.
    group_by : str, list of str, array-like or table, optional
        Keys, in one column or several. Rows with different keys are never neighbours.
    time : str or array-like of shape (n,), optional
        Each row's time: timestamps, dates, their text, or numbers. It needs `time_eps`.
    time_eps : float, str or timedelta, optional
        Neighbours are also at most this far apart in `time`: a duration such as "10min" or "2d 6h",
        or a bare number if the times are numbers.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read a date such as 01/02/2024. By default, the dates themselves must show it.
    seed : int, default=0
        The seed for the sample.
    on_invalid : {"error", "keep"}, default="error"
        Raise at a row with a missing or infinite value, or leave it out.
    min_rows : int, default=0
        Raise if the input has fewer rows than this.
    partitions : int, optional
        How many pieces to divide the work into, instead of the planned number.
    threads : int, optional
        How many cores to use. The default is all of them.

    Returns
    -------
    Suggestion
        An object with these fields:

        eps : float or str
            The proposal, as `dbscan` takes it. Under haversine it is text with a unit.
        prospects : list of (eps, core, noise)
            Named tuples with the shares of core rows and of noise to expect, at each value that is
            tried, in rising order. They are estimates from the sample.
        outcomes : list of (eps, clusters, noise, largest)
            Named tuples of what `dbscan` finds at each of those: the number of clusters, and the shares
            of the rows that are noise and in the largest cluster. With over 8 features and over 50,000
            rows it is empty, unless `eps` is given.
        curve : ndarray of shape (200,)
            Evenly spaced quantiles of the k-distances. Under haversine they are in metres.
        sampled : int
            How many points were measured.
        rows : int
            How many rows they were measured against.

    Examples
    --------
    >>> from cardume import local
    >>> X = [[x] for x in [*range(20), *range(100, 120), 300, 500]]
    >>> suggestion = local.suggest_eps(X, min_points=3)
    >>> suggestion.eps
    2.01
    >>> local.dbscan(X, suggestion.eps, min_points=3).sizes.tolist()
    [20, 20]
    """
    settings = SuggestSettings(
        eps=eps,
        min_points=min_points,
        metric=metric,
        axis_order=axis_order,
        scale=scale,
        time_eps=time_eps,
        seed=seed,
        partitions=partitions,
    )
    source = points(
        X,
        settings,
        features,
        weight=weight,
        group_by=group_by,
        time=time,
        time_eps=settings.time_eps,
        date_order=date_order,
    )
    with using_cores(THREADS.check(threads)):
        return measure.suggest_eps(source, settings, on_invalid, min_rows=min_rows)
