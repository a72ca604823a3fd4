"""The errors that Cardume raises on purpose."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from traceback import walk_tb
from typing import Any


class CardumeError(Exception):
    """A run failed, and the message names the cause. The command exits with status 1."""


class InputError(CardumeError, ValueError):
    """The options or the data are at fault. The command exits with status 2."""


class TooFewPoints(InputError):
    """The method cannot run with these settings on so few distinct points."""

    def __init__(self, message: str, points: int = 0) -> None:
        super().__init__(message)
        self.points = points


class ClusterError(CardumeError):
    """Spark or its machines are at fault, and not the input. The command exits with status 1."""


class SparkNeeded(CardumeError):
    """A run that began without Spark cannot go on. The command then starts Spark, and begins again."""


SHIP_IT = "install the driver's Cardume there, or ship it with scripts/pack and --archives"
_PYTHON_ERROR = re.compile(r"^[ \t]*(?:[\w.]+\.)?(\w*(?:Error|Exception)): (.+)$", re.MULTILINE)
_JAVA_CAUSE = re.compile(r"^(?:Caused by)?: (?:[\w.$]+\.)?(.+)$", re.MULTILINE)
_MORE_HEAP = "raise spark.executor.memory, or in local mode spark.driver.memory"
_MORE_FOR_PYTHON = (
    "raise spark.executor.memoryOverhead, and spark.executor.pyspark.memory if it is set, "
    "or divide the work into more partitions"
)
_JVM_ENDED = (
    "Spark's JVM has ended, most likely as its heap ran out of memory; raise spark.driver.memory"
)
# What Spark's errors say, and what that means. The first that matches counts.
_SYMPTOMS = {
    r"DirectByteBuffer\.<init>\(long, ?int\) not available": (
        "the Arrow in this Spark does not run on this Java; Spark 3.5 needs Java 17 or earlier"
    ),
    r"bigger than spark\.driver\.maxResultSize": (
        "the tasks' own reports are too large for the driver; raise spark.driver.maxResultSize"
    ),
    r"TaskResultLost": "the driver had no memory for a task's result; raise spark.driver.memory",
    r"java\.lang\.OutOfMemoryError|exit code 52|exited with code 52": (
        f"Spark's heap ran out of memory; {_MORE_HEAP}"
    ),
    r"(?m:^\s*[\w.]*(?<!OutOf)MemoryError\b)|std::bad_alloc|Cannot allocate memory": (
        f"a Python worker ran out of memory; {_MORE_FOR_PYTHON}"
    ),
    r"Python worker exited unexpectedly|OOMKilled|exceeding (physical )?memory limits": (
        f"a Python worker was killed, most likely for lack of memory; {_MORE_FOR_PYTHON}"
    ),
    r"because SparkContext was shut down": _JVM_ENDED,
}


def _worker_errors(error: BaseException) -> list[tuple[str, str]]:
    """Spark passes on a worker's exception only as the text of its traceback."""
    _, found, traceback = _text_of(error).partition("Traceback (most recent call last)")
    return _PYTHON_ERROR.findall(traceback.partition("\n\tat ")[0]) if found else []


def _text_of(error: BaseException) -> str:
    """An error of the JVM asks the JVM for its text, which fails once that has ended."""
    try:
        return str(error)
    except Exception:
        return _JVM_ENDED


def diagnose(error: BaseException) -> CardumeError | None:
    """Return the error if it is ours, or else one of ours that names its cause, if that is known."""
    if isinstance(error, CardumeError):
        return error
    for kind, message in reversed(_worker_errors(error)):
        if kind in ("InputError", "CardumeError"):
            return (InputError if kind == "InputError" else ClusterError)(message)
        if kind == "ModuleNotFoundError":  # Spark's own worker needs Arrow before we get to run
            return ClusterError(f"an executor lacks a dependency ({message}); {SHIP_IT}")
    text = _text_of(error)
    for symptom, cause in _SYMPTOMS.items():
        if re.search(symptom, text):
            return ClusterError(cause)
    return ClusterError(_JVM_ENDED) if text == _JVM_ENDED or _lost_the_jvm(error) else None


def _lost_the_jvm(error: BaseException | None) -> bool:
    """Return whether the error, or one that led to it, is a broken connection within Py4J."""
    while error is not None:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
        is_broken = isinstance(error, ConnectionError) or type(error).__name__ == "Py4JNetworkError"
        if is_broken and any(module.startswith("py4j") for module in modules):
            return True
        error = error.__context__
    return False


@contextmanager
def with_clear_errors() -> Iterator[None]:
    """Within the block, replace an error of Spark's with its diagnosis."""
    try:
        yield
    except CardumeError:
        raise
    except Exception as error:
        if ours := diagnose(error):
            raise ours from error
        raise


def is_indeterminate(error: BaseException) -> bool:
    """Return whether Spark gave up a job because a task that ran twice shuffled different bytes."""
    return "indeterminate" in str(error)


def root_cause(error: BaseException) -> str:
    """Return the line that matters in one of Spark's errors, which run to pages."""
    if raised := _worker_errors(error):
        return "{} on an executor: {}".format(*raised[-1])
    if causes := _JAVA_CAUSE.findall(str(error)):
        return causes[-1][:500]
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:500]


INPUT_CHANGED = (
    "lost rows were read again and came back different; the input must not change during a run: "
    "write it to a table first"
)


def confirm_count(what: str, sent: int, arrived: int) -> None:
    """Raise if a step has lost or repeated any of what it was given."""
    if sent != arrived:
        raise CardumeError(f"{arrived:,} of {sent:,} {what} arrived: {INPUT_CHANGED}")


def require_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a module that only an extra installs, or raise an error that names the extra."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {module}: install Cardume with its extra `{extra}`"
        ) from error
