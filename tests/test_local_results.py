"""`cardume.local` on named columns gives what the command gives, and their models are one."""

import gc
import json
import pickle
import subprocess
import sys
import tracemalloc
import weakref
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cardume import local
from cardume.cli import main
from cardume.errors import InputError
from cardume.local.sources import points
from cardume.methods.dbscan.settings import DBSCANSettings
from cardume.spelling import as_flag
from support import blobs

XY = ["x", "y"]
WITH_MODEL = {
    "dbscan": {
        "features": XY,
        "eps": 0.4,
        "weight": "w",
        "aggregate": "mean(w),count_distinct(ship)",
    },
    "dbscan in time": {"features": XY, "eps": 1, "group_by": "ship", "time": "t", "time_eps": "9h"},
    "dbscan on the globe": {"features": ["lon", "lat"], "eps": "40km", "outlines": True},
    "hdbscan": {"features": "vector", "min_cluster_size": 15},
    "kmeans": {"features": ["at.*", "flag", "t"], "k": 3, "scale": "standard"},
    "kmeans by group": {"features": XY, "k": 2, "group_by": ["ship", "flag"]},
    "bisecting": {"features": "vector", "k": 5, "metric": "cosine", "aggregate": "max(distance)"},
    "bisecting by group": {"features": XY, "k": 3, "group_by": "ship"},
    "kmedoids": {"features": XY, "k": 3},
    "mixture": {"features": XY, "k": 2},
}
RUNS = WITH_MODEL | {
    "hierarchical": {"features": XY, "k": 3},
    "mst": {"features": XY, "k": 3, "aggregate": "min(t)"},
    "spectral": {"features": XY, "k": 3},
}


def make_rows(count=400, shift=0.0):
    x, y = blobs(400)[:count].T + shift
    rows = np.arange(count)
    return pa.table(
        {
            "x": x,
            "y": y,
            "lon": x,
            "lat": y,
            "w": 1.0 + rows % 3,
            "ship": np.array(["ann", "bo"])[rows % 2],
            "flag": rows % 3 == 0,
            "t": np.datetime64("2024-03-01", "us") + rows * np.timedelta64(5, "m"),
            "vector": list(np.column_stack([x, y, x - y]).astype(np.float32)),
            "at": pa.StructArray.from_arrays([x, y], ["east", "north"]),
        }
    )


ROWS, LATER = make_rows(), make_rows(300, 0.2)


def command(name, rows, folder, *words, **options):
    """Run the command on threads, and return its labels, clusters and summary."""
    pq.write_table(rows, source := folder.with_suffix(".parquet"))
    for option, value in options.items():
        text = ",".join(value) if isinstance(value, list) else str(value)
        words += (as_flag(option),) if value is True else (as_flag(option), text)
    assert main([name.split()[0], str(source), str(folder), *map(str, words)]) == 0
    labels = pq.read_table(folder / "rows")["cluster"].to_numpy()
    summary = json.loads((folder / "summary.json").read_text())
    return labels, pq.read_table(folder / "clusters"), summary


def fit(name, rows=ROWS, **others):
    return getattr(local, name.split()[0])(rows, **RUNS[name], **others)


def assert_same_table(ours, theirs):
    assert ours.column_names == theirs.column_names
    pd.testing.assert_frame_equal(ours.to_pandas(), theirs.to_pandas(), check_dtype=False)


@pytest.fixture(params=["arrow", "pandas", "polars"])
def convert(request):
    if request.param == "polars":
        return pytest.importorskip("polars").from_arrow
    return pa.Table.to_pandas if request.param == "pandas" else lambda table: table


@pytest.mark.parametrize("name", RUNS)
def test_a_result_has_what_the_command_writes(name, tmp_path):
    labels, clusters, summary = command(name, ROWS, tmp_path / "out", **RUNS[name])
    polars = pytest.importorskip("polars")
    for rows in (ROWS, ROWS.to_pandas(), polars.from_arrow(ROWS)):
        found = fit(name, rows)
        np.testing.assert_array_equal(found.labels, labels)
        assert_same_table(found.clusters, clusters)
    assert summary.keys() - found.summary.keys() == {"files", "format_version"}
    for key in ("rows", "clusters", "noise", "sse", "engine", "command"):
        assert found.summary.get(key) == summary.get(key)
    assert found.report(tmp_path / "page.html") == (tmp_path / "page.html").read_text("utf-8")
    assert "The points" in found.report()


@pytest.mark.parametrize("name", WITH_MODEL)
def test_a_model_goes_both_ways(name, tmp_path):
    command(name, ROWS, tmp_path / "theirs", "--save-model", **RUNS[name])
    found = fit(name)
    found.save(tmp_path / "ours")
    labels, clusters, summary = command("predict", LATER, tmp_path / "a", model=tmp_path / "theirs")
    _, _, again = command("predict", LATER, tmp_path / "b", model=tmp_path / "ours")
    assert again["drift"] == summary["drift"]
    assert labels.max() > 0

    loaded = local.load(tmp_path / "theirs")
    for model in (
        loaded,
        found,
        pickle.loads(pickle.dumps(found)),
        pickle.loads(pickle.dumps(loaded)),
    ):
        np.testing.assert_array_equal(model.predict(LATER.to_pandas()), labels)
    drift = found.drift(LATER)
    assert drift.summary["drift"] == summary["drift"]
    assert_same_table(drift.clusters, clusters)
    assert "Drift" in drift.report()
    for at in (0, 7, 250):
        (row,) = LATER.slice(at, 1).to_pylist()
        for one in (row, [row], LATER.to_pandas().iloc[at], LATER.slice(at, 1)):
            assert list(loaded.predict(one)) == [labels[at]]


@pytest.mark.parametrize("name", ["dbscan", "kmeans by group", "kmedoids", "bisecting"])
def test_previous_is_a_result_a_model_or_a_path(name, tmp_path):
    command(name, ROWS, tmp_path / "first", "--save-model", **RUNS[name])
    labels, clusters, _ = command(
        name, LATER, tmp_path / "next", previous=tmp_path / "first", **RUNS[name]
    )
    first = fit(name)
    for previous in (first.model, tmp_path / "first", first):
        found = fit(name, LATER, previous=previous)
        np.testing.assert_array_equal(found.labels, labels)
    assert_same_table(found.clusters, clusters)
    assert_same_table(found.changes, pq.read_table(tmp_path / "next/changes"))
    np.testing.assert_array_equal(found.predict(LATER), labels)
    assert list(found.model.numbers) == clusters["cluster"].to_pylist()


def test_arrays_have_keys_and_times_in_their_table(tmp_path):
    X = np.array([[0.0, 0], [0, 1], [np.nan, 0], [0, 0], [0, 1]])
    options = {"group_by": list("aaabb"), "time": [1, 2, 3, 4, 6], "time_eps": 5}
    found = local.dbscan(X, 2, 2, on_invalid="keep", **options)
    table = found.clusters.select(["group_key0", "min_time", "max_time", "center_x1"]).to_pylist()
    assert sorted(tuple(row.values()) for row in table) == [("a", 1, 2, 0.5), ("b", 4, 6, 0.5)]
    found.save(tmp_path / "model")
    loaded = local.load(tmp_path / "model")
    assert list(loaded.predict([0, 0], group_by=["b"], time=[5])) == [found.labels[3]]
    with pytest.raises(InputError, match="if, and only if"):
        loaded.predict([0, 0])
    with pytest.raises(
        InputError, match="groups by text, whole numbers or dates, and the input by b"
    ):
        loaded.predict([0, 0], group_by=[True], time=[5])


def test_saving_replaces_only_a_model_and_only_if_asked(tmp_path):
    local.kmeans([0, 1, 9], 2).save(tmp_path / "model")
    later = local.kmeans([0, 1, 9], 3)
    with pytest.raises(InputError, match="give overwrite"):
        later.save(tmp_path / "model")
    later.save(tmp_path / "model", overwrite=True)
    assert len(local.load(tmp_path / "model").centers) == 3
    with pytest.raises(InputError, match="Cardume did not write"):
        later.save(tmp_path, overwrite=True)
    with pytest.raises(InputError, match="holds no model"):
        local.load(tmp_path / "nothing")


def test_a_graph_s_result_has_its_table_and_report():
    found = local.spectral(edges=[("a", "b"), ("b", "c"), ("d", "e")], k=2)
    for result in (found, pickle.loads(pickle.dumps(found))):
        assert result.clusters.to_pydict() == {"cluster": [0, 1], "size": [3, 2]}
        assert "Spectral" in result.report()


def test_other_columns_are_no_features_by_default(convert):
    rows = convert(ROWS.select(["x", "w", "y", "ship"]))
    found = local.kmeans(rows, 2, weight="w", group_by="ship")
    assert found.model.features == XY
    expected = local.kmeans(blobs(400), 2, weight=ROWS["w"], group_by=ROWS["ship"])
    np.testing.assert_array_equal(found.labels, expected.labels)
    scores = local.evaluate(convert(ROWS.select(["x", "ship", "y"])), "ship")
    assert scores == local.evaluate(blobs(400), ROWS["ship"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["x", "why"]}, "no numeric column matches 'why'.*'lon'"),
        ({"features": ["x", "ship"]}, "column 'ship' holds string"),
        ({"features": ["x", "vector"]}, "array column 'vector' must be the only"),
        ({"features": "x", "weight": "mass"}, "weight: there is no column 'mass'"),
        ({"features": "x", "weight": "y"}, "column 'y' has .* invalid rows, such as the weight -"),
        ({"features": "x", "group_by": ["ship", "fleet"]}, "group_by: there is no column 'fleet'"),
        ({"features": "x", "aggregate": "mean(speed)"}, "no column 'speed'"),
        ({"features": "x", "outlines": True}, "outlines needs two features"),
        ({"features": "ragged"}, "'ragged' holds arrays of unequal length"),
        ({"features": "gaps"}, "column 'gaps' has 200 invalid rows"),
        ({}, "column 'ship' holds string"),
    ],
)
def test_errors_name_the_column(convert, options, message):
    rows = ROWS.append_column("ragged", [[[1.0], [1.0, 2.0]] * 200])
    rows = rows.append_column("gaps", [[[1.0, 2.0], None] * 200])
    rows = rows.set_column(1, "y", [-np.abs(ROWS["y"].to_numpy())])
    with pytest.raises(InputError, match=message):
        local.kmeans(convert(rows), 2, **options)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32618"])
def test_geopandas_points_choose_the_metric(crs, tmp_path):
    geopandas = pytest.importorskip("geopandas")
    lon, lat = (blobs(400) / 100 + [-74, 40.6]).T
    places = geopandas.GeoDataFrame(
        {"n": lon}, geometry=geopandas.points_from_xy(lon, lat), crs=4326
    )
    places = places.to_crs(crs)
    places.to_parquet(tmp_path / "places.parquet")
    rows = pq.read_table(tmp_path / "places.parquet")
    labels, clusters, _ = command("dbscan", rows, tmp_path / "out", features="geometry", eps="300m")
    assert labels.max() > 0
    for given in (places, rows):
        found = local.dbscan(given, "300m", features="geometry")
        np.testing.assert_array_equal(found.predict(places), labels)
        assert_same_table(found.clusters, clusters)
    with pytest.raises(InputError, match="EPSG:3857"):
        found.predict(places.to_crs(3857))
    with pytest.raises(InputError, match="choose among them"):
        local.kmeans(places, 2)
    with pytest.raises(InputError, match="not points"):
        local.kmeans(places.set_geometry(places.to_crs(3857).buffer(1)), 2, features="geometry")


DAYS = [date(2024, 2, day) for day in (13, 14, 15, 27, 28)]
SECONDS = [datetime(2024, 2, day, tzinfo=UTC).timestamp() for day in (14, 27)]


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        np.array(DAYS, "M8[ns]"),
        pa.array(np.array(DAYS, "M8[s]")).cast(pa.timestamp("ms", "Asia/Tokyo")),
        [f"{day:%d/%m/%Y}" for day in DAYS],
        [f"{day:%b %d, %Y}" for day in DAYS],
        [day - date(1970, 1, 1) for day in DAYS],
    ],
)
@pytest.mark.parametrize("flags", [[True] * 3 + [False] * 2, ["TRUE", "yes ", "T", "no", "False"]])
def test_booleans_and_dates_are_features(days, flags, tmp_path):
    rows = pa.table({"day": days, "flag": flags})
    centres = [[SECONDS[0], 1], [SECONDS[1] + 43_200, 0]]
    for given in (rows, rows.to_pandas()):
        assert local.kmeans(given, 2).centers.tolist() == centres
    _, clusters, _ = command("kmeans", rows, tmp_path / "out", features=["day", "flag"], k=2)
    assert clusters.to_pandas()[["center_day", "center_flag"]].values.tolist() == centres
    assert pq.read_table(tmp_path / "out/rows").select([0, 1]) == pq.read_table(
        tmp_path / "out.parquet"
    )


def test_booleans_and_dates_in_csv_stay_text_and_no_glob_takes_them(tmp_path, capsys):
    lines = ["day;paid;x", *(f"{day:%d.%m.%Y};{day.day < 20};1" for day in DAYS)]
    (tmp_path / "in.csv").write_text("\n".join(lines))
    words = ["kmeans", str(tmp_path / "in.csv"), str(tmp_path / "out"), "--overwrite", "--k"]
    assert main([*words, "2", "--features", "day,paid"]) == 0
    assert pq.read_table(tmp_path / "out/clusters")["center_day"][0].as_py() == SECONDS[0]
    assert pq.read_table(tmp_path / "out/rows")["day"][0].as_py() == "13.02.2024"
    assert main([*words, "1", "--features", "*"]) == 0
    assert "center_day" not in pq.read_table(tmp_path / "out/clusters").column_names
    (tmp_path / "in.csv").write_text("day,x\n01/02/2024,1\n03/04/2024,1\n")
    assert main([*words, "1", "--features", "day"]) == 2
    assert "order of day, month and year" in capsys.readouterr().err


def test_an_input_is_copied_at_most_once():
    polars = pytest.importorskip("polars")
    X = np.random.default_rng(0).random((400_000, 6), np.float32)
    columns = pa.table({f"f{axis}": X[:, axis] for axis in range(6)})
    columns = pa.concat_tables([columns[:150_000], columns[150_000:]])
    lists = pa.table({"vector": pa.FixedSizeListArray.from_arrays(X.ravel(), 6)})
    mixed = pd.DataFrame(X).astype({0: np.float64})
    settings = DBSCANSettings(eps=1)
    for given in (
        X,
        np.asfortranarray(X),
        pd.DataFrame(X),
        mixed,
        columns,
        lists,
        polars.from_arrow(lists),
    ):
        tracemalloc.start()
        try:
            matrix = points(given, settings).features.matrix
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        np.testing.assert_array_equal(matrix, X)
        assert peak < 1.2 * matrix.nbytes
    assert np.shares_memory(points(matrix, settings).features.matrix, matrix)


def test_a_model_loads_and_predicts_without_pyspark(tmp_path):
    labels, _, _ = command("dbscan", ROWS, tmp_path / "out", "--save-model", features=XY, eps=0.4)
    program = (
        "import sys; sys.modules['pyspark'] = sys.modules['py4j'] = None;"
        "from cardume import local; import pyarrow.parquet as pq;"
        "print(local.load('out').predict(pq.read_table('out.parquet')).tolist())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env={"PATH": ""}
    )
    assert json.loads(printed) == labels.tolist()


def test_a_result_frees_its_input_as_soon_as_it_is_dropped():
    for method, value in ((local.dbscan, 0.4), (local.kmeans, 3), (local.mst, 3)):
        method(blobs(400), value)  # compiling may hold on to the arguments
        gc.disable()
        try:
            X = blobs(400).copy()
            alive = weakref.ref(X)
            assert len(method(X, value).clusters)
            del X
            assert alive() is None
        finally:
            gc.enable()


def test_a_column_of_embeddings_alone(convert):
    rows = convert(ROWS)
    found = local.kmeans(rows["vector"], 3)
    np.testing.assert_array_equal(found.labels, local.kmeans(rows, 3, features="vector").labels)
    by_text = ROWS.to_pandas().rename(index=str).vector
    for given in (rows["vector"], by_text):
        np.testing.assert_array_equal(found.predict(given), found.labels)
