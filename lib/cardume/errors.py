"""The errors that Cardume raises on purpose."""

import re


class CardumeError(Exception):
    """A run failed, and the message names the cause. The command exits with status 1."""


class InputError(CardumeError, ValueError):
    """The options or the data are at fault. The command exits with status 2."""


class SparkNeeded(CardumeError):
    """A run that began without Spark cannot go on. The command then starts Spark, and begins again."""


SHIP_IT = "install the driver's Cardume there, or ship it with scripts/pack and --archives"
_PYTHON_ERROR = re.compile(r"^[ \t]*(?:[\w.]+\.)?(\w*(?:Error|Exception)): (.+)$", re.MULTILINE)
_JAVA_CAUSE = re.compile(r"^(?:Caused by)?: (?:[\w.$]+\.)?(.+)$", re.MULTILINE)


def _worker_errors(error: BaseException) -> list[tuple[str, str]]:
    """Spark passes on a worker's exception only as the text of its traceback."""
    _, found, traceback = str(error).partition("Traceback (most recent call last)")
    return _PYTHON_ERROR.findall(traceback.partition("\n\tat ")[0]) if found else []


def raised_by_worker(error: BaseException) -> CardumeError | None:
    """Return our own error, if that is what failed a task."""
    for kind, message in reversed(_worker_errors(error)):
        if kind in ("InputError", "CardumeError"):
            return (InputError if kind == "InputError" else CardumeError)(message)
        if kind == "ModuleNotFoundError":  # Spark's own worker needs Arrow before we get to run
            return CardumeError(f"an executor lacks a dependency ({message}); {SHIP_IT}")
    return None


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
