"""Asks the executors whether Arrow lets them see what the driver sees."""

from pyarrow import fs as arrow_fs
from pyspark.sql import SparkSession

from cardume.engine.spark.dataset import parallelize
from cardume.engine.spark.session import is_local, task_slots


def executors_see(spark: SparkSession, system: arrow_fs.FileSystem, path: str) -> bool:
    """Return whether every task slot finds the file.

    A `file:` path on a cluster may be another folder on each machine, and an executor may lack the
    driver's credentials for an object store.
    """

    def finds(_slot: int) -> bool:
        try:
            return bool(system.get_file_info(path).type != arrow_fs.FileType.NotFound)
        except OSError:
            return False

    return is_local(spark) or all(parallelize(spark, [0] * task_slots(spark)).map(finds).collect())
