"""Clusters keep their numbers from run to run."""

import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from cardume import local
from cardume.cli import main
from cardume.methods.dbscan import cores
from cardume.methods.dbscan.nearest_on_grid import UNSETTLED, settle_on_grid
from cardume.spatial.distance import Radius
from cardume.spatial.norms import EUCLIDEAN
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, SAMPLES, assert_same_clusters, blobs, needs_real_data, real_table

pytestmark = pytest.mark.usefixtures("without_spark")
LINE = "dbscan --features x --eps 1 --min-points 2"
GLOBE = "--features lat,lon --metric haversine"


def run(folder, name, rows, words, previous=None, *more):
    """Cluster the rows into `folder/name`, after the run `previous` there."""
    rows.to_parquet(folder / "input.parquet")
    command, *options = words.split()
    chain = ["--previous", folder / previous] if previous else ["--save-model"]
    assert main([command, folder / "input.parquet", folder / name, *options, *chain, *more]) == 0
    return pd.read_parquet(folder / name / "rows")


def line(*spans):
    return pd.DataFrame({"x": [float(x) for start, stop in spans for x in range(start, stop)]})


def changes(folder):
    table = pd.read_parquet(folder / "changes").astype({"other": "Int32"}).astype(object)
    return [tuple(row) for row in table.where(table.notna(), None).itertuples(index=False)]


def test_every_event(tmp_path, capsys):
    run(tmp_path, "a", line((0, 20), (100, 110), (112, 118), (200, 205), (300, 303)), LINE)
    today = line((0, 12), (14, 20), (100, 118), (300, 303), (400, 450))
    rows = run(tmp_path, "b", today, LINE, "a", "--report")
    assert changes(tmp_path / "b") == [
        (0, "kept", None, 12, 20),
        (1, "kept", None, 18, 10),
        (2, "merged", 1, 0, 6),
        (3, "gone", None, 0, 5),
        (4, "kept", None, 3, 3),
        (5, "new", None, 50, 0),
        (6, "split", 0, 6, 0),
    ]
    assert list(rows.groupby("cluster").x.min().items()) == [
        (0, 0),
        (1, 100),
        (4, 300),
        (5, 400),
        (6, 14),
    ]
    clusters = pd.read_parquet(tmp_path / "b/clusters")
    assert dict(zip(clusters.cluster, clusters["size"], strict=True)) == Counter(rows.cluster)
    assert "3 kept, 1 new, 1 split, 1 merged, 1 gone" in capsys.readouterr().out
    page = (tmp_path / "b/report.html").read_text()
    assert "Cluster 5: 50" in page
    assert "3 clusters go on under their numbers" in page
    assert main(["report", tmp_path / "b"]) == 0
    assert "Cluster 5: 50" in (tmp_path / "b/report.html").read_text()


@pytest.mark.parametrize("file_format", ["parquet", "csv", "json"])
def test_a_number_is_never_used_again(tmp_path, file_format):
    days = [line((0, 5), (9, 12)), line((0, 5)), line((50, 51)), line(), line((9, 12))]
    for day, rows in enumerate(days):
        rows.astype(float).to_parquet(tmp_path / "input.parquet")
        chain = ["--previous", tmp_path / "out", "--overwrite"] if day else ["--save-model"]
        command, *options = LINE.split()
        options += ["--format", file_format if day < 4 else "parquet"]
        assert main([command, tmp_path / "input.parquet", tmp_path / "out", *options, *chain]) == 0
    assert changes(tmp_path / "out") == [(2, "new", None, 3, 0)]


def test_predict_and_names_go_by_the_stable_numbers(tmp_path):
    run(tmp_path, "a", line((0, 9), (20, 25), (40, 43)), LINE)
    today = run(tmp_path, "b", line((20, 25), (40, 60), (90, 91)), LINE, "a")
    (tmp_path / "names.csv").write_text("cluster,name\n0,ended\n1,west\n2,east\n-1,none\n")
    options = ["--model", tmp_path / "b", "--names", tmp_path / "names.csv", "--report"]
    assert main(["predict", tmp_path / "input.parquet", tmp_path / "p", *options]) == 0
    rows = pd.read_parquet(tmp_path / "p/rows")
    assert list(rows.cluster) == list(today.cluster) == [1] * 5 + [2] * 20 + [-1]
    assert list(rows.cluster_name) == ["west"] * 5 + ["east"] * 20 + ["none"]
    assert pd.read_parquet(tmp_path / "p/clusters")[["cluster", "name"]].to_numpy().tolist() == [
        [2, "east"],
        [1, "west"],
    ]
    drift = json.loads((tmp_path / "p/summary.json").read_text())["drift"]
    assert [each["cluster"] for each in drift["clusters"]] == [2, 1]


def check_step(before, after, folder, used):
    """Check a run against the one before it. Rows are known by their `id`."""
    earlier, current = (
        {frozenset(ids): number for number, ids in rows[rows.cluster >= 0].groupby("cluster").id}
        for rows in (before, after)
    )
    assert all(current[members] == earlier[members] for members in earlier.keys() & current.keys())
    table = pd.read_parquet(folder / "changes").set_index("cluster")
    assert list(table.index) == sorted({*earlier.values(), *current.values()})
    for column, clusters in (("size", current), ("previous_size", earlier)):
        assert dict(table[column][table[column] > 0]) == {n: len(m) for m, n in clusters.items()}
    is_fresh, has_ended = table.event.isin(["new", "split"]), table.event.isin(["merged", "gone"])
    assert (is_fresh == (table.previous_size == 0)).all()
    assert (has_ended == (table["size"] == 0)).all()
    assert not used & set(table.index[is_fresh])
    used |= set(table.index)
    return len(earlier.keys() & current.keys())


def replay(folder, windows, eps, min_points):
    words = f"dbscan {GLOBE} --eps {eps} --min-points {min_points}"
    before, used, unchanged = run(folder, "0", windows[0], words), set(), 0
    for day, window in enumerate(windows[1:], 1):
        after = run(folder, str(day), window, words, str(day - 1))
        fresh = local.dbscan(window[["lat", "lon"]], eps, min_points, metric="haversine")
        assert_same_clusters(after.cluster, fresh.labels)
        unchanged += check_step(before, after, folder / str(day), used)
        before = after
    assert unchanged > 50
    shuffled = window.sample(frac=1, random_state=0)
    again = run(folder, "again", shuffled, words, str(day - 1), "--partitions", "5")
    assert list(again.sort_values("id").cluster) == list(after.sort_values("id").cluster)
    assert changes(folder / "again") == changes(folder / str(day))


def test_the_harbour_by_day(tmp_path):
    fixes = pd.read_parquet(SAMPLES / "ais_ny_harbor.parquet").rename_axis("id").reset_index()
    windows = [fixes[fixes.seen.dt.day.between(day - 3, day)] for day in range(1, 8)]
    replay(tmp_path, windows, "25m", 20)


@needs_real_data
def test_earthquakes_by_year(tmp_path):
    quakes = real_table("large/earthquakes_socal.parquet").rename_axis("id").reset_index()
    replay(tmp_path, [quakes[quakes.year <= year] for year in range(2020, 2026)], "300m", 10)


@pytest.mark.parametrize(
    "words",
    [
        "kmeans --k 5",
        "kmedoids --k 5",
        "mixture --k 5",
        "hdbscan --min-cluster-size 15",
        "dbscan --eps 1 --scale none --group-by key",
        "kmeans --k 5 --group-by key --scale standard",
        "hdbscan --min-cluster-size 15 --group-by key",
    ],
)
def test_every_method_keeps_numbers_when_the_sizes_swap(tmp_path, words):
    random = np.random.default_rng(0)
    blob = np.repeat(np.arange(5), 200)
    rows = pd.DataFrame(random.uniform(size=(1000, 2)) + 9 * blob[:, None], columns=["x", "y"])
    rows = rows.assign(blob=blob, id=rows.index, key=rows.index % 2)
    rank = rows.index % 200
    before = run(tmp_path, "a", rows[rank < 100 + 20 * blob], f"{words} --features x,y")
    after = run(tmp_path, "b", rows[rank < 200 - 20 * blob], f"{words} --features x,y", "a")
    both = before.merge(after, on="id")
    assert list(both.cluster_x) == list(both.cluster_y)
    assert {change[1] for change in changes(tmp_path / "b")} == {"kept"}


@pytest.mark.parametrize(("method", "history"), [("kmeans", "errors"), ("kmedoids", "losses")])
def test_centres_start_where_they_were_and_need_no_k(tmp_path, method, history):
    rows = pd.DataFrame(blobs(500), columns=["x", "y"])
    before = run(tmp_path, "a", rows, f"{method} --features x,y --k 12")
    after = run(tmp_path, "b", rows, f"{method} --features x,y --seed 7", "a")
    assert list(after.cluster) == list(before.cluster)
    steps = json.loads((tmp_path / "b/summary.json").read_text())[history]
    assert steps[0] == pytest.approx(steps[-1])
    fewer = run(tmp_path, "c", rows, f"{method} --features x,y --k 9", "b")
    assert fewer.cluster.nunique() == 9


def test_a_large_model_gives_the_numbers_of_a_small_one(tmp_path, monkeypatch):
    rows = pd.DataFrame(blobs(6000), columns=["x", "y"])
    words = "dbscan --features x,y --eps 0.15"
    run(tmp_path, "a", rows[:4000], words)
    small = run(tmp_path, "b", rows[1500:], words, "a")
    monkeypatch.setattr(cores, "SMALL_MODEL", 10)
    large = run(tmp_path, "c", rows[1500:], words, "a", "--partitions", "6")
    assert list(large.cluster) == list(small.cluster)
    assert changes(tmp_path / "c") == changes(tmp_path / "b")


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 3), st.sampled_from([0.1, 0.4, 1.0]), st.booleans())
def test_the_grid_settles_rows_as_predict_does(seed, dimensions, eps, on_lattice):
    points = blobs(4000, dimensions, seed).round(1 if on_lattice else 12)
    trained, new = points[:2500], points[2000:]
    fitted = local.dbscan(trained, eps, 4)
    radius = Radius(EUCLIDEAN, 0.0, dimensions, np.empty(0)).within(eps)
    of_cores = fitted.labels[fitted.core]
    found, is_needed = settle_on_grid(new, trained[fitted.core], of_cores, radius)
    expected, is_left = fitted.predict(new), found == UNSETTLED
    np.testing.assert_array_equal(found[~is_left], expected[~is_left])
    assert set(expected[is_left]) <= {-1, *of_cores[is_needed]}


@pytest.mark.parametrize("name", ["dbscan", "kmeans", "kmedoids", "mixture", "dbscan-grouped"])
def test_a_result_of_the_first_format_serves(tmp_path, name):
    stored = shutil.copytree(ROOT / "tests/stored/format-1" / name, tmp_path / "out")
    given = json.loads((stored / "summary.json").read_text())["parameters"]
    options = ["--features", "petal*", "--scale", "standard", "--metric", given["metric"]]
    options = options[: 4 if name == "mixture" else 6] + (["--eps", 0.2] if "eps" in given else [])
    options += ["--group-by", "label"] if "group_by" in given else []
    iris, method = SAMPLES / "iris_fisher.csv", name.partition("-")[0]
    assert main([method, iris, stored, *options, "--previous", stored, "--overwrite"]) == 0
    assert {change[1] for change in changes(stored)} == {"kept"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--features x --previous {0}/a", "the features (x, y), and this one (x)"),
        ("--features y,x --previous {0}/a", "in the same order"),
        ("--features x,y --metric manhattan --previous {0}/a", "the metric (euclidean)"),
        ("--features x,y --group-by key --previous {0}/a", "the keys (none), and this one (key)"),
        ("--features x,y --previous {0}/nothing", "a first run has no previous one"),
        ("--features x,y --previous {0}/a/rows", "holds no model"),
    ],
)
def test_a_result_that_cannot_serve_is_refused(tmp_path, capsys, options, cause):
    run(tmp_path, "a", line((0, 5)).assign(y=1.0, key=1), "dbscan --features x,y --eps 1")
    words = ["dbscan", tmp_path / "input.parquet", tmp_path / "b", "--eps", 1]
    assert main([*words, *options.format(tmp_path).split()]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "b").exists()


def test_a_run_that_is_killed_at_any_step_leaves_the_chain_whole(tmp_path, monkeypatch):
    from cardume.cli import destination
    from crashing import Killed, Mortal

    run(tmp_path, "first", line((0, 5), (9, 12)), LINE)
    today, locate = line((9, 30), (50, 53)), destination.locate
    for life in range(100):
        (folder := tmp_path / str(life)).mkdir()
        shutil.copytree(tmp_path / "first", folder / "out")

        def mortal(spark, location, life=life):
            storage, path = locate(spark, location)
            return Mortal(storage, life), path

        with monkeypatch.context() as patch:
            patch.setattr(destination, "locate", mortal)
            (folder / ".out.cardume").mkdir()
            patch.setattr("cardume.io.outputs.LocalStorage", Mortal)
            try:
                run(folder, "out", today, LINE, "out", "--overwrite")
                break
            except Killed:
                pass
        rows = run(folder, "out", today, LINE, "out", "--overwrite")
        assert list(rows.cluster.unique()) == [1, 2]
    assert 8 < life < 99
