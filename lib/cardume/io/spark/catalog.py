"""Saves the labelled rows as a catalog table, for `--table`.

The rows are first saved as a *draft*, a table with another name, so an existing table survives a
failed run. While the two are swapped, the old one is `NAME__cardume_previous`.
"""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import DataFrame, SparkSession

from cardume.data.labelled_rows import LabelledRows
from cardume.engine.spark.session import plan_of
from cardume.errors import InputError, confirm_count, root_cause
from cardume.io.spark.writer import to_frame

_NAME = re.compile(r"(\w+\.){0,2}\w+", re.ASCII)
_DRAFT = "__cardume_new_"
# At this age, the draft of a run with another OUTPUT is taken for a crashed run's.
_ABANDONED_SECONDS = 7 * 24 * 3600


class CatalogTable:
    """A catalog table that a run creates or replaces."""

    def __init__(self, spark: SparkSession, name: str, overwrite: bool, output: str) -> None:
        """Check the name. `output` is the URI of the run's result, whose lock guards the draft."""
        if not _NAME.fullmatch(name):
            raise InputError(
                f"--table {name!r} must be letters, digits and _, with dots between its parts"
            )
        self._spark = spark
        self.name = name
        self._overwrite = overwrite
        self._namespace, _, self._base = name.rpartition(".")
        self._previous = f"{name}__cardume_previous"
        self._owner = hashlib.sha256(output.encode()).hexdigest()[:8]
        self._draft = f"{name}{_DRAFT}{self._owner}_{int(time.time())}"

    def check(self, read: DataFrame | None) -> str | None:
        """Raise if the table must not be replaced, or return its folder if it exists.

        `read` is the run's input, if Spark reads it. Nothing is changed.
        """
        catalog = self._spark.catalog
        try:
            self._drafts()  # which fails if there is no such database
            name = self.name if catalog.tableExists(self.name) else self._previous
            if not catalog.tableExists(name):
                return None
            existing = catalog.getTable(name)
        except Exception as error:
            raise InputError(f"cannot write --table {self.name}: {root_cause(error)}") from error
        if existing.isTemporary or existing.tableType == "VIEW":
            raise InputError(f"--table {self.name} is a view; choose another name")
        if read is not None and _reads(
            read, ".".join([*(existing.namespace or ()), existing.name])
        ):
            raise InputError(f"--table {self.name} is read by this run; choose another name")
        self._require_overwrite(name)
        details = self._spark.sql(f"DESCRIBE TABLE EXTENDED {_quoted(name)}").collect()
        return next((row[1] for row in reversed(details) if row[0] == "Location"), None)

    def recover_from_crashes(self) -> None:
        """Drop the drafts of crashed runs, and end any swap that one left unfinished.

        Call this only while OUTPUT is locked, so that none of its drafts is in use.
        """
        for draft in self._drafts():
            owner, _, started = draft.rpartition(_DRAFT)[2].partition("_")
            if owner == self._owner or time.time() - int(started or 0) > _ABANDONED_SECONDS:
                self._drop(draft)
        self._recover()

    @contextmanager
    def replaced_by(self, rows: LabelledRows, count: int) -> Iterator[None]:
        """Save the `count` rows now, and put them in place if the block succeeds."""
        try:
            to_frame(rows).write.saveAsTable(_quoted(self._draft))
            confirm_count("rows", count, self._spark.table(_quoted(self._draft)).count())
            yield
            self._swap()
        finally:
            with suppress(Exception):  # the next run does the same
                self._drop(self._draft)

    def _swap(self) -> None:
        """Give the draft the table's name, or restore the old table if that fails."""
        try:
            if self._spark.catalog.tableExists(self.name):
                self._require_overwrite(self.name)  # another run may have made it meanwhile
                self._rename(self.name, self._previous)
            self._rename(self._draft, self.name)
        finally:
            with suppress(Exception):
                self._recover()

    def _require_overwrite(self, existing: str) -> None:
        if not self._overwrite:
            raise InputError(f"--table {existing} exists; give --overwrite to replace it")

    def _drafts(self) -> list[str]:
        """Return the names of this table's drafts, from any run."""
        within = f" IN {_quoted(self._namespace)}" if self._namespace else ""
        rows = self._spark.sql(f"SHOW TABLES{within} LIKE '{self._base}{_DRAFT}*'").collect()
        return [self.name.removesuffix(self._base) + row.tableName for row in rows]

    def _recover(self) -> None:
        """End a swap: restore the old table if the new one is not in place, and else drop it."""
        exists = self._spark.catalog.tableExists
        if exists(self._previous) and not exists(self.name):
            self._rename(self._previous, self.name)
        self._drop(self._previous)

    def _rename(self, old: str, new: str) -> None:
        within_catalog = ".".join(new.split(".")[-2:])
        self._spark.sql(f"ALTER TABLE {_quoted(old)} RENAME TO {_quoted(within_catalog)}").collect()

    def _drop(self, name: str) -> None:
        self._spark.sql(f"DROP TABLE IF EXISTS {_quoted(name)}").collect()


def _quoted(name: str) -> str:
    return ".".join(f"`{part}`" for part in name.split("."))


def _reads(frame: DataFrame, table: str) -> bool:
    """Return whether the frame reads the table. Its plan also names the tables behind views."""
    plan = plan_of(frame).replace("`", "")
    return re.search(rf"(?<!\w){re.escape(table)}(?!\w)", plan, re.IGNORECASE) is not None
