"""What a scheduled job adds: stable numbers, aggregates, groups, and HDBSCAN's model."""

import json
from functools import partial

import numpy as np
import pandas as pd
from cardume import local
from datasets import skewed, skewed_eps
from harness import command, heading, row, spark, times

_ROWS = 10_000_000
_GROUPS, _K = 10_000, 8


def _summary(folder):
    return json.loads((folder / "summary.json").read_text())


def previous(bench):
    """A window of seven days moves on by one."""
    points, eps = skewed(_ROWS + _ROWS // 7, 2), skewed_eps(_ROWS, 2)
    lone = np.random.default_rng(0).random(points.shape).repeat(2, axis=0)[: len(points)]
    heading(
        "`cardume dbscan` on 10M rows, warm, in seconds",
        "clusters", "plain", "`--save-model`", "`--previous`", "over `--save-model`",
    )  # fmt: skip
    for values, radius, least in ((points, eps, 10), (lone, 1e-9, 2)):
        options = ["--features", "x*", "--eps", radius, "--min-points", least]
        first, out = bench.scratch / "first", bench.scratch / "out"
        command("dbscan", bench.parquet("before", values[:_ROWS]), first, *options, "--save-model")
        today = values[len(values) - _ROWS - 1 : -1]
        job = partial(command, "dbscan", bench.parquet("today", today), out, *options)
        seconds, _ = bench.race(
            plain=job, saved=partial(job, "--save-model"), chained=partial(job, "--previous", first)
        )
        found = pd.read_parquet(out / "rows").cluster.to_numpy()
        fresh = local.dbscan(today, radius, least)
        numbers = np.append(pd.read_parquet(out / "clusters").cluster, -1)
        assert np.array_equal(found, numbers[fresh.labels]), "other clusters than a fresh run's"
        assert _summary(out)["changes"]["kept"] > len(fresh.sizes) / 2, "few numbers were kept"
        row(
            f"{len(fresh.sizes):,}", *seconds.values(), times(seconds["chained"] / seconds["saved"])
        )


def aggregates(bench):
    random, out = np.random.default_rng(0), bench.scratch / "out"
    speed = np.where(random.random(_ROWS) < 0.1, np.nan, random.gamma(2, 5, _ROWS))
    source = bench.parquet(
        "ships", skewed(_ROWS, 2), speed=speed, ship=random.integers(1000, size=_ROWS)
    )
    options = ["--features", "x*", "--eps", skewed_eps(_ROWS, 2), "--min-points", 10]
    job = partial(command, "dbscan", source, out, *options)
    terms = ["mean(speed)", "mean(speed),count_distinct(ship)"]
    seconds, _ = bench.race(
        plain=job, **{each: partial(job, "--aggregate", each) for each in terms}
    )
    by_cluster = pd.read_parquet(out / "rows").query("cluster >= 0").groupby("cluster")
    clusters = pd.read_parquet(out / "clusters")
    assert np.allclose(clusters.mean_speed, by_cluster.speed.mean(), equal_nan=True), "other means"
    assert np.array_equal(clusters.count_distinct_ship, by_cluster.ship.nunique()), "other counts"
    heading("`cardume dbscan` on 10M rows, warm", "`--aggregate`", "seconds", "of the plain job")
    for name, taken in seconds.items():
        row(name, taken, times(taken / seconds["plain"]))


def kmeans_by_group(bench):
    random, out = np.random.default_rng(0), bench.scratch / "out"
    region = random.integers(_GROUPS, size=_ROWS)
    centres = random.uniform(0, 100, (_GROUPS, _K, 2))
    points = centres[region, random.integers(_K, size=_ROWS)] + 3 * random.normal(size=(_ROWS, 2))
    source = bench.parquet("regions", points, region=region)

    def ours(*options):
        command(
            "kmeans", source, out, "--features", "x*", "--k", _K, "--group-by", "region", *options
        )
        return _summary(out)["sse"]

    def fit_one(rows, k=_K):
        from sklearn.cluster import KMeans
        from threadpoolctl import threadpool_limits

        if not hasattr(KMeans, "limits"):  # each of Spark's workers has one core
            KMeans.limits = threadpool_limits(1)
        features = rows[["x0", "x1"]].to_numpy()
        fitted = KMeans(k, random_state=0).fit(features)
        offsets = features - fitted.cluster_centers_[fitted.labels_]
        return rows.assign(cluster=fitted.labels_, distance=np.linalg.norm(offsets, axis=1))

    def peer():
        schema = "id long, x0 double, x1 double, region long, cluster int, distance double"
        by_region = spark().read.parquet(source).groupBy("region")
        by_region.applyInPandas(lambda rows: fit_one(rows), schema).write.parquet(
            f"{out}-peer", "overwrite"
        )

    seconds, errors = bench.race(peer=peer, quick=partial(ours, "--init", "kmeans++"), default=ours)
    errors["peer"] = (pd.read_parquet(f"{out}-peer", columns=["distance"]).distance ** 2).sum()
    labels = pd.read_parquet(out / "rows").cluster.to_numpy()
    for one in range(0, _GROUPS, 500):
        own = labels[region == one]
        assert np.array_equal(own - own.min(), local.kmeans(points[region == one], _K).labels)
    heading(
        f"10M rows in {_GROUPS:,} groups, k {_K}, warm",
        "job",
        "seconds",
        "speed-up",
        "error / the peer's",
    )
    names = {
        "peer": "`applyInPandas`, scikit-learn",
        "default": "ours",
        "quick": "ours, `--init kmeans++`",
    }
    for key, name in names.items():
        row(name, seconds[key], times(seconds["peer"] / seconds[key]), errors[key] / errors["peer"])


def hdbscan_predict(bench):
    heading(
        "HDBSCAN's `predict` of 10,000 rows, against `approximate_predict`",
        "fitted on", "ours, s", "peer, s", "speed-up", "the fits agree", "the same label there",
    )  # fmt: skip
    inputs = {"skewed 2-D": skewed(110_000, 2)}
    if bench.data:
        for name, columns in (
            ("geonames_cities500", ["lat", "lon"]),
            ("lidar_isprs_city", list("xyz")),
        ):
            table = pd.read_parquet(bench.data / f"large/{name}.parquet")[columns].drop_duplicates()
            inputs[f"`{name}`"] = table.sample(110_000, random_state=0).to_numpy(float, copy=True)
    for name, points in inputs.items():
        _race_predictions(
            bench, f"100,000 of {name}", *np.split(np.ascontiguousarray(points), [100_000])
        )


def _race_predictions(bench, name, points, new):
    from hdbscan import HDBSCAN, approximate_predict
    from scipy.spatial import cKDTree

    ours = local.hdbscan(points, 20)
    peer = HDBSCAN(20, 19, approx_min_span_tree=False, prediction_data=True).fit(points)
    seconds, found = bench.race(
        ours=lambda: ours.predict(new), peer=lambda: approximate_predict(peer, new)[0]
    )
    ours_of = pd.Series(ours.labels).groupby(peer.labels_).agg(lambda labels: labels.mode()[0])
    ours_of[-1] = -1
    # The fits agree around a new row if they do on its nearest 20.
    agree = (ours_of[peer.labels_].to_numpy() == ours.labels)[
        cKDTree(points).query(new, 20)[1]
    ].all(axis=1)
    same = ours_of[found["peer"]].to_numpy() == found["ours"]
    row(
        name,
        *seconds.values(),
        times(seconds["peer"] / seconds["ours"]),
        f"{agree.mean():.1%}",
        f"{same[agree].mean():.2%}",
    )


SUITES = {
    "previous": previous,
    "aggregates": aggregates,
    "kmeans-groups": kmeans_by_group,
    "hdbscan-predict": hdbscan_predict,
}
