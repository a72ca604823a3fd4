"""Every method on real data, against its strongest peer, with its answer checked."""

import os
import statistics
import time
import warnings
from functools import cache

import numpy as np
import pandas as pd
from contests import CONTESTS
from datasets import real, wide
from harness import heading, row, times

_COLUMNS = {
    "geonames_cities500": ["lat", "lon"],
    "earthquakes_socal": ["lat", "lon"],
    "coastline_gshhs": ["lat", "lon"],
    "lidar_isprs_city": ["x", "y", "z"],
    "scan_tabletop_objects": ["x", "y", "z"],
}
_WARM_ROWS = 3_000
_CITIES, _QUAKES, _COAST, _LIDAR, _SCAN = _COLUMNS
_SKIN, _WEATHER, _LETTER = "skin", "weather_brazil_hourly", "letter"
_TOKENS, _QUERIES, _FASHION = "token_embeddings_256", "clinc150_minilm", "fashion_mnist"
# The rows of each set: all, or about as many as the peer finishes in some seconds.
CASES = {
    "dbscan": {_COAST: None, _QUAKES: None, _LIDAR: None, _WEATHER: 500_000, _QUERIES: None},
    "kmeans": {_COAST: None, _WEATHER: None, _QUERIES: None, _FASHION: None},
    "iterations": {_COAST: None, _WEATHER: None, _TOKENS: None, _FASHION: None},
    "bisecting": {_WEATHER: None, _FASHION: None},
    "kmedoids": {_CITIES: 12_000, _LETTER: 12_000, _QUERIES: 12_000},
    "mixture": {_CITIES: None, _WEATHER: 100_000, _QUERIES: None},
    "ward": {_CITIES: 30_000, _WEATHER: 20_000, _QUERIES: 6_000},
    "average": {_SCAN: 12_000, _TOKENS: 6_000},
    "mst": {_COAST: None, _LIDAR: None, _WEATHER: 300_000, _QUERIES: 6_000},
    "hdbscan": {_COAST: None, _LIDAR: None, _WEATHER: 300_000, _QUERIES: 10_000},
    "graph": {_COAST: None, _SKIN: None, _WEATHER: 300_000, _QUERIES: None, _FASHION: 20_000},
    "spectral": {_CITIES: 50_000, _WEATHER: 50_000, _QUERIES: None},
    "silhouette": {_SCAN: 20_000, _LETTER: None, _TOKENS: 15_000},
}
_ON_DISTINCT_ROWS = (
    "hdbscan",
    "spectral",
    "ward",
    "average",
)  # whose peers treat copies of a row otherwise


@cache
def _shuffled(folder, name):
    if name in _COLUMNS:
        points = real(folder, name, _COLUMNS[name])
    elif name == _QUERIES:
        points = np.stack(pd.read_parquet(folder / f"large/{name}.parquet").embedding).astype(float)
    else:
        points = wide(folder, name)
    return np.random.default_rng(0).permutation(points)


def _best_of(run, points, repeats):
    """The least seconds and the last result, after a small run that loads and compiles."""
    run(points[:_WARM_ROWS])
    seconds = []
    while len(seconds) < repeats and sum(seconds) < 4:
        started = time.perf_counter()
        result = run(points)
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def peers(bench):
    """CARDUME_METHODS, with commas, picks some."""
    heading(
        "Each function of `local` against its strongest peer",
        *(
            "method",
            "data",
            "rows",
            "features",
            "ours, s",
            "peer",
            "its s",
            "speed-up",
            "our answer",
        ),
    )
    warnings.simplefilter("ignore")
    ratios, failed = [], []
    for method in os.environ.get("CARDUME_METHODS", ",".join(CASES)).split(","):
        for name, rows in CASES[method].items():
            points = _shuffled(bench.data, name)[:rows]
            if method in _ON_DISTINCT_ROWS:
                points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
            contest = CONTESTS[method](points)
            ours, found = _best_of(contest.ours, points, bench.repeats)
            theirs = {
                peer: _best_of(run, points, bench.repeats) for peer, run in contest.peers.items()
            }
            verdict, passed = contest.check(found, {peer: each[1] for peer, each in theirs.items()})
            best, peer = min((each[0], peer) for peer, each in theirs.items())
            ratios += [best / ours] * (best > 1)
            failed += [f"{method} on {name}"] * (not passed)
            size = f"{len(points):,}", points.shape[1]
            row(method, f"`{name}`", *size, ours, peer, best, times(best / ours), verdict)
    mean = times(statistics.geometric_mean(ratios or [1]))
    print(f"\nGeometric mean of the {len(ratios)} cases whose peer takes over a second: {mean}")
    assert not failed, f"our answer is worse or wrong: {', '.join(failed)}"


SUITES = {"peers": peers}
