"""DBSCAN at 500 million rows, and its cost model against runs and against a plan for 10 billion."""

import json
import math
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from cardume.data.blocks import Rows
from cardume.data.tiling import sample_size, tile_loads, tiles_needed
from cardume.spatial.partition import plan_partition
from datasets import skewed, skewed_eps
from harness import CORES, heading, row, times

_CHUNK = 5_000_000
_ROW_BYTES = 24  # as tiles are planned for two features
_CHECKED = 300


def _write(path, rows):
    schema = pa.schema({"id": pa.int64(), "x0": pa.float64(), "x1": pa.float64()})
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for start in range(0, rows, _CHUNK):
            points = skewed(_CHUNK, 2, draw=1 + start)
            writer.write_table(
                pa.table([pa.arange(start, start + _CHUNK), *points.T], schema), 625_000
            )


def run_watched(*arguments, master=("--master", f"local[{CORES}]")):
    """Seconds, and the peak memory of all its processes together, in GB."""
    words = [
        sys.executable,
        "-m",
        "cardume",
        *map(str, arguments),
        *master,
        "--overwrite",
    ]
    started, peak = time.perf_counter(), 0
    with psutil.Popen(words, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(p.memory_info().rss for p in [process, *process.children(True)])
                )
            time.sleep(0.2)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1e9


def _around_a_sample(folder, eps):
    """Return some rows of each role from all over the result, and every row within 2·eps of one in x."""
    files, random = sorted(folder.glob("part-*")), np.random.default_rng(0)
    columns = ["x0", "x1", "cluster", "role"]
    heads = pd.concat(
        next(pq.ParquetFile(file).iter_batches(2000, columns=columns)).to_pandas() for file in files
    )
    sample = heads.groupby("role").sample(_CHECKED // 3, random_state=random)
    centres = np.sort(sample.x0)
    strips = []
    for file in files:
        table = pq.read_table(file, columns=columns, read_dictionary=["role"])
        x = table["x0"].to_numpy()
        above = centres[np.searchsorted(centres, x - 2 * eps).clip(max=len(centres) - 1)]
        strips.append(table.filter(abs(above - x) <= 2 * eps).to_pandas())
    return sample, pd.concat(strips).sort_values("x0")


def _check_by_brute_force(folder, eps, min_points):
    sample, strips = _around_a_sample(folder, eps)
    for x, y, cluster, role in sample.itertuples(index=False):
        strip = strips[slice(*strips.x0.searchsorted([x - 2 * eps, x + 2 * eps]))]
        apart = np.sqrt((strip.x0 - x) ** 2 + (strip.x1 - y) ** 2).to_numpy()
        assert (role == "core") == (np.sum(apart <= eps) >= min_points), "a wrong core flag"
        is_near_core = (apart <= eps) & (strip.role == "core").to_numpy()
        clusters = strip.cluster.to_numpy()[is_near_core]
        if role == "core":
            assert set(clusters) == {cluster}, "neighbouring cores in two clusters"
        else:
            nearest = clusters[apart[is_near_core].argmin()] if len(clusters) else -1
            assert cluster == nearest, "a wrong border or noise row"


def _modelled(rows, slots):
    """The product's own plan from a sample; and from a fresh one, its tiles' loads and halo share."""
    table = Rows(None, rows, 0, 2, rows * _ROW_BYTES, slots, True)
    tiles, halo = tiles_needed(table), np.full(2, 2 * skewed_eps(rows, 2))
    sample, started = skewed(sample_size(table, tiles), 2, draw=7), time.perf_counter()
    partition = plan_partition(sample, tiles, halo, forced=False)
    seconds = time.perf_counter() - started
    owned, copies = tile_loads(partition, skewed(20_000_000, 2, draw=8), halo)
    return (
        partition.tiles,
        copies.sum() / owned.sum(),
        (owned + copies).max() / owned.mean(),
        seconds,
    )


def scale(bench):
    heading(
        "Skewed 2-D rows, as new processes on Spark",
        "rows", "seconds", "of the row above", "peak memory, GB", "clusters",
    )  # fmt: skip
    runs = []
    source, out = bench.scratch / "many.parquet", bench.scratch / "out"
    for rows in (10_000_000, 100_000_000, 500_000_000):
        eps = skewed_eps(rows, 2)
        _write(source, rows)
        job = ["dbscan", source, out, "--features", "x*", "--eps", eps, "--min-points", 10]
        if not runs:
            run_watched(*job)  # compiles the kernels
        shutil.rmtree(out)
        # The largest input does not fit in memory, and must turn to Spark by itself.
        seconds, peak = run_watched(*job, master=()) if rows > 10**8 else run_watched(*job)
        summary = json.loads((out / "summary.json").read_text())
        assert (summary["engine"], summary["rows"]) == ("spark", rows)
        _check_by_brute_force(out / "rows", eps, 10)
        ratio = times(seconds / runs[-1][1]) if runs else ""
        row(f"{rows:,}", seconds, ratio, peak, f"{summary['clusters']:,}")
        runs.append((rows, seconds, peak, summary))

    heading(
        "The cost model",
        "rows, cores",
        "",
        "tiles",
        "halo share",
        "largest tile / mean",
        "clusters to merge",
        "links",
    )
    for rows, _, _, summary in runs:
        tiles = summary["tiles"]
        halo = sum(tile["halo_rows"] for tile in tiles) / rows
        skew = max(tile["rows"] + tile["halo_rows"] for tile in tiles) * len(tiles) / rows
        merge = summary["merge"]
        row(
            f"{rows:,}, {CORES}",
            "measured",
            len(tiles),
            f"{halo:.2%}",
            skew,
            f"{merge['clusters']:,}",
            f"{merge['links']:,}",
        )
        if (
            rows == runs[0][0]
        ):  # what one halo row adds to the merge, which the larger runs put to the test
            rates = [merge[figure] / (halo * rows) for figure in ("clusters", "links")]
        _model_row(rows, CORES, rates)
    _model_row(10**10, 1000, rates)


def _model_row(rows, slots, rates):
    tiles, halo, skew, seconds = _modelled(rows, slots)
    merged = (f"{math.ceil(rate * halo * rows):,}" for rate in rates)
    row(
        f"{rows:,}, {slots:,}",
        f"simulated (plan: {seconds:.2g} s)",
        tiles,
        f"{halo:.2%}",
        skew,
        *merged,
    )


SUITES = {"dbscan-scale": scale}
