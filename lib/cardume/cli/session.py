"""Says whether a command is meant for Spark, and finds the active session or starts a quiet one."""

import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from cardume.cli.arguments import Arguments
from cardume.cli.options import MASTER, TABLE, VERBOSE
from cardume.errors import CardumeError, InputError
from cardume.methods.registry import METHODS
from cardume.progress import log

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SPARK_VARIABLES = ("SPARK_HOME", "SPARK_CONF_DIR", "SPARK_REMOTE")
_MASTER_URL = re.compile(
    r"local(\[(\d+|\*)(, *\d+)?\])?$|local-cluster\[.+\]$|yarn$|(spark|k8s|mesos)://."
)


def is_spark_expected(arguments: Arguments) -> bool:
    """Return whether the options or the surroundings say that the command is to run on Spark."""
    is_configured = any(map(os.getenv, _SPARK_VARIABLES)) or _submitted()
    return bool(arguments[MASTER] or arguments[TABLE] or is_configured or _active_session())


def _active_session() -> "SparkSession | None":
    if "pyspark" not in sys.modules:
        return None
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


@contextmanager
def spark_session(arguments: Arguments) -> Iterator["SparkSession"]:
    """A session that was already there is left running, with its settings as they were."""
    _find_spark()
    active = _active_session()
    if arguments[MASTER] and (active or _submitted()):
        log.warning("--master is ignored: Spark is already running")
    if active:
        yield active
        return
    with ThreadPoolExecutor(1) as meanwhile:  # the methods load while the JVM starts
        meanwhile.submit(_import_method, arguments.command)
        spark = _start(arguments)
    try:
        yield spark
    finally:
        with suppress(Exception):  # a JVM that has died must not hide the run's own error
            spark.stop()


def _import_method(command: str) -> None:
    import_module("cardume.run.fit")
    if method := METHODS.get(command):
        import_module(".fit", type(method).__module__.rpartition(".")[0])


def _submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _find_spark() -> None:
    """Under plain `python`, prefer the site's Spark: PySpark must match the JVM's version."""
    if "pyspark" in sys.modules or _submitted():
        return
    if "SPARK_HOME" not in os.environ and find_spec("pyspark"):
        return
    import findspark

    executors_python = os.getenv("PYSPARK_PYTHON")
    try:
        findspark.init()
    except Exception as error:
        raise CardumeError(
            "this run needs Spark, and there is none: install Cardume with its extra `spark`, "
            f"or set SPARK_HOME ({error})"
        ) from error
    if not executors_python:  # findspark names this interpreter, which other machines do not have
        os.environ.pop("PYSPARK_PYTHON", None)
    # A Spark that pip installed has its Python only in this archive.
    sys.path.append(os.path.join(findspark.find(), "python", "lib", "pyspark.zip"))


def _start(arguments: Arguments) -> "SparkSession":
    from pyspark.sql import SparkSession

    master = None if _submitted() else arguments[MASTER]
    if not arguments[VERBOSE]:
        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            logging.getLogger(name).disabled = True
    if master and master.startswith("sc://"):
        return SparkSession.builder.remote(master).getOrCreate()
    if not master and "SPARK_REMOTE" in os.environ:
        return SparkSession.builder.getOrCreate()
    if not find_spec("py4j"):
        raise InputError(
            "this PySpark is only a client: give --master sc://HOST, or set SPARK_REMOTE"
        )
    return _start_with_jvm(arguments, master)


def _start_with_jvm(arguments: Arguments, master: str | None) -> "SparkSession":
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    if master and not _MASTER_URL.match(master):
        raise InputError(f"--master {master} is no master URL, such as local[2]")
    if not _submitted():
        _launch_jvm(master, arguments[VERBOSE])
    SparkContext._ensure_initialized()
    conf = SparkConf()  # with spark-defaults.conf and spark-submit's flags, which win over ours
    if master:
        conf.setMaster(master)
    defaults = {"spark.ui.showConsoleProgress": "false"}
    if not arguments[VERBOSE]:
        defaults["spark.log.level"] = "OFF"
    if conf.get("spark.master", "local").partition("[")[0] == "local":
        defaults |= {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    if arguments[TABLE] or arguments.input.startswith("table:"):
        defaults |= _lasting_catalog()
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    if conf.get("spark.app.name", "").endswith(("pyspark-shell", ".py")):
        conf.setAppName(f"cardume {arguments.command}")
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _lasting_catalog() -> dict[str, str]:
    """Spark's default catalog forgets its tables when the run ends. Use Hive's, as `spark-sql` does."""
    from pyspark import SparkContext

    jvm: Any = SparkContext._jvm
    with suppress(Exception):  # a Spark built without Hive
        jvm.java.lang.Class.forName("org.apache.spark.sql.hive.HiveExternalCatalog")
        return {"spark.sql.catalogImplementation": "hive"}
    return {}


def _launch_jvm(master: str | None, verbose: bool) -> None:
    """Start the JVM. It must know the master already, to ship PySpark to YARN's executors."""
    from pyspark import SparkConf, SparkContext

    from cardume.numeric.memory import total_bytes
    from cardume.numeric.parallel import cores

    java = (
        os.path.join(os.environ["JAVA_HOME"], "bin", "java") if os.getenv("JAVA_HOME") else "java"
    )
    if not shutil.which(java):
        raise CardumeError(f"Spark needs Java 17 or later, and there is no {java}")
    # In local mode this heap is the executors' too, and Spark's 1 GB does not grow with the cores.
    heap = max(1024, min(total_bytes() // 4 >> 20, 1024 + 512 * cores()))
    os.environ.setdefault("SPARK_DRIVER_MEMORY", f"{heap}m")
    with tempfile.TemporaryFile() as chatter:
        try:
            with nullcontext() if verbose else _standard_error_to(chatter.fileno()):
                SparkContext._ensure_initialized(
                    conf=SparkConf().setMaster(master) if master else None
                )
        except Exception as error:
            chatter.seek(0)
            said = chatter.read(2000).decode(errors="replace")
            raise CardumeError(f"Spark did not start: {said or error}") from error


@contextmanager
def _standard_error_to(descriptor: int) -> Iterator[None]:
    """The JVM keeps the standard error that it is born with."""
    sys.stderr.flush()
    original = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
