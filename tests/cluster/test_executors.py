import ast
import shutil
import sys

import pyspark
import pytest
from every_command import arguments_of, assert_same
from servers import as_flags
from support import ROOT, free_port

SPARK_HOME = pyspark.__path__[0]
EVERY_COMMAND = """
import sys
from pathlib import Path
import every_command
from pyspark.sql import SparkSession

SparkSession.builder.config("spark.log.level", "OFF").getOrCreate()
every_command.divide_small_inputs()
for name in every_command.RUNS:
    every_command.run(name, *map(Path, sys.argv[1:]))
"""


def kernels_called_from_python():
    """Return the full names of the kernels that some plain function refers to."""
    functions = {
        (".".join(path.relative_to(ROOT / "lib").with_suffix("").parts), node.name): node
        for path in ROOT.glob("lib/cardume/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.FunctionDef)
    }
    marks = {key: set(map(ast.unparse, node.decorator_list)) for key, node in functions.items()}
    used = {
        (module if name.id.startswith("_") else None, name.id)
        for (module, own), node in functions.items()
        if not marks[module, own] & {"kernel", "lean_kernel", "helper", "inlined"}
        for name in ast.walk(node)
        if isinstance(name, ast.Name)
    }
    return {
        f"{module}.{name}"
        for (module, name), own in marks.items()
        if own & {"kernel", "lean_kernel"} and used & {(module, name), (None, name)}
    }


@pytest.mark.exhaustive
def test_the_archive_on_a_standalone_cluster_that_has_nothing_installed(
    processes, inputs, on_threads, tmp_path
):
    archive, bare = tmp_path / "cardume.tar.gz", tmp_path / "bare/bin/python"
    for command in (
        [ROOT / "scripts/pack", archive, "--extras", "geo"],
        ["-m", "venv", "--without-pip", tmp_path / "bare"],
    ):
        status, log = processes.run(sys.executable, *command)
        assert status == 0, log

    shutil.unpack_archive(archive, tmp_path / "driver")
    launcher = tmp_path / "driver/bin/python"
    empty_cache = {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    port, daemon = free_port(), f"{SPARK_HOME}/bin/spark-class"
    environment = {
        "SPARK_HOME": SPARK_HOME,
        "CARDUME_PYTHON": str(bare),
        "PYTHONPATH": "",
    } | empty_cache

    def serve(kind, own_port, *arguments):
        where = ["--host", "127.0.0.1", "--port", own_port, "--webui-port", free_port()]
        options = {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false", **environment}
        processes.serve(
            own_port, daemon, f"org.apache.spark.deploy.{kind}", *where, *arguments, env=options
        )

    serve("master.Master", port)
    for name in "ab":
        resources = ["--cores", 1, "--memory", "1g", "--work-dir", tmp_path / name]
        serve("worker.Worker", free_port(), *resources, f"spark://127.0.0.1:{port}")

    def submit(python, job, *options):
        settings = {
            "spark.executor.cores": 1, "spark.executor.memory": "1g", "spark.cores.max": 2,
            "spark.ui.enabled": "false", "spark.pyspark.python": python,
            "spark.pyspark.driver.python": launcher,
        }  # fmt: skip
        return processes.run(
            ROOT / "scripts/submit", ROOT / "conf/standalone.conf",
            "--master", f"spark://127.0.0.1:{port}", *as_flags(settings), *options, *job,
            env=environment | {"PYTHONPATH": str(ROOT / "tests")}, timeout=900,
        )  # fmt: skip

    status, log = submit(bare, [ROOT / "jobs/run.py", *arguments_of("dbscan", inputs, tmp_path)])
    (error,) = [line for line in log.splitlines() if line.startswith("cardume: error")]
    assert status == 1
    assert "executor" in error
    assert "scripts/pack" in error

    (tmp_path / "job.py").write_text(EVERY_COMMAND)
    job = [tmp_path / "job.py", inputs, tmp_path / "results"]
    status, log = submit("./cardume/bin/python", job, "--archives", f"{archive}#cardume")
    assert status == 0, log
    assert_same(tmp_path / "results", on_threads)
    assert [path.name for path in tmp_path.glob("kernels/*/*")] == [], "these were compiled"

    shipped = {
        path.name.rpartition("-")[0] for path in tmp_path.glob("driver/packages/cardume/_kernels/*")
    }
    assert kernels_called_from_python() - shipped == set()
