"""Runs commands under spark-submit, on a cluster whose tasks obey orders in a shared folder.

The arguments are the folders of the inputs, the results and the orders, and then the names of the runs.
In each of those, a task stalls until a speculative copy of it starts, and a worker is lost.
"""

import json
import logging
import os
import sys
import time
from pathlib import Path

import every_command
import psutil
from cardume.engine.spark import dataset, fetch
from pyspark import TaskContext
from pyspark.sql import SparkSession

INPUTS, RESULTS, ORDERS = map(Path, sys.argv[1:4])


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(condition())


def takes(order, as_name):
    """Of all tasks, only one takes an order."""
    try:
        (ORDERS / order).rename(ORDERS / as_name)
    except FileNotFoundError:
        return False
    return True


def obey_orders():
    context, host = TaskContext.get(), os.environ["SPARK_LOCAL_IP"]
    task = f"{context.stageId()}.{context.partitionId()}"
    (ORDERS / f"host {host}").touch()
    if context.attemptNumber():
        (ORDERS / f"copy {task}").write_text(host)
    elif context.partitionId() == 1 and takes("stall", f"stalled {task}"):
        copy = ORDERS / f"copy {task}"
        if wait_until(lambda: copy.exists() and copy.read_text() not in ("", host), 90):
            (ORDERS / f"overtaken {task}").touch()  # while this attempt is still alive
    elif takes("lose", f"lost {task}"):
        executor, worker = [each for each in psutil.Process().parents() if each.name() == "java"][
            :2
        ]
        assert "org.apache.spark.deploy.worker.Worker" in worker.cmdline()
        for process in (worker, executor):
            process.kill()
        os._exit(1)


def with_orders(as_task):
    def wrap(work):
        def obedient(batches):
            obey_orders()
            return work(batches)

        return as_task(obedient)

    return wrap


def before_jobs(orders):
    """Give each order, or call each function, before the job that has its number."""
    jobs = iter(range(10**6))

    def run(*arguments):
        if order := orders.get(next(jobs)):
            order() if callable(order) else (ORDERS / order).touch()
        return run_job(*arguments)

    fetch.run_job = run


def count(kind):
    return len(list(ORDERS.glob(f"{kind} *")))


def stall_a_writer(record):
    if getattr(record, "phase", None) == "write":
        (ORDERS / "stall").touch()
    return True


def wait_for_release():
    """Stay idle until dynamic allocation has taken back every executor, with all that it holds."""
    tracker = spark.sparkContext._jsc.sc().statusTracker()
    assert wait_until(lambda: len(tracker.getExecutorInfos()) == 1, 90)  # the driver is listed


spark = SparkSession.builder.config("spark.log.level", "OFF").getOrCreate()
disturbed, run_job = sys.argv[4:], fetch.run_job
every_command.divide_small_inputs()
dataset.as_task = with_orders(dataset.as_task)
logging.getLogger("cardume").addFilter(stall_a_writer)
for name in disturbed:
    before = {kind: count(kind) for kind in ("overtaken", "lost")}
    orders = {0: "stall", 2: "lose"}
    before_jobs(orders | ({7: wait_for_release} if name == "kmeans" else {}))
    every_command.run(name, INPUTS, RESULTS)
    for order in ("stall", "lose"):
        (ORDERS / order).unlink(missing_ok=True)
    print(
        "outcome",
        json.dumps({name: {kind: count(kind) - before[kind] for kind in before}}),
        flush=True,
    )
