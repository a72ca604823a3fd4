"""Independent answers and inputs that the tests share."""

import math
import socket
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cardume.data.array_source import ArraySource
from cardume.data.blocks import Place
from cardume.data.features import read_features
from cardume.engine.threads import ThreadDataset
from cardume.run.fit import FitRequest, fit
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = ROOT / "sample_data"
REAL_DATA = ROOT.parent / "shared" / "data"


def needs_real_data(test):
    skip = pytest.mark.skipif(not REAL_DATA.exists(), reason="no folder of real data sets")
    return pytest.mark.slow(skip(test))


def real_table(name):
    return (pd.read_csv if name.endswith(".csv") else pd.read_parquet)(REAL_DATA / name)


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def wait_for_port(port):
    for _ in range(1200):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise TimeoutError(f"nothing listens on port {port}")


def distances(a, b, metric="euclidean"):
    if metric == "haversine":
        return 6_371_008.8 * haversine_distances(np.radians(a), np.radians(b))
    if metric == "cosine":
        return cdist(a, b, "cosine").clip(0).round(13)  # parallel rows are exactly 0 apart
    if a.shape[1] > 16 and metric == "euclidean":
        return cdist(a, b)
    found = np.zeros((len(a), len(b)))
    with np.errstate(over="ignore"):
        for axis in range(a.shape[1]):
            apart = abs(a[:, None, axis] - b[None, :, axis])
            found = (
                np.maximum(found, apart)
                if metric == "chebyshev"
                else found + (apart if metric == "manhattan" else apart**2)
            )
    return np.sqrt(found) if metric == "euclidean" else found


def by_falling_size(points, labels, weight):
    """Renumber clusters by falling size, then by their smallest member."""
    members = {c: (labels == c) & (weight > 0) for c in set(labels) - {-1}}
    key = {
        c: (-math.fsum(weight[rows]), min(map(tuple, points[rows]))) for c, rows in members.items()
    }
    number = {c: rank for rank, c in enumerate(sorted(members, key=key.get))}
    return np.array([number.get(label, -1) for label in labels], int)


def brute_force_dbscan(
    points,
    eps,
    min_points,
    metric="euclidean",
    weight=None,
    group_by=None,
    time=None,
    time_eps=None,
):
    """Labels and core flags, straight from the definition."""
    points = np.asarray(points, float).reshape(len(points), -1)
    weight = np.ones(len(points)) if weight is None else np.asarray(weight, float)
    apart = distances(points, points, metric)
    near = apart <= eps
    if group_by is not None:
        near &= np.equal.outer(group_by, group_by)
    if time is not None:
        near &= abs(np.subtract.outer(time, time)) <= time_eps
        points = np.column_stack([points, time])
    core = (near @ weight >= min_points) & (weight > 0)
    labels = np.full(len(points), -1)
    labels[core] = connected_components(near[np.ix_(core, core)], directed=False)[1]
    for row in np.flatnonzero(~core):
        if len(cores := np.flatnonzero(near[row] & core)):
            cores = cores[apart[row, cores] == apart[row, cores].min()]
            labels[row] = labels[min(cores, key=lambda c: tuple(points[c]))]
    return by_falling_size(points, labels, weight), core


def assert_same_clusters(found, expected):
    """Equal but for the numbers of clusters."""
    found, expected = np.asarray(found), np.asarray(expected)
    np.testing.assert_array_equal(found < 0, expected < 0)
    assert len(set(zip(found, expected, strict=True))) == len(set(found)) == len(set(expected))


def ball(rows, dimensions, radius, seed=0):
    random = np.random.default_rng(seed)
    directions = random.normal(size=(rows, dimensions))
    lengths = radius * random.random((rows, 1)) ** (1 / dimensions)
    return directions / np.linalg.norm(directions, axis=1, keepdims=True) * lengths


def blobs(rows, dimensions=2, seed=0, groups=8):
    """Gaussian groups of unequal size and width, over uniform noise."""
    random = np.random.default_rng(seed)
    group = random.zipf(1.5, rows) % groups
    centres, widths = random.uniform(0, 20, (groups, dimensions)), random.uniform(0.2, 1, groups)
    points = centres[group] + random.normal(size=(rows, dimensions)) * widths[group, None]
    points[::10] = random.uniform(0, 20, points[::10].shape)
    return points


def spiral(rows=4000):
    angle = np.random.default_rng(0).permutation(np.sqrt(np.linspace(10, 900, rows)))
    return np.column_stack([angle * np.cos(angle), angle * np.sin(angle)])


def shuffled_into(whole, blocks):
    """Deal the rows of a block into so many, two to a part."""
    pieces = np.array_split(np.random.default_rng(0).permutation(len(whole)), blocks)
    return ThreadDataset(
        replace(whole.take(rows), place=Place(*divmod(at, 2))) for at, rows in enumerate(pieces)
    )


def fit_points(method, settings, points, blocks=1, **columns):
    """Call the run layer on threads, with the rows shuffled into so many blocks."""
    source = ArraySource(read_features(points, settings.distance), settings.distance, **columns)
    table = source.read("error")
    if blocks > 1:
        (whole,) = table.rows.blocks.collect()
        table = replace(table, rows=replace(table.rows, blocks=shuffled_into(whole, blocks)))
    return fit_table(method, settings, table)


def fit_table(method, settings, table):
    source = SimpleNamespace(name="a test's rows", read=lambda on_invalid: table)
    source.keeping_sparse = lambda: source
    with fit(FitRequest(method, settings, source, describe_clusters=True)) as result:
        return result


@cache
def embeddings():
    """The 3,000 real embeddings that the project ships, as float32."""
    return np.stack(pd.read_parquet(SAMPLES / "clinc_queries.parquet").embedding)
