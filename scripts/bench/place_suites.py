"""Places: what a column of geometries costs, and what outlines add."""

import json
from functools import partial

import numpy as np
import pandas as pd
from datasets import skewed, skewed_eps
from harness import command, heading, row, times

_ROWS = 10_000_000


def geometry(bench):
    import geopandas as gpd

    points, out = skewed(_ROWS, 2), bench.scratch / "out"
    places = gpd.GeoDataFrame(
        {"id": np.arange(_ROWS)}, geometry=gpd.points_from_xy(*points.T), crs=3857
    )
    sources = {"two numbers": (bench.parquet("numbers", points), "x*")}
    for encoding in ("WKB", "geoarrow"):
        path = bench.scratch / f"{encoding}.parquet"
        places.to_parquet(path, geometry_encoding=encoding, row_group_size=_ROWS // 16)
        sources[encoding] = path, "geometry"
    del places

    def job(source, features):
        options = ["--features", features, "--eps", skewed_eps(_ROWS, 2), "--min-points", 10]
        command("dbscan", source, out, *options)
        summary = json.loads((out / "summary.json").read_text())
        return summary["clusters"], summary["noise"]

    seconds, found = bench.race(**{name: partial(job, *each) for name, each in sources.items()})
    assert len(set(found.values())) == 1, "other clusters"
    heading("`cardume dbscan` on 10M rows, warm", "features", "seconds", "of two numbers")
    for name, taken in seconds.items():
        row(name, taken, times(taken / seconds["two numbers"]))


def outlines(bench):
    import geopandas as gpd
    import shapely

    points, out = skewed(_ROWS, 2), bench.scratch / "out"
    source = bench.parquet("skewed", points)
    jobs = {
        "`dbscan`, 10M": ["dbscan", source, "--eps", skewed_eps(_ROWS, 2), "--min-points", 10],
        "`kmeans`, 10M": ["kmeans", source, "--k", 100],
    }
    columns = (
        "clusters",
        "without, s",
        "with, s",
        "added",
        "their phase, s",
        "GeoPandas, s",
        "speed-up",
    )
    heading("`--outlines`, warm", "job", *columns)
    for title, (method, source, *options) in jobs.items():
        job = partial(command, method, source, out, "--features", "x*", *options)
        seconds, _ = bench.race(bare=job, drawn=partial(job, "--outlines"))
        phase = json.loads((out / "summary.json").read_text())["phases"]["outline"]
        ours = gpd.read_parquet(out / "clusters").geometry
        rows = pd.read_parquet(out / "rows").query("cluster >= 0")
        members = gpd.GeoDataFrame(rows[["cluster"]], geometry=gpd.points_from_xy(rows.x0, rows.x1))
        shapely.prepare(ours.array)
        assert shapely.intersects_xy(ours.array[rows.cluster], rows.x0, rows.x1).all(), (
            "rows outside"
        )
        peer = bench.once(lambda members=members: members.dissolve("cluster").concave_hull(0.3))
        added = seconds["drawn"] / seconds["bare"] - 1
        row(title, len(ours), *seconds.values(), f"{added:.0%}", phase, peer, times(peer / phase))


SUITES = {"geometry": geometry, "outlines": outlines}
