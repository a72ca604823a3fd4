"""Time Cardume and its peers side by side, check the answers, and print Markdown tables."""

import argparse
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

CORES = 2
# Before any library counts the cores: every contender gets the same two.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
os.environ |= dict.fromkeys(("PARLAY_NUM_THREADS", "OMP_NUM_THREADS"), str(CORES))

import community_suites  # noqa: E402
import dbscan_suites  # noqa: E402
import embedding_suites  # noqa: E402
import file_suites  # noqa: E402
import front_end_suites  # noqa: E402
import graph_suites  # noqa: E402
import hierarchy_suites  # noqa: E402
import kmeans_suites  # noqa: E402
import medoid_suites  # noqa: E402
import mixture_suites  # noqa: E402
import nightly_suites  # noqa: E402
import peer_suites  # noqa: E402
import place_suites  # noqa: E402
import python_suites  # noqa: E402
import quality_suites  # noqa: E402
import scale_suites  # noqa: E402
import survey_suites  # noqa: E402
import workload_suites  # noqa: E402
from harness import Bench  # noqa: E402

SUITES = (
    dbscan_suites.SUITES
    | file_suites.SUITES
    | workload_suites.SUITES
    | scale_suites.SUITES
    | kmeans_suites.SUITES
    | quality_suites.SUITES
    | medoid_suites.SUITES
    | mixture_suites.SUITES
    | hierarchy_suites.SUITES
    | graph_suites.SUITES
    | community_suites.SUITES
    | embedding_suites.SUITES
    | nightly_suites.SUITES
    | peer_suites.SUITES
    | place_suites.SUITES
    | python_suites.SUITES
    | survey_suites.SUITES
    | front_end_suites.SUITES
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; default: all"
    )
    parser.add_argument("--data", type=Path, help="the folder of real data sets")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("pyspark", "numba", "numpy"))
    print(f"{platform.machine()}, {CORES} cores, Python {platform.python_version()}, {libraries}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.suites or SUITES:
            SUITES[name](Bench(Path(scratch), arguments.data, arguments.repeats))
