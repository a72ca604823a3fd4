import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

MOMENTS = 20
# Slows each change to the files, so that some of the kills land inside publishing, and on threads
# each step too.
SLOWED = """
import sys, time
from cardume.cli import main
from cardume.io.storage.local import LocalStorage
def slowed(change):
    return lambda *arguments: (print("changing", flush=True), time.sleep(0.2), change(*arguments))
from cardume.engine import threads
run = threads._as_tasks
threads._as_tasks = lambda work, elements: run(lambda each: (time.sleep(0.05), work(each))[1], elements)
LocalStorage.rename, LocalStorage.delete = slowed(LocalStorage.rename), slowed(LocalStorage.delete)
sys.exit(main(sys.argv[1:]))
"""


def wait_for(process, word):
    return any(word in line for line in iter(process.stdout.readline, ""))


@pytest.mark.parametrize("engine", ["threads", pytest.param("spark", marks=pytest.mark.exhaustive)])
def test_the_driver_is_killed_at_twenty_moments(processes, workload, tmp_path, engine):
    """Each run is also the rerun after the crash before it."""
    out, previous = tmp_path / "out", tmp_path / ".out.cardume/previous"
    assert processes.run("cardume", *workload.arguments("kmeans", out))[0] == 0
    moments = [
        (f"{phase}:", delay) for phase in ("read", "cluster", "write") for delay in (0, 0.3, 0.6)
    ]
    moments += [("read:", 2), ("read:", 4), ("plan:", 0), ("merge:", 0)]
    moments += [("publishing", 0.1 + 0.2 * step) for step in range(MOMENTS - len(moments))]
    seen = set()
    for word, delay in moments:
        process = processes.start(
            sys.executable, "-c", SLOWED, *workload.arguments("dbscan", out, engine)
        )
        for awaited in ("write:", "changing") if word == "publishing" else (word,):
            assert wait_for(process, awaited)
        time.sleep(delay)
        processes.kill(process)
        process.wait()
        seen.add((workload.method_of(out), workload.method_of(previous)))
    assert (None, None) not in seen
    assert ("kmeans", None) in seen
    assert any(state[0] is None for state in seen), "no kill landed inside the swap"
    assert any(state[0] == "dbscan" for state in seen)
    assert processes.run("cardume", *workload.arguments("dbscan", out))[0] == 0
    assert workload.method_of(out) == "dbscan"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("engine", ["threads", "spark"])
def test_a_signal_cancels_and_cleans_up(processes, workload, tmp_path, number, engine):
    arguments = workload.arguments("dbscan", tmp_path / "out", engine)
    process = processes.start(sys.executable, "-c", SLOWED, *arguments)
    assert wait_for(process, "cluster:")
    time.sleep(0.1)
    family = process.children(recursive=True)
    process.send_signal(number)
    log = process.communicate(timeout=60)[0]
    assert (process.returncode, log.splitlines()[-1]) == (
        1,
        f"cardume: error: stopped by {number.name}",
    )
    assert list(tmp_path.iterdir()) == []
    assert not psutil.wait_procs(family, timeout=30)[1]


@pytest.mark.parametrize(("file_format", "engine"), [("parquet", "spark"), ("csv", "threads")])
def test_a_full_disk(processes, workload, tmp_path, file_format, engine):
    (disk := tmp_path / "disk").mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]).returncode
    ):
        pytest.skip("mounting a small disk needs root")
    try:
        arguments = workload.arguments("dbscan", disk / "out", engine)
        assert processes.run("cardume", *arguments)[0] == 0
        status, log = processes.run("cardume", *arguments, "--format", file_format)
        assert status == 1
        assert "No space left on device" in log.splitlines()[-1]
        assert workload.method_of(disk / "out") == "dbscan"
        assert [path.name for path in disk.iterdir()] == ["out"]
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_heap_that_runs_out_is_named(processes, tmp_path):
    (tmp_path / "in.csv").write_text("x,note\n" + f"1,{'a' * 200_000_000}\n")
    options = ["--features", "x", "--eps", 1, "--master", "local[1]"]
    status, log = processes.run(
        "cardume", "dbscan", tmp_path / "in.csv", tmp_path / "out", *options,
        env={"SPARK_DRIVER_MEMORY": "480m"},
    )  # fmt: skip
    assert status == 1, log
    assert "out of memory" in log.splitlines()[-1]
    assert "spark.driver.memory" in log.splitlines()[-1]
