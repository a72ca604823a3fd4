"""Runs commands under spark-submit, and kills its own executors at chosen moments.

A moment is the middle of a shuffle, when one task has read its share and another has not, or the
pause before a fetch. The argument is a JSON file with a list of runs. Each has its `arguments`,
whether Spark keeps `checksums`, the `share` of moments to kill at, and a `seed` that picks them.
"""

import json
import os
import random
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
from cardume.cli import main
from cardume.engine.spark import dataset, fetch, limits
from every_command import divide_small_inputs
from pyspark import TaskContext
from pyspark.sql import SparkSession

CHECKSUMS = "spark.sql.shuffle.orderIndependentChecksum"
EXECUTORS = 2
DRIVER_JVM = psutil.Process().ppid()  # whose children the executors of a local cluster are


def executors():
    found = []
    for process in psutil.Process(DRIVER_JVM).children():
        try:
            found += [process] if "--executor-id" in process.cmdline() else []
        except psutil.Error:
            continue
    return found


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)


def dying_midway(read, tasks, notes):
    """The last task ends its own executor once, after another task has finished."""

    def sabotaged(batches):
        is_last = TaskContext.get().partitionId() == tasks - 1
        if is_last and not (notes / "killed").exists():
            (notes / "killed").touch()
            wait_until((notes / "read").exists, 5 if tasks > 1 else 0)
            time.sleep(0.5)
            (own,) = set(psutil.Process().parents()) & set(executors())
            own.kill()
            os._exit(1)
        yield from read(batches)
        (notes / "read").touch()

    return sabotaged


class Saboteur:
    def __init__(self, spark):
        self.status = spark.sparkContext._jsc.sc().statusTracker()
        self.before_each(fetch, "run_job")
        group_by_key = dataset.SparkShuffle.group_by_key
        dataset.SparkShuffle.group_by_key = lambda shuffle, tasks: self.shuffle(
            group_by_key(shuffle, tasks), tasks
        )
        for kind in (dataset.SparkDataset, dataset._DriverValues):
            kind.join = self.sabotaging(kind.join)

    def sabotaging(self, join):
        return lambda own, key_of, labels, tasks, *others: self.shuffle(
            join(own, key_of, labels, tasks, *others), tasks
        )

    def start(self, share, seed):
        self.share, self.random = share, random.Random(seed)
        self.fetches, self.shuffles = 0, []

    def before_each(self, module, name):
        run_job = getattr(module, name)

        def after_a_loss(*arguments):
            if self.random.random() < self.share:
                self.wait_for_executors()
                min(executors(), key=psutil.Process.create_time).kill()
                wait_until(lambda: self.registered() < EXECUTORS, 5)
                self.fetches += 1
            return run_job(*arguments)

        setattr(module, name, after_a_loss)

    def shuffle(self, delivered, tasks):
        if self.random.random() >= self.share:
            return delivered
        self.shuffles.append(notes := Path(tempfile.mkdtemp(dir=".")).resolve())
        return replace(delivered, read=dying_midway(delivered.read, tasks, notes))

    def registered(self):
        return len(self.status.getExecutorInfos()) - 1  # the driver is listed too

    def wait_for_executors(self):
        wait_until(lambda: self.registered() == len(executors()) == EXECUTORS, 120)


def kmeans_on_shuffled_rows(spark, source, output):
    from cardume import KMeans

    rows = spark.read.parquet(source).repartition(4, "id")
    model = KMeans(k=6, featuresCol=["x", "y"], predictionCol="cluster", partitions=16).fit(rows)
    model.transform(rows).write.parquet(f"{output}/rows")
    return 0


def dbscan_on_shuffled_rows(spark, source, output):
    from cardume import DBSCAN

    rows = spark.read.parquet(source).repartition(4, "id")
    stage = DBSCAN(eps=0.3, featuresCol=["x", "y"], predictionCol="cluster", partitions=16)
    stage.fitTransform(rows).write.parquet(f"{output}/rows")
    stage.unpersist()
    return 0


def run_all(runs):
    divide_small_inputs()
    limits._FETCH_BYTES = 400_000  # so that edges reach the driver in several fetches
    spark = SparkSession.builder.config("spark.log.level", "OFF").getOrCreate()
    saboteur = Saboteur(spark)
    stages = {work.__name__: work for work in (kmeans_on_shuffled_rows, dbscan_on_shuffled_rows)}
    for run in runs:
        for name in ("enabled", "enableFullRetryOnMismatch"):
            spark.conf.set(f"{CHECKSUMS}.{name}", run["checksums"])
        saboteur.wait_for_executors()
        saboteur.start(run["share"], run["seed"])
        command, *arguments = run["arguments"]
        status = stages[command](spark, *arguments) if command in stages else main(run["arguments"])
        shuffles = sum((notes / "killed").exists() for notes in saboteur.shuffles)
        outcome = {"status": status, "fetches": saboteur.fetches, "shuffles": shuffles}
        print("outcome", json.dumps(outcome), flush=True)


if __name__ == "__main__":
    run_all(json.loads(Path(sys.argv[1]).read_text()))
