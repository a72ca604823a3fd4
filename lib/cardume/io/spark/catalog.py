"""Saves the labelled rows as a catalog table, for `--table`.

The rows are first saved as a *draft*, a table with another name, so an existing table survives a
failed run. A managed, unpartitioned table of files is then swapped for the draft by renaming, and
meanwhile is `NAME__cardume_previous`. Any other table, and any in a catalog that cannot rename, is
filled from the draft where it is. If that is no transaction, its rows are meanwhile in
`NAME__cardume_backup`.
"""

import hashlib
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from cardume.data.labelled_rows import LabelledRows
from cardume.engine.spark.overrides import CHUNK_BATCHES, overridden
from cardume.engine.spark.session import plan_of
from cardume.errors import InputError, confirm_count, root_cause
from cardume.io.spark.table_definition import Definition, drop, has_columns_of, quoted
from cardume.io.spark.writer import to_frame

_NAME = re.compile(r"(\w+\.){0,2}\w+", re.ASCII)
_DRAFT = "__cardume_new_"
_DEFINITION = "cardume.definition"  # a property of the backup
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
        self._backup = f"{name}__cardume_backup"
        self._definition: Definition | None = None  # of the existing table
        self._owner = hashlib.sha256(output.encode()).hexdigest()[:8]
        self._draft = f"{name}{_DRAFT}{self._owner}_{int(time.time())}"

    def check(self, read: DataFrame | None) -> str | None:
        """Raise if the table must not be replaced, or return its folder if it exists.

        `read` is the run's input, if Spark reads it. Nothing is changed.
        """
        catalog = self._spark.catalog
        try:
            self._drafts()  # which fails if there is no such database
            name = next(
                filter(catalog.tableExists, (self.name, self._previous, self._backup)), None
            )
            if name is None:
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
        return self._describe(name).location

    def prepare(self, schema: StructType) -> None:
        """Clear up after crashed runs, and raise if an existing table cannot take these columns.

        Call this only while OUTPUT is locked, so that none of its drafts is in use.
        """
        for draft in self._drafts():
            owner, _, started = draft.rpartition(_DRAFT)[2].partition("_")
            if owner == self._owner or time.time() - int(started or 0) > _ABANDONED_SECONDS:
                drop(self._spark, draft)
        self._recover()
        self._restore()
        if not self._spark.catalog.tableExists(self.name):
            return
        self._definition = definition = self._describe(self.name)
        no_rows = self._spark.createDataFrame([], schema)
        if has_columns_of(self.name, no_rows) and definition.provider != "hive":
            return
        try:
            if not (definition.is_plain_files or definition.is_transactional):
                raise ValueError(
                    f"a table that is {definition.clauses.splitlines()[0]} cannot change them"
                )
            self._write_draft(no_rows)
        except Exception as error:
            raise InputError(
                f"--table {self.name} cannot keep its format and partitions with the result's columns; "
                f"drop it, or choose another name: {root_cause(error)}"
            ) from error
        finally:
            drop(self._spark, self._draft)

    @contextmanager
    def replaced_by(self, rows: LabelledRows, count: int) -> Iterator[None]:
        """Save the `count` rows now, and put them in place if the block succeeds."""
        try:
            with overridden(self._spark, CHUNK_BATCHES):
                self._write_draft(to_frame(rows))
            confirm_count("rows", count, self._count(self._draft))
            yield
            if not self._swap():
                self._fill(count)
        finally:
            with suppress(Exception):  # the next run does the same
                drop(self._spark, self._draft)

    def _describe(self, name: str) -> Definition:
        try:
            return Definition.of(self._spark, name)
        except Exception as error:
            raise InputError(
                f"cannot read how --table {self.name} is defined: {root_cause(error)}"
            ) from error

    def _write_draft(self, rows: DataFrame) -> None:
        if self._definition and self._definition.is_plain_files:
            self._definition.elsewhere().create(self._draft, rows)
        else:
            rows.write.saveAsTable(quoted(self._draft))

    def _swap(self) -> bool:
        """Give the draft the table's name if that loses nothing, and return whether it has."""
        exists = self._spark.catalog.tableExists(self.name)
        if exists:
            self._require_overwrite(self.name)  # another run may have made it meanwhile
        if self._definition and not self._definition.can_be_renamed:
            return False
        try:
            self._rename(*((self.name, self._previous) if exists else (self._draft, self.name)))
        except Exception as error:
            if re.search(r"not supported|unsupported|does not support", str(error), re.IGNORECASE):
                return False
            raise
        try:
            if exists:
                self._rename(self._draft, self.name)
        finally:
            with suppress(Exception):
                self._recover()
        return True

    def _fill(self, count: int) -> None:
        """Copy the draft into the table. If that fails, the table gets its earlier rows back."""
        spark = self._spark
        if not spark.catalog.tableExists(self.name):
            spark.table(quoted(self._draft)).write.saveAsTable(quoted(self.name))
            return
        definition = self._definition or self._describe(self.name)
        if not definition.is_transactional:
            self._back_up(definition)
        try:
            definition.replace(self.name, spark, self._draft)
            confirm_count("rows", count, self._count(self.name))
        except BaseException:
            with suppress(Exception):  # the next run does the same
                self._restore()
            raise
        drop(spark, self._backup)

    def _back_up(self, definition: Definition) -> None:
        """Copy the table. A crash may leave none, so the copy also holds its definition, in hex."""
        properties = f"TBLPROPERTIES ('{_DEFINITION}' = '{json.dumps(definition).encode().hex()}')"
        create = f"CREATE TABLE {quoted(self._backup)} USING parquet {properties}"
        self._spark.sql(f"{create} AS SELECT * FROM {quoted(self.name)}").collect()

    def _restore(self) -> None:
        """If a table has been filled only in part, give it back the rows of its backup."""
        if self._spark.catalog.tableExists(self._backup):
            query = f"SHOW TBLPROPERTIES {quoted(self._backup)} ('{_DEFINITION}')"
            stored = self._spark.sql(query).collect()[0]["value"]
            Definition(*json.loads(bytes.fromhex(stored))).replace(
                self.name, self._spark, self._backup
            )
            drop(self._spark, self._backup)

    def _count(self, name: str) -> int:
        return self._spark.table(quoted(name)).count()

    def _require_overwrite(self, existing: str) -> None:
        if not self._overwrite:
            raise InputError(f"--table {existing} exists; give --overwrite to replace it")

    def _drafts(self) -> list[str]:
        """Return the names of this table's drafts, from any run."""
        within = f" IN {quoted(self._namespace)}" if self._namespace else ""
        rows = self._spark.sql(f"SHOW TABLES{within} LIKE '{self._base}{_DRAFT}*'").collect()
        return [self.name.removesuffix(self._base) + row.tableName for row in rows]

    def _recover(self) -> None:
        """End a swap: restore the old table if the new one is not in place, and else drop it."""
        exists = self._spark.catalog.tableExists
        if exists(self._previous) and not exists(self.name):
            self._rename(self._previous, self.name)
        drop(self._spark, self._previous)

    def _rename(self, old: str, new: str) -> None:
        within_catalog = ".".join(new.split(".")[-2:])
        self._spark.sql(f"ALTER TABLE {quoted(old)} RENAME TO {quoted(within_catalog)}").collect()


def _reads(frame: DataFrame, table: str) -> bool:
    """Return whether the frame reads the table. Its plan also names the tables behind views."""
    plan = plan_of(frame).replace("`", "")
    return re.search(rf"(?<!\w){re.escape(table)}(?!\w)", plan, re.IGNORECASE) is not None
