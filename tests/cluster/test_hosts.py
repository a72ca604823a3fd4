"""A standalone master and three workers, which share no address, local disk or kernel cache."""

import json
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest
from every_command import RUNS, assert_same
from servers import as_flags
from support import ROOT, free_port

SPARK_HOME = pyspark.__path__[0]
HOSTS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
# Mounts the host's own disk, hides those of the others, and restarts the worker whenever it is lost.
HOST = """
disks=$1 own=$2 mounted=$3; shift 3
mount --bind "$disks/$own" "$mounted" && mount -t tmpfs none "$disks" || exit
while true; do "$@"; done
"""
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SETTINGS = {
    "spark.executor.cores": 1,
    "spark.executor.memory": "1g",
    "spark.driver.host": "127.0.0.1",
    "spark.pyspark.python": sys.executable,
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.timeout": "20s",
    "spark.dynamicAllocation.executorIdleTimeout": "20s",
    "spark.dynamicAllocation.cachedExecutorIdleTimeout": "20s",
    "spark.speculation": "true",
    "spark.speculation.quantile": 0.5,
    "spark.speculation.minTaskRuntime": "6s",
    "spark.speculation.efficiency.enabled": "false",
    "spark.task.maxFailures": 10,
    "spark.shuffle.io.maxRetries": 0,  # the rest only saves waiting
    "spark.locality.wait": "200ms",
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.ui.enabled": "false",
}


@pytest.fixture
def master(processes, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("a mount namespace needs root")
    port, daemon = free_port(), f"{SPARK_HOME}/bin/spark-class"
    environment = {
        "SPARK_HOME": SPARK_HOME,
        "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM,
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false -Dspark.deploy.maxExecutorRetries=-1",
    }
    where = ["--host", "127.0.0.1", "--port", port, "--webui-port", free_port()]
    processes.serve(port, daemon, "org.apache.spark.deploy.master.Master", *where, env=environment)

    disks, mounted = tmp_path / "disks", tmp_path / "local"
    mounted.mkdir()
    private = dict.fromkeys(("SPARK_LOCAL_DIRS", "NUMBA_CACHE_DIR", "TMPDIR"), str(mounted))
    for host in HOSTS:
        (disks / host).mkdir(parents=True)
        processes.start(
            *("unshare", "--mount", "sh", "-c", HOST, "host", disks, host, mounted),
            *(daemon, "org.apache.spark.deploy.worker.Worker", "--host", host, "--webui-port", 0),
            *("--cores", 1, "--memory", "1g", "--work-dir", mounted, f"spark://127.0.0.1:{port}"),
            env=environment | private | {"SPARK_LOCAL_IP": host},
            stdout=subprocess.DEVNULL,
        )
    return f"spark://127.0.0.1:{port}"


@pytest.mark.parametrize(
    "disturbed",
    [
        pytest.param(["dbscan", "kmeans"], id="some"),
        pytest.param(list(RUNS), id="all", marks=pytest.mark.exhaustive),
    ],
)
def test_commands_that_are_disturbed(processes, master, inputs, on_threads, tmp_path, disturbed):
    results, orders = tmp_path / "results", tmp_path / "orders"
    orders.mkdir()
    status, log = processes.run(
        *(ROOT / "scripts/submit", ROOT / "conf/standalone.conf", "--master", master),
        *as_flags(SETTINGS),
        *(Path(__file__).with_name("disturb_hosts.py"), inputs, results, orders, *disturbed),
        env={"PYTHONPATH": str(ROOT / "tests")},
        timeout=3000,
    )
    print(log)
    assert status == 0
    assert_same(results, on_threads, disturbed)

    outcomes = {}
    for line in log.splitlines():
        outcomes |= json.loads(line[8:]) if line.startswith("outcome ") else {}
    assert [name for name in disturbed if not all(outcomes[name].values())] == []
    assert sorted(path.name for path in orders.glob("host *")) == [f"host {host}" for host in HOSTS]
    assert all(any((tmp_path / "disks" / host).glob("cardume-*/cardume.*")) for host in HOSTS)
    assert list((tmp_path / "local").iterdir()) == []
