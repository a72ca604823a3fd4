"""The entry point. Nothing heavy is imported until the arguments have been checked."""

import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from cardume.cli.arguments import Arguments, log_format_in, parse
from cardume.cli.bars import progress_bars
from cardume.cli.commands import all_commands
from cardume.cli.console import console, report_failure
from cardume.cli.options import LOG_FORMAT, VERBOSE
from cardume.cli.session import is_spark_expected, spark_session
from cardume.cli.signals import cancellable, stoppable
from cardume.errors import InputError, SparkNeeded
from cardume.options.shared import SCRATCH
from cardume.progress import Timer, log
from cardume.spelling import as_flag, spelled_with

_OBJECTS_PER_COLLECTION = 200_000


@spelled_with(as_flag)
def main(argv: Sequence[str] | None = None, *, on_spark: bool = False) -> int:
    """Run one command. Return 0 when done, 2 for bad arguments or input, 1 for anything else.

    With `on_spark`, it runs on Spark even where it could do without.
    """
    timer = Timer()
    words = [str(word) for word in (sys.argv[1:] if argv is None else argv)]
    try:
        arguments = parse(words)
    except SystemExit as done:  # --help and --version
        return int(done.code or 0)
    except InputError as error:
        with console(log_format_in(words)):
            return report_failure(error, verbose=False)

    with console(arguments[LOG_FORMAT]):
        try:
            with stoppable():
                print(_run(arguments, timer, on_spark or is_spark_expected(arguments)))
        except (Exception, KeyboardInterrupt) as error:
            return report_failure(error, arguments[VERBOSE])
    return 0


def program(argv: Sequence[str] | None = None, *, on_spark: bool = False) -> None:
    """Run `main` as a process of its own. Raise `SystemExit` if it fails, and only then.

    Some platforms ignore what an entry point returns, and take any `SystemExit` for a failure.
    """
    gc.set_threshold(_OBJECTS_PER_COLLECTION)  # imports make many objects, and next to no garbage
    try:
        if status := main(argv, on_spark=on_spark):
            sys.exit(status)
    finally:
        gc.freeze()  # or Python would walk them all again before it exits


def _run(arguments: Arguments, timer: Timer, on_spark: bool) -> str:
    """Run the command on threads if that will do, or else on Spark. Return its standard output."""
    module = f"cardume.cli.{all_commands()[arguments.command].module}"
    if not arguments.input:  # there is nothing for Spark to do
        return import_module(module).run(None, arguments, timer)
    if not on_spark:
        try:
            with progress_bars(arguments, None):
                return import_module(module).run(None, arguments, timer)
        except SparkNeeded as reason:  # which is known before any row is read
            log.info("starting Spark: %s", reason)
    with spark_session(arguments) as spark, cancellable(spark), progress_bars(arguments, spark):
        from cardume.io.spark.scratch import caching_in

        with caching_in(spark, arguments[SCRATCH]):
            return import_module(module).run(spark, arguments, timer)
