"""What every result of `cardume.local` has."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import pyarrow as pa

from cardume.local.running import Run
from cardume.numeric.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """Labels, and all that the command writes beside them.

    The parts are made on first use, from the input, which must not have changed by then.
    """

    labels: Ints
    _run: Run = field(repr=False, compare=False)

    @property
    def clusters(self) -> pa.Table:
        """The command's table of clusters: their sizes, centres, extents, keys and aggregates."""
        return self._run.clusters

    @property
    def summary(self) -> dict[str, Any]:
        """The command's summary: the options, the counts of rows and clusters, and the statistics."""
        return self._run.summary

    @property
    def rank(self) -> Ints:
        """With `representatives`, each row's place among those of its cluster, from 1; or else 0."""
        return self._of_representatives()["rank"].clip(min=0)

    @property
    def distance(self) -> Floats:
        """With `representatives`, each row's distance to the first of its cluster; NaN for noise."""
        return self._of_representatives()["distance"]

    def _of_representatives(self) -> dict[str, Any]:
        if "rank" not in self._run.columns:
            raise AttributeError("the rows have no ranks; ask for them with representatives=N")
        return self._run.columns

    def report(self, path: str | PathLike[str] | None = None) -> str:
        """Return the command's report, a page that needs no network.

        Parameters
        ----------
        path : str or path, optional
            A file to write it to. One that exists is replaced.

        Returns
        -------
        str
            The page's HTML.
        """
        return self._run.report(path)


@dataclass(frozen=True, kw_only=True)
class DriftResult(RunResult):
    """New rows with a model's labels, and how far they have moved from its training rows.

    `clusters` has each cluster's `share` beside its `training_share`, and `report` draws them.

    Attributes
    ----------
    labels : ndarray of shape (m,)
        Each row's cluster.
    misfit_share : float
        The share of the rows that fit no cluster well: noise, or rows far from their centre.
    training_misfit_share : float
        The same in training.
    moved_share : float
        The share of the rows that would have to change cluster to restore the training's shares.

    See Also
    --------
    Model.drift : Returns this, and has an example.
    """

    misfit_share: float
    training_misfit_share: float
    moved_share: float
