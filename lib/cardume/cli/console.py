"""Standard error: progress by phase, and one last line that names the cause of a failure."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from cardume.errors import InputError, diagnose, root_cause
from cardume.progress import log


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if record.levelno < logging.ERROR:
            return f"{self.formatTime(record, '%H:%M:%S')} {record.getMessage()}"
        trace = self.formatException(record.exc_info) + "\n" if record.exc_info else ""
        return f"{trace}cardume: error: {record.getMessage()}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{key: getattr(record, key) for key in ("phase", "status") if hasattr(record, key)},
        }
        if record.exc_info:
            entry["trace"] = self.formatException(record.exc_info)
        return json.dumps(entry)


@contextmanager
def console(log_format: str) -> Iterator[None]:
    """Send the log to standard error within the block, as text or as JSON lines."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings():  # the command's rows never pass through pandas
            warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


def report_failure(error: BaseException, verbose: bool) -> int:
    """Log the cause in one line, and return the exit status."""
    ours = diagnose(error)
    status = 2 if isinstance(ours, InputError) else 1
    if ours or isinstance(error, KeyboardInterrupt):
        cause = str(ours or error) or "interrupted"
    else:
        cause = root_cause(error) + ("" if verbose else " (--verbose shows more)")
    log.error(
        "%s", " ".join(cause.split()), exc_info=error if verbose else None, extra={"status": status}
    )
    return status
