"""`--aggregate` against pandas."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cardume.cli import main
from support import SAMPLES, blobs

pytestmark = pytest.mark.usefixtures("without_spark")
IN_PANDAS = {"mean": "mean", "sum": "sum", "min": "min", "max": "max", "count_distinct": "nunique"}


def aggregated(folder, source, terms, words="dbscan --features x --eps 1 --min-points 1", *more):
    command, *options = words.split()
    arguments = [command, source, folder / "out", *options, "--aggregate", terms, *more]
    assert main([*arguments, "--overwrite"]) == 0
    return pd.read_parquet(folder / "out/clusters").set_index("cluster")


def assert_as_in_pandas(folder, terms):
    rows, clusters = (pd.read_parquet(folder / name) for name in ("rows", "clusters"))
    by_cluster = rows[rows.cluster >= 0].groupby("cluster")
    for function, column in terms:
        expected = by_cluster[column].agg(IN_PANDAS[function]).loc[clusters.cluster]
        pd.testing.assert_series_equal(
            clusters[f"{function}_{column}"],
            expected.reset_index(drop=True),
            check_names=False,
            check_dtype=False,
            rtol=1e-6,
        )


@pytest.mark.parametrize(
    "words",
    [
        "dbscan --eps 0.4",
        "kmeans --k 5",
        "kmeans --k 2 --group-by flag",
        "kmedoids --k 3",
        "mixture --k 2",
        "hdbscan",
        "mst --k 40",
        "hierarchical --k 40",
        "spectral --k 3",
    ],
)
def test_every_method_with_nulls_and_invalid_rows(tmp_path, words):
    random = np.random.default_rng(0)
    points = blobs(600)
    points[::50] = np.nan

    def with_nulls(values):
        return pa.array(values, mask=(random.random(600) < 0.3) | (points[:, 0] > 15))

    columns = {
        "real": with_nulls(np.where(random.random(600) < 0.1, np.nan, random.normal(size=600))),
        "whole": with_nulls(random.integers(-9, 9, 600, np.int8)),
        "wait": with_nulls(random.integers(99, size=600).astype("m8[ms]") * 1000),
        "flag": random.random(600) < 0.5,
        "word": random.choice(["a", "b", "é", ""], 600),
        "seen": with_nulls(random.integers(10**9, size=600).astype("M8[s]")),
    }
    pq.write_table(
        pa.table({"x": points[:, 0], "y": points[:, 1], **columns}), tmp_path / "in.parquet"
    )
    terms = [(function, column) for function in IN_PANDAS for column in ("real", "whole", "flag")]
    terms += [(f, column) for f in ("min", "max", "count_distinct") for column in ("word", "seen")]
    terms += [("sum", "wait"), ("max", "wait"), ("min", "x")]
    text = ", ".join(f"{function}({column})" for function, column in terms)
    aggregated(tmp_path, tmp_path / "in.parquet", text, f"{words} --features x,y --on-invalid keep")
    assert_as_in_pandas(tmp_path / "out", terms)


def test_the_harbour(tmp_path):
    words = "dbscan --features lat,lon --metric haversine --eps 25m --min-points 20"
    terms = "mean(speed),count_distinct(vessel),max(seen)"
    aggregated(tmp_path, SAMPLES / "ais_ny_harbor.parquet", terms, words)
    assert_as_in_pandas(
        tmp_path / "out", [("mean", "speed"), ("count_distinct", "vessel"), ("max", "seen")]
    )


def test_text_as_people_save_it(tmp_path):
    lines = [
        "Sales",
        "",
        "x;Total (net, EUR);Day;Shop",
        "1;9,5;13/01/2024; Rio",
        "1;1.010,25;02/03/2024;Rio",
        "1;n/a;;",
        "9;;01/12/2023;Sé",
    ]
    (tmp_path / "in.csv").write_text("\n".join(lines))
    terms = "SUM(total (net, eur)), Max( Total (net, EUR) ),max(day),count_distinct(shop)"
    found = aggregated(
        tmp_path,
        tmp_path / "in.csv",
        terms,
        "dbscan --features x --eps 1 --min-points 1 --missing n/a",
    )
    assert list(found["sum_Total (net, EUR)"]) == [1019.75, 0]
    assert found["max_Total (net, EUR)"][0] == 1010.25
    assert list(found.max_Day) == [datetime.datetime(2024, 3, 2), datetime.datetime(2023, 12, 1)]
    assert list(found.count_distinct_Shop) == [1, 1]


def test_exact_sums_fields_and_added_columns(tmp_path):
    table = {
        "x": [0.0, 1.0],
        "big": [2**60, 1],
        "price": pa.array([Decimal("9.99")] * 2, pa.decimal128(3, 2)),
        "car": [{"seats": 2}, {"seats": 5}],
    }
    pq.write_table(pa.table(table), tmp_path / "in.parquet")
    terms = "sum(big),sum(price),mean(car.seats),max(distance)"
    found = aggregated(tmp_path, tmp_path / "in.parquet", terms, "kmeans --features x --k 1")
    assert list(found.iloc[0, -4:]) == [2**60 + 1, Decimal("19.98"), 3.5, 0.5]


def test_a_cluster_without_rows_and_a_result_without_clusters(tmp_path):
    pd.DataFrame({"x": [0.0, 9.0], "v": [1, 2]}).to_parquet(tmp_path / "in.parquet")
    terms = "mean(v),sum(v),count_distinct(v)"
    none = aggregated(tmp_path, tmp_path / "in.parquet", terms, "dbscan --features x --eps 1")
    assert (len(none), list(none)[-3:]) == (0, ["mean_v", "sum_v", "count_distinct_v"])
    assert (
        main(
            [
                "kmeans",
                tmp_path / "in.parquet",
                tmp_path / "m",
                "--features",
                "x",
                "--k",
                2,
                "--save-model",
            ]
        )
        == 0
    )
    pd.DataFrame({"x": [1.0], "v": [7]}).to_parquet(tmp_path / "in.parquet")
    found = aggregated(tmp_path, tmp_path / "in.parquet", terms, f"predict --model {tmp_path}/m")
    np.testing.assert_array_equal(found.iloc[:, -3:], [[7, 7, 1], [np.nan, 0, 0]])


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("avg(big)", "the functions are mean, sum"),
        ("mean(big", "terms such as mean(speed)"),
        ("", "terms such as mean(speed)"),
        ("mean(bog)", "there is no column 'bog'"),
        ("mean(word)", "cannot take the mean of 'word'"),
        ("max(tags)", "holds array<bigint>"),
        ("sum(big)", "too large for a whole number"),
        ("max(day)", "--date-order"),
    ],
)
def test_what_cannot_be_aggregated_is_named(tmp_path, capsys, terms, cause):
    rows = {"x": [1.0] * 3, "big": 2**62, "word": "a", "tags": [[1]] * 3, "day": "01/02/2024"}
    pd.DataFrame(rows).to_parquet(tmp_path / "in.parquet")
    options = ["--features", "x", "--k", 1, "--aggregate", terms]
    assert main(["kmeans", tmp_path / "in.parquet", tmp_path / "out", *options]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "out").exists()
