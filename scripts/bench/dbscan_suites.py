"""DBSCAN against the C++ `dbscan` package, and against the time that Spark needs to copy a table."""

import statistics
import subprocess
import sys

import dbscan as peer
import numpy as np
from cardume import local
from datasets import real, skewed, skewed_eps
from harness import CORES, heading, row, times
from scipy.spatial import cKDTree
from sklearn.metrics import adjusted_rand_score

REAL_SETS = {
    "geonames_cities500": (["lat", "lon"], 0.15005, 10),
    "earthquakes_socal": (["lat", "lon"], 0.00305, 10),
    "earthquakes_world_m55": (["lat", "lon"], 1.005, 10),
    "ais_ny_harbor": (["lat", "lon"], 0.000305, 20),
    "coastline_gshhs": (["lat", "lon"], 0.05005, 10),
    "lidar_isprs_city": (["x", "y", "z"], 2.005, 8),
    "lidar_mixed_conifer": (["x", "y", "z"], 1.505, 8),
    "scan_tabletop_objects": (["x", "y", "z"], 0.00505, 10),
    "skin": (["b", "g", "r"], 3.5, 20),
}


def check(points, eps, min_points, ours, peer_labels, peer_core):
    """The peer sometimes misses core points, so a kd-tree settles every row on which we differ."""
    disputed = np.flatnonzero(ours.core != peer_core)
    if len(disputed):
        counts = cKDTree(points).query_ball_point(points[disputed], eps, return_length=True)
        assert np.array_equal(counts >= min_points, ours.core[disputed]), "wrong core flags"
    both = ours.core & peer_core
    assert adjusted_rand_score(ours.labels[both], peer_labels[both]) > 0.99, "different clusters"


def kernel(bench):
    heading("`local.dbscan`", "input", "rows", "eps, points", "ours, s", "`dbscan`, s", "speed-up")

    def compare(name, points, eps, min_points):
        seconds, results = bench.race(
            ours=lambda: local.dbscan(points, eps, min_points, threads=CORES),
            peer=lambda: peer.DBSCAN(points, eps, min_points),
        )
        check(points, eps, min_points, results["ours"], *results["peer"])
        ratio = seconds["peer"] / seconds["ours"]
        row(name, f"{len(points):,}", f"{eps}, {min_points}", *seconds.values(), times(ratio))
        return ratio

    ratios = [
        compare(
            f"skewed {dimensions}-D", skewed(rows, dimensions), skewed_eps(rows, dimensions), 10
        )
        for dimensions in (2, 3)
        for rows in (1_000_000, 3_000_000, 10_000_000)
    ]
    row("geometric mean of these", "", "", "", "", times(statistics.geometric_mean(ratios)))
    for name, (columns, eps, min_points) in REAL_SETS.items() if bench.data else ():
        compare(f"`{name}`", real(bench.data, name, columns), eps, min_points)


_MEMORY = """
import sys, numpy as np
from cardume import local
def megabytes(key):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if key in line) // 1000
points = np.load(sys.argv[1])
before = megabytes("VmRSS")
local.dbscan(points, float(sys.argv[2]), 10)
print(megabytes("VmHWM") - before)
"""


def memory(bench):
    heading("Memory of `local.dbscan`, beyond its input", "skewed 2-D rows", "peak, MB")
    for rows in (1_000_000, 10_000_000):
        np.save(path := bench.scratch / "points.npy", skewed(rows, 2))
        arguments = [sys.executable, "-c", _MEMORY, path, str(skewed_eps(rows, 2))]
        row(f"{rows:,}", int(subprocess.check_output(arguments)))


SUITES = {"dbscan-kernel": kernel, "dbscan-memory": memory}
