"""How every method grows with the rows, and what its first run costs."""

import os
import subprocess
import sys

from harness import ROOT, heading, row, times

# Each method on the array X, or on the edges E.
CALLS = {
    "dbscan": "local.dbscan(X, 2 / len(X) ** 0.5, 10)",
    "suggest-eps": "local.suggest_eps(X)",
    "kmeans": "local.kmeans(X, 20)",
    "kmedoids": "local.kmedoids(X, 20)",
    "mixture": "local.mixture(X, 20)",
    "divisive": "local.hierarchical(X, 20, linkage='divisive')",
    "ward, micro-clusters": "local.hierarchical(X, 20, micro_clusters=500)",
    "mst": "local.mst(X, 20)",
    "hdbscan": "local.hdbscan(X, 20)",
    "graph": "local.graph(X)",
    "evaluate": "local.evaluate(X, (X[:, 0] * 20).astype(int))",
    "spectral, edges": "local.spectral(edges=E, k=10)",
    "mst, edges": "local.mst(edges=E, cut_outliers=1)",
}
_ALONE = """
import sys, time
sys.path.insert(0, {folder!r})
from cardume import local
from datasets import filaments, planted
def megabytes(key):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if key in line) / 1000
for rows in {sizes}:
    X, E = (None, planted(rows // 10, rows, 10)) if "=E" in {call!r} else (filaments(rows, 2), None)
    open("/proc/self/clear_refs", "w").write("5")
    started = time.perf_counter()
    {call}
    print(time.perf_counter() - started, megabytes("VmHWM"))
"""


def _alone(call, sizes, **environment):
    """Seconds, and the process's peak megabytes, for each size in turn in a new process."""
    script = _ALONE.format(folder=str(ROOT / "scripts" / "bench"), call=call, sizes=sizes)
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | environment, text=True
    )
    return [[float(word) for word in line.split()] for line in printed.splitlines()]


# Small arrays reuse glibc's heap, and large ones get fresh pages, which on a virtual machine can
# cost more than the work. These settings make both reuse the heap.
_ONE_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "MALLOC_ARENA_MAX": "1"}


def growth(bench):
    heading(
        "From 1M to 10M rows of 2-D filaments, or planted edges",
        "method", "1M, s", "10M, s", "ratio", "on fresh pages", "1M, MB", "10M, MB", "ratio",
    )  # fmt: skip
    sizes = 1_000_000, 10_000_000
    for method, call in CALLS.items():
        fresh = [_alone(call, [100_000, rows])[1] for rows in sizes]
        small, large = (
            min(_alone(call, [rows] * (bench.repeats + 1), **_ONE_HEAP)[1:])[0] for rows in sizes
        )
        slower, larger = (times(b / a) for a, b in zip(*fresh, strict=True))
        row(
            method,
            small,
            large,
            times(large / small),
            slower,
            *(round(run[1]) for run in fresh),
            larger,
        )


def first_run(bench):
    heading("Before any work, in seconds", "what", "s")
    for name, words in {
        "`import cardume`": ["-c", "import cardume"],
        "`cardume --help`": ["-m", "cardume", "--help"],
    }.items():
        seconds, _ = bench.race(
            run=lambda words=words: subprocess.check_output([sys.executable, *words])
        )
        row(name, seconds["run"])
    calls = CALLS | {
        "spectral": "local.spectral(X[:20_000], 20)",
        "average": "local.hierarchical(X[:5000], 20, linkage='average')",
    }
    for at, (method, call) in enumerate(calls.items()):
        first, second = _alone(
            call, [300_000] * 2, NUMBA_CACHE_DIR=str(bench.scratch / f"cache-{at}")
        )
        row(f"Compiling {method}", first[0] - second[0])


SUITES = {"growth": growth, "first-run": first_run}
