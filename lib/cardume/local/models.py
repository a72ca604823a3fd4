"""Models without a JVM: they label new rows, and are saved and loaded as the command's are."""

import os
from typing import Any

from numpy.typing import NDArray

from cardume.data.array_source import ArraySource, unnamed_features
from cardume.data.features import FeatureColumns
from cardume.data.tables import as_table
from cardume.errors import InputError
from cardume.io.models import ModelFolder
from cardume.io.storage.locations import locate
from cardume.io.write.publish import Output
from cardume.local.new_rows import new_rows
from cardume.local.results import DriftResult
from cardume.local.running import Run, columns_of
from cardume.numeric.arrays import Floats, Ints
from cardume.options.inputs import ON_INVALID
from cardume.run.models import FittedModel, with_probabilities
from cardume.run.predict import PredictRequest, predict
from cardume.run.summary import describe_run
from cardume.spelling import as_keyword, suggests_keywords

Location = str | os.PathLike[str]


class Model:
    """A fitted model of any method. It needs neither Java nor PySpark, and threads may share it.

    `load` reads one, and a result's `model` is one. It can be pickled, but only what `save` writes
    is sure to open in later releases.

    Attributes
    ----------
    method : str
        The name of the method's command, such as "kmeans".
    features : list of str
        The names of the features, in the input's order. Those of an array are x0, x1 and so on.
    numbers : ndarray of shape (k,)
        Each cluster's number. After a fit with `previous`, they have gaps.
    centers : ndarray of shape (k, d), or None
        The centres in the order of `numbers`, if the method has any.

    Examples
    --------
    >>> from cardume import local
    >>> model = local.kmeans([[0, 0], [0, 1], [0, 2], [9, 0], [9, 1]], k=2).model
    >>> model.predict([8, 3]).tolist(), model.centers.tolist()
    ([1], [[0.0, 1.0], [9.0, 0.5]])
    """

    def __init__(self, fitted: FittedModel, is_named: bool | None = None) -> None:
        """Wrap a fitted model. `is_named` says whether its input was a table, if that is known."""
        self._fitted = fitted
        self._is_named = is_named
        self.method: str = fitted.method.name
        self.features: list[str] = fitted.features[:: -1 if fitted.longitude_first else 1]
        self.numbers: Ints = fitted.numbering.of_positions

    def __repr__(self) -> str:
        return (
            f"Model(method={self.method!r}, clusters={len(self.numbers)}, features={self.features})"
        )

    @property
    def centers(self) -> Floats | None:
        """The centres in the input's units and order of columns, if the method has any."""
        centres = self._fitted.model.values.centres
        columns = FeatureColumns(longitude_first=self._fitted.longitude_first)
        return None if centres is None else columns.in_input_order(centres).copy()

    def predict(
        self,
        X: Any,
        *,
        group_by: Any = None,
        time: Any = None,
        date_order: str | None = None,
        on_invalid: str = "error",
    ) -> Ints:
        """Return the cluster of each new row, or -1. New rows never found or join up clusters.

        Parameters
        ----------
        X : array-like, table or dict
            The new rows, in the input's units. A table's columns are matched by name, and others are
            ignored. A dict, a pandas row or a flat list of the features is one row.
        group_by : str, list of str, array-like or table, optional
            The rows' keys, if the clustering had keys. The default is the columns of `X` that have
            the fitted names. A row with a new key is in no cluster.
        time : str or array-like, optional
            Likewise the rows' times.
        date_order : {"dmy", "mdy", "ymd"}, optional
            How to read a time such as 01/02/2024. The default is the order of the fit.
        on_invalid : {"error", "keep"}, default="error"
            Raise at a row with a missing or infinite value, or give it the label `INVALID`.

        Returns
        -------
        ndarray of shape (m,)
            The clusters, as `cardume predict` gives them.
        """
        source = self._source(X, group_by, time, date_order)
        return _columns(self._fitted, source, on_invalid)["cluster"]

    def probabilities(self, X: Any, *, group_by: Any = None) -> Floats:
        """Return the probability of each component of a mixture for each row.

        Parameters
        ----------
        X : array-like, table or dict
            The new rows, in the input's units. A table's columns are matched by name, and others are
            ignored. A dict, a pandas row or a flat list of the features is one row.
        group_by : str, list of str, array-like or table, optional
            The rows' keys, if the clustering had keys. The default is the columns of `X` that have
            the fitted names. A row with a new key is in no cluster.

        Returns
        -------
        ndarray of shape (m, k)
            The probabilities. With keys, they are those of the row's own group, or else NaN.
        """
        if self.method != "mixture":
            raise InputError(f"only a mixture has probabilities, and this is a {self.method} model")
        source = self._source(X, group_by, None, None)
        return _columns(with_probabilities(self._fitted), source, "error")["probabilities"]

    def drift(
        self,
        X: Any,
        *,
        group_by: Any = None,
        time: Any = None,
        date_order: str | None = None,
        on_invalid: str = "error",
    ) -> DriftResult:
        """Label new rows, and measure how far they have moved from the training rows.

        The parameters are those of `predict`.

        Returns
        -------
        DriftResult
            The `labels`, the `misfit_share` and `moved_share`, and `clusters`, `summary` and `report`.

        Examples
        --------
        >>> from cardume import local
        >>> model = local.dbscan([0, 1, 2, 8, 9, 10], eps=1.5, min_points=2).model
        >>> drift = model.drift([0, 1, 2, 50])
        >>> drift.misfit_share, drift.clusters["share"].to_pylist()
        (0.25, [0.75, 0.0])
        """
        source = self._source(X, group_by, time, date_order)
        with predict(PredictRequest(self._fitted, source, ON_INVALID.check(on_invalid))) as result:
            parameters = {"scale": self._fitted.model.space.scale}
            about = describe_run(result, "predict", source.name, parameters, "threads")
        run = Run(result, source, about)
        drift = run.summary["drift"]
        return DriftResult(
            labels=run.columns["cluster"],
            misfit_share=drift["misfit_share"],
            training_misfit_share=drift["training_misfit_share"],
            moved_share=drift["moved_share"],
            _run=run,
        )

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Write the model in the format that `load`, the command and the Spark stages all read.

        Parameters
        ----------
        path : str or path
            A new folder, or a URI such as "s3://bucket/model".
        overwrite : bool, default=False
            Replace what Cardume wrote there before, once the new model is whole.
        """
        location = os.fspath(path)
        with Output(*locate(None, location), location, overwrite).locked() as output:
            self._fitted.save(ModelFolder(None, output.storage, output.draft, output.scratch))
            output.publish({"command": "save"})

    def _source(self, X: Any, group_by: Any, time: Any, date_order: str | None) -> ArraySource:
        fitted, is_named = self._fitted, self._is_named
        if is_named is None:  # the names x0, x1, ... count as such only in a table that has one
            unnamed = unnamed_features(fitted.model.dimensions, fitted.longitude_first)
            is_named = tuple(fitted.features) != unnamed or "x0" in getattr(
                as_table(X), "names", ["x0"]
            )
        return new_rows(fitted, is_named, X, group_by, time, date_order)


def _columns(fitted: FittedModel, source: ArraySource, on_invalid: str) -> dict[str, NDArray[Any]]:
    with predict(PredictRequest(fitted, source, ON_INVALID.check(on_invalid))) as result:
        return columns_of(result)


@suggests_keywords(as_keyword)
def load(path: Location) -> Model:
    """Read a model that the command, a Spark stage or `save` wrote. No JVM starts.

    Parameters
    ----------
    path : str or path
        The model's folder, or a result of the command that ran with `--save-model`. It may be a URI
        such as "s3://bucket/model".

    Returns
    -------
    Model
        The model, with `predict` and `drift` for new rows.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from cardume import local
    >>> with TemporaryDirectory() as folder:
    ...     local.kmeans([0, 1, 2, 8, 9], k=2).save(f"{folder}/model")
    ...     local.load(f"{folder}/model").predict([7]).tolist()
    [1]
    """
    return Model(FittedModel.load(ModelFolder(None, *locate(None, os.fspath(path)))))
