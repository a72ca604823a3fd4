"""The summary of a stage's run: all that the command writes beside the rows."""

from os import PathLike
from typing import Any

import pyarrow as pa

from cardume.report.findings import Findings


class RunSummary(dict[str, Any]):
    """A dict with the keys of the command's `summary.json`, which also has its tables and its report.

    Those are made on first use, by Spark jobs over the same DataFrame.

    Examples
    --------
    >>> from cardume import DBSCAN
    >>> df = spark.createDataFrame([(x,) for x in [0, 1, 2, 8, 9, 50]], ["x"])
    >>> summary = DBSCAN(eps=1.5, minPoints=2, featuresCol="x").fit(df).summary
    >>> summary["noise"], summary.clusters["center_x"].to_pylist()
    (1, [1.0, 8.5])
    """

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings.summary)
        self._findings = findings

    @property
    def clusters(self) -> pa.Table:
        """The command's table of clusters, as an Arrow table at the driver."""
        return self._findings.clusters

    @property
    def changes(self) -> pa.Table | None:
        """What became of each cluster of either run, if `previous` was set."""
        return self._findings.changes

    def report(self, path: str | PathLike[str] | None = None) -> str:
        """Return the command's report, a page that needs no network.

        Parameters
        ----------
        path : str or path, optional
            A file on the driver to write it to. One that exists is replaced.

        Returns
        -------
        str
            The page's HTML.
        """
        return self._findings.report(path)
