"""The silhouette against scikit-learn's; the cost of a sweep over k, and of a report."""

import json
import shutil

import numpy as np
from cardume import local
from datasets import blobs, skewed, skewed_eps
from harness import CORES, command, heading, row, times
from sklearn.metrics import silhouette_score


def silhouette(bench):
    heading(
        "The exact silhouette of 50,000 rows in 20 clusters",
        "features",
        "`local.evaluate`, s",
        "scikit-learn, s",
        "speed-up",
    )
    for dimensions in (2, 16, 128, 784):
        _race_silhouettes(bench, blobs(50_000, dimensions, 20))


def _race_silhouettes(bench, points):
    labels = local.kmeans(points, 20).labels
    seconds, results = bench.race(
        ours=lambda: local.evaluate(points, labels, threads=CORES).silhouette,
        peer=lambda: silhouette_score(points, labels),
    )
    assert abs(results["ours"] - results["peer"]) < 1e-9, "another silhouette"
    row(points.shape[1], *seconds.values(), times(seconds["peer"] / seconds["ours"]))


def sweep(bench):
    heading("10M rows of 7 blobs", "features", "through", "`--k 12`, s", "`--k 2..12`, s", "ratio")
    for dimensions in (2, 8):
        _race_sweeps(bench, blobs(10_000_000, dimensions, 7))


def _race_sweeps(bench, points):
    job = [
        "kmeans",
        bench.parquet("blobs", points),
        bench.scratch / "out",
        "--features",
        "x*",
        "--k",
    ]
    for title, run in {
        "`local.kmeans`": lambda k: local.kmeans(points, k, threads=CORES),
        "`cardume kmeans`": lambda k: command(*job, k),
    }.items():
        seconds, results = bench.race(one=lambda run=run: run(12), all=lambda run=run: run("2..12"))
        if found := results["all"]:
            errors = [line["sse"] for line in found.sweep]
            assert (np.diff(errors) <= 0).all(), "the error rises"
            assert errors[-1] < 1.01 * results["one"].sse, "a poor sweep"
        row(points.shape[1], title, *seconds.values(), times(seconds["all"] / seconds["one"]))


def _opening(folder):
    """Seconds from asking a headless Chromium for the report until all of it is drawn."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((folder / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page.evaluate("performance.now()") / 1000


def report(bench):
    heading(
        "A report on 10M skewed 2-D rows, warm",
        "job",
        "without, s",
        "with, s",
        "added",
        "its phase, s",
        "page, MB",
        "opens in, s",
    )
    source, out = bench.parquet("skewed", skewed(10_000_000, 2)), bench.scratch / "out"
    methods = {
        "dbscan": ["--eps", skewed_eps(10_000_000, 2), "--min-points", 10],
        "kmeans": ["--k", 100],
    }
    for method, options in methods.items():
        job = [method, source, out, "--features", "x*", *options]
        command(*job)
        seconds, _ = bench.race(
            bare=lambda job=job: command(*job), drawn=lambda job=job: command(*job, "--report")
        )
        phase = json.loads((out / "summary.json").read_text())["phases"]["report"]
        added, size = (
            seconds["drawn"] / seconds["bare"] - 1,
            (out / "report.html").stat().st_size / 1e6,
        )
        row(f"`{method}`", *seconds.values(), f"{added:.0%}", phase, size, _opening(out))


SUITES = {"silhouette": silhouette, "kmeans-sweep": sweep, "report": report}
