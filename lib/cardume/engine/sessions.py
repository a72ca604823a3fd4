"""Names the engine of a run in annotations, without importing Spark."""

from typing import TYPE_CHECKING, Optional, TypeAlias

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Session: TypeAlias = Optional["SparkSession"]  # None stands for the engine on threads
