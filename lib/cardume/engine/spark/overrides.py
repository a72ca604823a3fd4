"""Changes a session's settings for the length of one job, and puts them back.

The settings belong to the session's user, who may run several fits on threads. Jobs that want the
same changes run together. A job that wants others waits for its turn, so each gets exactly what it
asked for, and no job takes another's change for the user's own value. A change
that the session refuses is left out, so no result may depend on one.
"""

import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from pyspark.sql import SparkSession

from cardume.engine.spark.session import is_local, setting

# Rows of chunks are large: a few to a batch keep the JVM's memory small and Python busy.
CHUNK_BATCHES = {"spark.sql.execution.arrow.maxRecordsPerBatch": "16"}
_NO_CHECKSUMS = {
    f"spark.sql.shuffle.orderIndependentChecksum.{name}": "false"
    for name in ("enabled", "enableFullRetryOnMismatch")
}


def for_shuffles(spark: SparkSession) -> Mapping[str, str]:
    """Return changes that turn off the shuffles' checksums in local mode, which loses no executor."""
    return _NO_CHECKSUMS if is_local(spark) else {}


class _Turns:
    """One for the process, because two `SparkSession` objects can stand for one session."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue = deque[object]()
        self._holders: set[int] = set()  # threads
        self._changes: Mapping[str, str] = {}
        self._restore = ExitStack()
        self._sessions: list[SparkSession] = []

    def join(self, spark: SparkSession, changes: Mapping[str, str]) -> None:
        ticket = object()

        def may_start() -> bool:
            return self._queue[0] is ticket and (not self._holders or self._changes == changes)

        with self._changed:
            self._queue.append(ticket)
            try:
                self._changed.wait_for(may_start)
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()
            self._holders.add(threading.get_ident())
            self._changes = changes
            if spark not in self._sessions:
                for key, value in changes.items():
                    before = setting(spark, key)
                    with suppress(Exception):  # as a managed platform does with most
                        spark.conf.set(key, value)
                        self._restore.callback(_put_back, spark, key, value, before)
                self._sessions.append(spark)

    def leave(self) -> None:
        with self._changed:
            self._holders.discard(threading.get_ident())
            self._changed.notify_all()
            if not self._holders:
                self._sessions.clear()
                self._restore.close()


def _put_back(spark: SparkSession, key: str, ours: str, before: str | None) -> None:
    if setting(spark, key) != ours:  # the user has changed it meanwhile
        return
    if before is None:
        spark.conf.unset(key)
    else:
        spark.conf.set(key, before)


_turns = _Turns()
_thread = threading.local()


@contextmanager
def overridden(spark: SparkSession, changes: Mapping[str, str]) -> Iterator[None]:
    """Run the block with these settings, on top of those of an enclosing block."""
    outer = getattr(_thread, "changes", None)
    _thread.changes = {**(outer or {}), **changes}
    try:
        _turns.leave()
        _turns.join(spark, _thread.changes)
        yield
    finally:
        _thread.changes = outer
        _turns.leave()
        if outer is not None:
            _turns.join(spark, outer)


def accepts(spark: SparkSession, changes: Mapping[str, str]) -> bool:
    """Return whether the session lets all of these settings be changed."""
    with overridden(spark, changes):
        return all(setting(spark, key) == value for key, value in changes.items())
