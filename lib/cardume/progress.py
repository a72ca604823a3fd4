"""Phases of a run: announced on the `cardume` logger, and timed for the summary."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

log = logging.getLogger("cardume")


@dataclass
class TaskCount:
    """How many tasks the engine on threads has been given, and how many it has finished."""

    started: int = 0
    done: int = 0


# It is set only if a bar shows it.
task_count: ContextVar[TaskCount | None] = ContextVar("task_count", default=None)


class Timer:
    """Collects the seconds that each phase took."""

    def __init__(self, quiet: bool = False) -> None:
        self._started = time.perf_counter()
        self._level = logging.DEBUG if quiet else logging.INFO
        self.phases: dict[str, float] = {}

    @property
    def seconds(self) -> float:
        """Return the time since the run began."""
        return round(time.perf_counter() - self._started, 3)

    @contextmanager
    def phase(self, name: str, doing: str) -> Iterator[None]:
        """Log that the phase starts and what it is `doing`, and add up its time."""
        log.log(self._level, "%s: %s", name, doing, extra={"phase": name})
        started = time.perf_counter()
        yield
        self.phases[name] = round(self.phases.get(name, 0) + time.perf_counter() - started, 3)
