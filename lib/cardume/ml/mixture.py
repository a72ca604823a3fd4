"""The GaussianMixture estimator and its model. They stand in for MLlib's."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import DenseMatrix, DenseVector
from pyspark.ml.stat import MultivariateGaussian
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from cardume.data.added import CLUSTER_COLUMN, AddedColumn
from cardume.io.spark.table import quoted
from cardume.methods.mixture.model import MixtureModel
from cardume.ml.centres import CentreEstimator, CentreModelStage, CentreSummary
from cardume.ml.generated.stages import GaussianMixtureInit, GaussianMixtureParams
from cardume.ml.options import PROBABILITIES_COL
from cardume.ml.transform import Labeller
from cardume.run.groups.model import models_in
from cardume.run.models import with_probabilities


class GaussianMixtureSummary(CentreSummary):
    """The statistics of a fit of `GaussianMixture`, from `GaussianMixtureModel.summary`.

    Attributes
    ----------
    logLikelihood : float
        The log-likelihood of all rows together.
    probability : DataFrame
        The training rows' vectors of probabilities.
    probabilityCol : str
        The name of that column.
    repairs : list of dict
        Each replacement of an empty or collapsed component.
    k : int
        The number of clusters.
    clusterSizes : list of int
        The number of rows that shaped each cluster.
    numIter : int
        The number of iterations.
    sweep : list of dict
        The scores of each k, if `k` was a range.
    choice : str or None
        Why this k was picked from the range.
    predictions, cluster : DataFrame
        The labelled training rows, and their column of clusters alone.
    featuresCol, predictionCol : str
        The names of those columns. Several feature columns are a list.
    """

    @property
    def logLikelihood(self) -> float:
        """The log-likelihood of all rows together: their sum, as in MLlib, and not their mean."""
        return self["log_likelihood"] * self._total_weight

    @property
    def probabilityCol(self) -> str:
        """The name of the column of probabilities in `predictions`."""
        return self._model._value(PROBABILITIES_COL)

    @property
    def probability(self) -> DataFrame:
        """A DataFrame with only the training rows' vectors of probabilities."""
        return self.predictions.select(quoted(self.probabilityCol))


class GaussianMixtureModel(GaussianMixtureParams, CentreModelStage[GaussianMixtureSummary]):
    """The components that `GaussianMixture` found, which label new rows.

    `transform` adds each row's likeliest component as `predictionCol`, and a vector of every
    component's probability as `probabilityCol`.

    `GaussianMixture.fit` makes one, and `load` reads one that `save` or the command wrote. It has
    the estimator's params.

    Attributes
    ----------
    weights : list of float
        The components' shares.
    gaussians : list of MultivariateGaussian
        Their means and covariances.
    gaussiansDF : DataFrame
        The same, with a row for each component.
    numFeatures : int
        The number of features.
    summary : GaussianMixtureSummary
        The statistics of the fit.
    hasSummary : bool
        Whether there is a summary. A loaded model has none.

    Examples
    --------
    >>> from cardume import GaussianMixture
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 1, 2, 2, 3, 20, 21, 22, 23]], ["x"])
    >>> model = GaussianMixture(k=2, featuresCol="x").fit(df)
    >>> model.predict([19.0]), model.predictProbability([19.0]).toArray().round(2).tolist()
    (1, [0.0, 1.0])
    """

    SUMMARY = GaussianMixtureSummary

    @property
    def weights(self) -> list[float]:
        """The components' shares, which sum to 1, or with `groupBy` to 1 in each group."""
        return [share for model in self._mixtures for share in model.proportions.tolist()]

    @property
    def gaussians(self) -> list[MultivariateGaussian]:
        """Each component's `mean` and full covariance matrix `cov`, in the input's units."""
        size = self.numFeatures
        return [
            MultivariateGaussian(DenseVector(mean), DenseMatrix(size, size, matrix.ravel()))
            for model in self._mixtures
            for mean, matrix in zip(model.centers, model.covariances, strict=True)
        ]

    @property
    def gaussiansDF(self) -> DataFrame:
        """A DataFrame with the columns `mean` and `cov`, and a row for each component."""
        return SparkSession.active().createDataFrame(
            [(one.mean, one.cov) for one in self.gaussians], ["mean", "cov"]
        )

    def predictProbability(self, value: Any) -> DenseVector:
        """Return the probability of each component for one point, without a Spark job.

        Parameters
        ----------
        value : Vector or sequence of float
            The features, in the input's units and in the order of the fit.

        Returns
        -------
        DenseVector
            The k probabilities, which sum to 1.
        """
        return DenseVector(self._label_one(value)["probabilities"][0])

    @property
    def _mixtures(self) -> list[MixtureModel]:
        return cast(list[MixtureModel], models_in(self._fitted.model))

    def _labeller(self) -> tuple[Labeller, Mapping[str, AddedColumn]]:
        added = CLUSTER_COLUMN | {"probabilities": AddedColumn("float64", is_array=True)}
        return with_probabilities(self._fitted).label, added

    def _transform(self, dataset: DataFrame) -> DataFrame:
        labelled = super()._transform(dataset)
        name = self._value(PROBABILITIES_COL)
        if not name:
            return labelled
        shares = labelled[quoted(name)]  # null in an invalid row, which the conversion cannot take
        vector = array_to_vector(sql.coalesce(shares, sql.array().cast("array<double>")))
        return labelled.withColumn(name, sql.when(shares.isNotNull(), vector))

    def _fitted_params(self) -> dict[str, Any]:
        return super()._fitted_params() | {
            "covariance": _covariance_form(self._mixtures[0].spreads)
        }


def _covariance_form(spreads: np.ndarray) -> str:
    """Infer the param `covariance` from the covariances, as the command saves no params."""
    if spreads.ndim == 3:
        return "tied" if len(spreads) > 1 and (spreads == spreads[0]).all() else "full"
    return "spherical" if spreads.shape[1] > 1 and (spreads == spreads[:, :1]).all() else "diag"


class GaussianMixture(GaussianMixtureInit, CentreEstimator[GaussianMixtureModel]):
    """A mixture of k Gaussians: soft clusters of any orientation. It stands in for MLlib's.

    `fit` returns a `GaussianMixtureModel`. The likeliest of several starts is used, and an empty or
    collapsed component is replaced by splitting another. Input with fewer than k distinct points is
    refused. Row order and partitioning can change the last digits of the result. Models that MLlib
    saved cannot be loaded.

    The params are keywords, and `__init__` describes them all. A range of `k` is decided by BIC.

    Examples
    --------
    >>> from cardume import GaussianMixture
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 1, 2, 2, 3, 20, 21, 22, 23]], ["x"])
    >>> model = GaussianMixture(k=2, featuresCol="x").fit(df)
    >>> [round(weight, 2) for weight in model.weights]
    [0.6, 0.4]
    >>> [mean.round(2).tolist() for mean in model.clusterCenters()]
    [[1.5], [21.5]]
    """

    MODEL = GaussianMixtureModel
