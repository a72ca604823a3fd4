"""On a terminal, a bar under the log shows how many of the running phase's tasks are done."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from cardume.cli.arguments import Arguments
from cardume.cli.options import LOG_FORMAT, VERBOSE
from cardume.progress import TaskCount, log, task_count

_REFRESH_SECONDS = 0.2
_FORMAT = "{desc} {bar} {n}/{total_fmt} tasks, {elapsed}"

Tasks = Callable[[], tuple[int, int]]  # those that are done, and all that have been started


@contextmanager
def progress_bars(arguments: Arguments, spark: Any) -> Iterator[None]:
    """Show the bar within the block, unless standard error is for a program or for Spark's log."""
    if arguments[LOG_FORMAT] == "json" or arguments[VERBOSE] or not sys.stderr.isatty():
        yield
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    with ExitStack() as cleanup:
        tasks = _of_threads(cleanup) if spark is None else _of_spark(spark, cleanup)
        bar = cleanup.enter_context(tqdm(bar_format=_FORMAT, total=1, leave=False, file=sys.stderr))
        cleanup.enter_context(logging_redirect_tqdm([log]))
        before = 0  # tasks of earlier phases

        def on_phase(record: logging.LogRecord) -> bool:
            nonlocal before
            if hasattr(record, "phase"):
                before = tasks()[0]
                bar.set_description_str(record.phase, refresh=False)
                bar.reset(total=1)
            return True

        def keep_drawing() -> None:
            while not finished.wait(_REFRESH_SECONDS):
                with suppress(Exception):  # the run reports a session that has died
                    done, started = tasks()
                    bar.n, bar.total = done - before, max(started - before, 1)
                    bar.refresh()

        finished = threading.Event()
        drawing = threading.Thread(target=keep_drawing, daemon=True)
        log.addFilter(on_phase)
        cleanup.callback(log.removeFilter, on_phase)
        drawing.start()
        cleanup.callback(drawing.join, 1)
        cleanup.callback(finished.set)
        yield


def _of_threads(cleanup: ExitStack) -> Tasks:
    count = TaskCount()
    cleanup.callback(task_count.reset, task_count.set(count))
    return lambda: (count.done, count.started)


def _of_spark(spark: Any, cleanup: ExitStack) -> Tasks:
    from cardume.engine.spark.session import is_connect

    stages: dict[int, tuple[int, int]] = {}  # by id, the tasks that are done and all of them
    is_client = is_connect(spark)
    if is_client and hasattr(spark, "registerProgressHandler"):  # from Spark 4

        def on_progress(**progress: Any) -> None:
            for stage in progress["stages"] or ():
                stages[stage.stage_id] = stage.num_completed_tasks, stage.num_tasks

        spark.registerProgressHandler(on_progress)
        cleanup.callback(spark.removeProgressHandler, on_progress)

    def tasks() -> tuple[int, int]:
        if not is_client:
            tracker = spark.sparkContext.statusTracker()
            unfinished = {number for number, (done, total) in stages.items() if done < total}
            for number in unfinished.union(tracker.getActiveStageIds()):
                if stage := tracker.getStageInfo(number):
                    stages[number] = stage.numCompletedTasks, stage.numTasks
        counts = list(stages.values())
        return sum(done for done, _ in counts), sum(total for _, total in counts)

    return tasks
