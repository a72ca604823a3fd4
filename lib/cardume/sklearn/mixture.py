"""A Gaussian mixture as a scikit-learn estimator."""

import warnings
from typing import Any

import numpy as np
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning

from cardume import local
from cardume.methods.kmeans.settings import RESTARTS
from cardume.methods.mixture.components import cholesky
from cardume.numeric.arrays import Floats, Ints
from cardume.sklearn.common import Translating, seed_of

_LEAST_FLOOR = 1e-200  # which stands for none


class GaussianMixture(Translating, mixture.GaussianMixture):
    """A mixture of Gaussians. It stands in for scikit-learn's, whose code predicts, scores and samples.

    Each of the `n_init` runs starts from the likeliest of several partitions by k-means, or from
    `means_init`. A component that empties or collapses is replaced. `weights_init`, `precisions_init`,
    `warm_start` and other `init_params` are refused. A fit that does not converge warns.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_
        As in `sklearn.mixture.GaussianMixture`.
    converged_, n_iter_, lower_bound_, lower_bounds_, n_features_in_, feature_names_in_
        Likewise.

    Examples
    --------
    >>> from cardume.sklearn import GaussianMixture
    >>> X = [[0], [1], [1], [2], [2], [3], [20], [21], [22], [23]]
    >>> GaussianMixture(2).fit(X).means_.round(2).tolist()
    [[1.5], [21.5]]
    """

    _SUPPORTED = (
        "n_components",
        "covariance_type",
        "tol",
        "reg_covar",
        "max_iter",
        "n_init",
        "means_init",
        "random_state",
    )

    def fit(self, X: Any, y: Any = None) -> "GaussianMixture":
        """Fit the mixture to the rows of `X`, and return the estimator. `y` is not used."""
        self.fit_predict(X)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Ints:
        """Fit the mixture, and return each row's likeliest component. `y` is not used."""
        with self._fitting(X, least_rows=2) as X:
            first = seed_of(self.random_state)
            runs = (self._fit_once(X, first + run) for run in range(RESTARTS.check(self.n_init)))
            found = max(runs, key=lambda run: run.log_likelihood)
        if not found.converged:
            warnings.warn(
                f"no convergence in {found.iterations:,} iterations; raise max_iter or tol",
                ConvergenceWarning,
                stacklevel=2,
            )
        self.weights_ = found.weights
        self.means_ = found.centers
        self._set_covariances(found.covariances)
        self.converged_ = found.converged
        self.n_iter_ = found.iterations
        self.lower_bound_ = found.log_likelihood
        self.lower_bounds_ = found.log_likelihoods
        return found.labels

    def _fit_once(self, X: Any, seed: int) -> local.MixtureResult:
        return local.mixture(
            X,
            self.n_components,
            covariance=self.covariance_type,
            covariance_floor=self.reg_covar or _LEAST_FLOOR,
            initial_centers=None if self.means_init is None else np.asarray(self.means_init),
            max_iter=self.max_iter,
            tol=self.tol,
            seed=seed,
        )

    def _set_covariances(self, matrices: Floats) -> None:
        """Set the covariances and their inverses from (k, d, d) matrices, in the shape of their form."""
        if self.covariance_type in ("full", "tied"):
            factors = np.tril(np.linalg.inv([cholesky(each) for each in matrices])).swapaxes(1, 2)
            parts = matrices, factors, factors @ factors.swapaxes(1, 2)
        else:
            variances = np.einsum("kii->ki", matrices).copy()
            parts = variances, 1 / np.sqrt(variances), 1 / variances
        own: Any = {"tied": np.s_[0], "spherical": np.s_[:, 0]}.get(self.covariance_type, np.s_[:])
        self.covariances_, self.precisions_cholesky_, self.precisions_ = (
            part[own] for part in parts
        )
