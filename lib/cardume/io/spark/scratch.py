"""Opens the folder of `--scratch`."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from cardume.engine.spark.scratch import Scratch, current_scratch
from cardume.errors import InputError
from cardume.io.storage.locations import locate_with_arrow
from cardume.spelling import spell


@contextmanager
def caching_in(spark: SparkSession, location: str | None) -> Iterator[None]:
    """Within the block, keep what would be cached in this folder. None stands for Spark's cache."""
    scratch = None
    if location:
        located = locate_with_arrow(spark, location)
        if located is None:
            raise InputError(
                f"Arrow cannot reach {spell('scratch', location)}; give a mounted folder as file:/…, "
                "or an object store whose credentials are in the environment"
            )
        storage, path = located
        scratch = Scratch(storage.system, storage.root + path)
        scratch.sweep()
    token = current_scratch.set(scratch)
    try:
        yield
    finally:
        current_scratch.reset(token)
