"""What a catalog table is besides its rows: its format, its partitions, its place and its properties."""

import re
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from cardume.engine.spark.overrides import overridden
from cardume.io.spark.table import quoted as quoted_column

_FILE_FORMATS = ("parquet", "orc", "json", "csv", "avro")
_TRANSACTIONAL_FORMATS = ("delta", "iceberg")
_LOCATION = re.compile(r"^LOCATION '.*'$", re.MULTILINE)
_PROPERTIES = re.compile(r"^TBLPROPERTIES \(.*", re.MULTILINE | re.DOTALL)
_REPLACING = {
    "spark.sql.sources.partitionOverwriteMode": "static",
    "spark.sql.legacy.allowNonEmptyLocationInCTAS": "true",
}


class Definition(NamedTuple):
    """A table's definition without its columns."""

    provider: str  # the format, as the catalog names it
    clauses: str  # of its CREATE TABLE statement, from USING on
    location: str | None
    is_external: bool

    @classmethod
    def of(cls, spark: SparkSession, name: str) -> "Definition":
        """Ask the catalog. Spark states a Hive table's clauses as those of a table of its own."""
        rows = spark.sql(f"DESCRIBE TABLE EXTENDED {quoted(name)}").collect()
        details = {row[0]: row[1] for row in rows}  # which come after any column of the same name
        statement = spark.sql(f"SHOW CREATE TABLE {quoted(name)}").collect()[0][0]
        clauses = "USING " + statement.partition("\nUSING ")[2]
        provider = details.get("Provider", "").lower()
        return cls(provider, clauses, details.get("Location"), details.get("Type") == "EXTERNAL")

    @property
    def is_plain_files(self) -> bool:
        """Return whether the table is a folder of files, which has no transactions."""
        return self.clauses.split()[1].lower() in _FILE_FORMATS

    @property
    def is_transactional(self) -> bool:
        """Return whether its rows and columns can be replaced in one step."""
        return self.provider in _TRANSACTIONAL_FORMATS

    @property
    def can_be_renamed(self) -> bool:
        """Return whether its files follow its name. Some catalogs leave partitions behind."""
        return (
            self.is_plain_files and not self.is_external and "\nPARTITIONED BY" not in self.clauses
        )

    def elsewhere(self) -> "Definition":
        """Return the definition of a like table, in a place that the catalog chooses."""
        return self._replace(clauses=_LOCATION.sub("", self.clauses), is_external=False)

    def create(self, name: str, rows: DataFrame) -> None:
        """Make a table that holds these rows, and none that were in its folder before."""
        spark = rows.sparkSession
        # Columns come from a query, as vectors have no name in SQL. Its text is a format string.
        clauses = self.clauses.replace("{", "{{").replace("}", "}}")
        statement = f"CREATE TABLE {quoted(name)} {clauses} AS SELECT * FROM {{rows}}"
        with overridden(spark, _REPLACING):
            spark.sql(statement, rows=rows.where("true")).collect()

    def replace(self, name: str, spark: SparkSession, source: str) -> None:
        """Put the rows of the table `source` into this table, where it is."""
        rows = spark.table(quoted(source))
        exists = spark.catalog.tableExists(name)
        # Hive's tables keep the partitions that get no rows, whatever the settings.
        if exists and self.provider != "hive" and has_columns_of(name, rows):
            overwrite(name, rows)
        elif self.is_transactional:
            clauses = _PROPERTIES.sub("", self.clauses)  # some of which are the catalog's to set
            query = f"SELECT * FROM {quoted(source)}"
            spark.sql(f"CREATE OR REPLACE TABLE {quoted(name)} {clauses} AS {query}").collect()
        else:
            drop(spark, name)
            self.create(name, rows)


def has_columns_of(name: str, rows: DataFrame) -> bool:
    """Return whether the table has the same columns as the rows, in any order."""
    return sorted(rows.sparkSession.table(quoted(name)).dtypes) == sorted(rows.dtypes)


def overwrite(name: str, rows: DataFrame) -> None:
    """Replace all rows of a table that has the same columns."""
    spark = rows.sparkSession
    in_order = rows.select([quoted_column(column) for column in spark.table(quoted(name)).columns])
    with overridden(spark, _REPLACING):
        in_order.write.insertInto(quoted(name), overwrite=True)


def drop(spark: SparkSession, name: str) -> None:
    """Drop the table if it exists."""
    spark.sql(f"DROP TABLE IF EXISTS {quoted(name)}").collect()


def quoted(name: str) -> str:
    """Return a table's name with each of its parts in backticks."""
    return ".".join(f"`{part}`" for part in name.split("."))
