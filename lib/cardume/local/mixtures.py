"""Gaussian mixtures on arrays."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from cardume.local.centres import CentreResult, find_initial_centres, shared_fields
from cardume.local.fitted import Earlier, read_previous
from cardume.local.running import run
from cardume.local.sources import Names, points
from cardume.methods.mixture.model import MixtureModel
from cardume.methods.mixture.settings import MixtureSettings
from cardume.methods.mixture.spec import MixtureMethod
from cardume.numeric.arrays import Floats
from cardume.run.fit import FitRequest
from cardume.run.groups.model import models_in
from cardume.spelling import as_keyword, suggests_keywords


@dataclass(frozen=True, kw_only=True)
class MixtureResult(CentreResult):
    """The components that `mixture` found. `predict` and `probabilities` take new rows.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each row's likeliest component, numbered from 0 by falling size, or in the order of
        `initial_centers`.
    probability : ndarray of shape (n,)
        The probability of that component.
    centers : ndarray of shape (k, d)
        The components' means, in the input's units and order of columns.
    covariances : ndarray of shape (k, d, d)
        The components' covariances, in the input's units.
    weights : ndarray of shape (k,)
        The components' shares, which sum to 1.
    log_likelihood : float
        The mean over the rows of the logarithm of the density, in the input's units.
    bic : float
        The Bayesian information criterion, as in scikit-learn. Lower is better.
    iterations : int
        How many iterations were run.
    converged : bool
        Whether the log-likelihood settled within `max_iter` iterations.
    collapsed_components : int
        How many components still have too few points for a covariance, after the repairs.
    log_likelihoods : list of float
        The mean log-likelihood at each iteration.
    repairs : list of dict
        Each replacement of an empty or collapsed component.
    sweep : list of dict
        The scores of each k, if `k` was a range. Otherwise it is empty.
    choice : str or None
        Why this k was picked from the range.

    See Also
    --------
    mixture : Returns this, and has an example.
    """

    probability: Floats
    weights: Floats
    log_likelihood: float
    bic: float
    iterations: int
    converged: bool
    collapsed_components: int
    log_likelihoods: list[float] = field(default_factory=list)
    repairs: list[dict[str, Any]] = field(default_factory=list)

    @property
    def covariances(self) -> Floats:
        """The covariances in the input's units, as (k, d, d) matrices whatever their form."""
        mixtures = cast(list[MixtureModel], models_in(self._for_labels._fitted.model))
        return np.concatenate([model.covariances for model in mixtures])

    def probabilities(self, X: Any, *, group_by: Any = None) -> Floats:
        """Return the probability of each component for each row. See `Model.probabilities`."""
        return self._for_labels.probabilities(X, group_by=group_by)


@suggests_keywords(as_keyword)
def mixture(
    X: Any,
    k: int | str | range | None = None,
    *,
    features: Names | None = None,
    covariance: str = "full",
    covariance_floor: float | None = None,
    initial_centers: ArrayLike | None = None,
    max_iter: int = 300,
    tol: float = 1e-3,
    weight: ArrayLike | str | None = None,
    group_by: Any = None,
    scale: str = "none",
    seed: int = 0,
    previous: Earlier | None = None,
    aggregate: Names | None = None,
    outlines: bool = False,
    representatives: int | None = None,
    on_invalid: str = "error",
    min_rows: int = 0,
    partitions: int | None = None,
    threads: int | None = None,
) -> MixtureResult:
    """Fit a mixture of k Gaussians to the rows of `X`, by expectation-maximisation.

    The likeliest of several starts is used, and an empty or collapsed component is replaced by
    splitting another. Input with fewer than k distinct points is refused. The order of the rows,
    `partitions` and `threads` can change the last digits of the result.

    Parameters
    ----------
    X : array-like or table of shape (n, d)
        The rows: an array, or a pandas, GeoPandas, Polars or Arrow table.
    k : int, str or range
        The number of components; or a range such as "2..12" or `range(2, 13)`, from which the k
        with the lowest corrected BIC is picked. It may be left out if `initial_centers` is given.
    features : str or list of str, optional
        The columns of a table to cluster, by name or glob: numbers, booleans, dates, fields of
        structs, or one column of lists or of points. The default is all that no other argument names.
    covariance : {"full", "diag", "tied", "spherical"}, default="full"
        The form of the covariances: a matrix each, a diagonal each, one matrix for all, or one
        variance each.
    covariance_floor : float, optional
        Add this to every variance after scaling, as scikit-learn's `reg_covar` does. The default is
        a small floor that follows each feature's unit.
    initial_centers : array-like or table of shape (k, d), optional
        The centres to start from, in the input's units. The clusters keep their order.
    max_iter : int, default=300
        Stop after this many iterations.
    tol : float, default=0.001
        Stop when the mean log-likelihood moves by less than this.
    weight : str or array-like of shape (n,), optional
        A row of weight w counts as w rows. One of weight 0 shapes nothing, but gets a label.
    group_by : str, list of str, array-like or table, optional
        Keys, in one column or several. The rows of each key are clustered as if they were alone, and
        a key with fewer than k distinct points gets a cluster for each. The lists of
        iterations and repairs are then empty.
    scale : {"none", "standard", "minmax", "robust"}, default="none"
        Scale each feature first: by its mean and deviation, its range, or its median and quartiles.
        The result is still in the input's units.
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
        How many pieces to divide the work into, instead of the planned number.
    threads : int, optional
        How many cores to use. The default is all of them.

    Returns
    -------
    MixtureResult
        The `labels`, `weights`, `centers` and `covariances`, and `predict` and `probabilities` for
        new rows.

    Examples
    --------
    >>> from cardume import local
    >>> X = [[0], [1], [1], [2], [2], [3], [20], [21], [22], [23]]
    >>> found = local.mixture(X, k=2)
    >>> found.weights.round(2).tolist(), found.centers.round(2).tolist()
    ([0.6, 0.4], [[1.5], [21.5]])
    >>> found.probabilities([[19]]).round(2).tolist()
    [[0.0, 1.0]]
    """
    settings = MixtureSettings(
        k=k,
        covariance=covariance,
        covariance_floor=covariance_floor,
        max_iter=max_iter,
        tol=tol,
        scale=scale,
        seed=seed,
        partitions=partitions,
    )
    source = points(X, settings, features, weight=weight, group_by=group_by)
    request = FitRequest(
        MixtureMethod(),
        settings,
        source,
        on_invalid,
        min_rows,
        initial_centers=find_initial_centres(initial_centers, source),
        previous=read_previous(previous),
        keep_model=group_by is not None,
    )
    done = run(request, threads, aggregate, outlines, representatives)
    return MixtureResult(
        probability=done.columns["probability"],
        weights=done.result.clustering.values.totals["weight"],
        **shared_fields(done),
    )
