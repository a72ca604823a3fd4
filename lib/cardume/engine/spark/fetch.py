"""Brings records to the driver, in jobs that each stay within `spark.driver.maxResultSize`.

The first job takes an equal share of the limit from every task, and learns how much each has left.
That is nearly always nothing. Otherwise further jobs take the rest, a range of tasks at a time.
"""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from cardume.engine.dataset import DRIVER
from cardume.engine.spark import chunks
from cardume.engine.spark.limits import limits_of
from cardume.engine.spark.overrides import CHUNK_BATCHES, for_shuffles, overridden
from cardume.errors import with_clear_errors


class Fetch(NamedTuple):
    """What the first job has brought."""

    chunk_rows: DataFrame  # all that are for the driver
    share: int  # the most bytes that it took from a task
    batches: list[pa.RecordBatch]
    totals: dict[int, int]  # by task, the bytes that it has for the driver

    @classmethod
    def start(
        cls, chunk_rows: DataFrame, tasks: int, batching: Mapping[str, str] = CHUNK_BATCHES
    ) -> "Fetch":
        """Run the first job, with the session's settings in `batching`."""
        share = limits_of(chunk_rows.sparkSession).fetch // tasks
        for_driver = chunk_rows.where(f"key = {DRIVER}")
        batches = run_job(for_driver.where(f"size = 0 OR total <= {share}"), batching)
        totals: dict[int, int] = {}
        for batch in batches:
            for sender, total in zip(
                batch["sender"].to_pylist(), batch["total"].to_pylist(), strict=True
            ):
                totals[sender] = max(total, totals.get(sender, 0))
        return cls(for_driver, share, batches, totals)

    @property
    def largest(self) -> int:
        """Return the most bytes that one task has."""
        return max(self.totals.values(), default=0)

    @property
    def is_complete(self) -> bool:
        """Return whether the first job has brought everything."""
        return self.largest <= self.share

    def finish(self) -> list[Any]:
        """Fetch what is left, and return all the values. Each job reads the DataFrame again."""
        rest = (run_job(self.chunk_rows.where(piece), CHUNK_BATCHES) for piece in self._pieces())
        batches = chain(self.batches, chain.from_iterable(rest))
        return [value for _, value in chunks.decode_in_order(batches)]

    def _pieces(self) -> Iterator[str]:
        """Yield an SQL condition for each job. The tasks' remaining bytes count as one long row."""
        senders = sorted(sender for sender, total in self.totals.items() if total > self.share)
        left = [self.totals[sender] - self.share for sender in senders]
        starts = np.cumsum([0, *left])
        limit = limits_of(self.chunk_rows.sparkSession).fetch

        def place(position: int) -> tuple[int, int]:
            at = max(0, int(np.searchsorted(starts, position)) - 1)
            return senders[at], self.share + position - int(starts[at])

        for position in range(0, starts[-1], limit):
            first, after = place(position)
            last, until = place(min(position + limit, int(starts[-1])))
            yield (
                f"size > 0 AND total > {self.share} AND sender BETWEEN {first} AND {last} "
                f"AND (sender > {first} OR total > {after}) AND (sender < {last} OR total <= {until})"
            )


def run_job(frame: DataFrame, batching: Mapping[str, str]) -> list[pa.RecordBatch]:
    """Run one Spark job, and return its rows at the driver."""
    spark = frame.sparkSession
    with with_clear_errors(), overridden(spark, {**batching, **for_shuffles(spark)}):
        if hasattr(frame.__class__, "toArrow"):  # from Spark 4; three times as fast
            return frame.toArrow().to_batches()
        rows = frame.collect()
    columns = {name: [row[name] for row in rows] for name in frame.columns}
    return [pa.record_batch(columns)] if rows else []
