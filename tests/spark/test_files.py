"""Files that Spark lists and splits. The many ways to save one are in test_text_files.py."""

import gzip

import numpy as np
import pandas as pd
import pytest
from cardume import local
from support import blobs

CLEAN = 'zip,x,y,note\n00731,1.5,-2.25,São Tomé\n00732,1.75,-2.5,"€5, ""net"""\n10001,1234.5,8,\n'
EUROPEAN = (
    'zip;x;y;note\n00731;1,5;-2,25;São Tomé\n00732;1,75;-2,5;"€5, ""net"""\n10001;1.234,5;8;\n'
)
EXPECTED = [
    ["00731", 1.5, -2.25, "São Tomé", 0, "core"],
    ["00732", 1.75, -2.5, '€5, "net"', 0, "core"],
    ["10001", 1234.5, 8.0, None, -1, "noise"],
]
OPTIONS = "--features x,y --eps 1 --min-points 2"


@pytest.fixture
def clustered(cardume, tmp_path):
    def run(content, *options, name="input.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return cardume("dbscan", tmp_path / name, OPTIONS, "--overwrite", *options)

    return run


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean", marks=pytest.mark.short),
        pytest.param(
            EUROPEAN.replace("\n", "\r\n").encode("cp1252"), id="excel", marks=pytest.mark.short
        ),
        pytest.param(EUROPEAN.replace(";", "\t").encode("utf-16"), id="utf-16"),
        pytest.param(("\ufeff" + CLEAN).encode("utf-16-be"), id="utf-16-be"),
        pytest.param(CLEAN.replace("\n", "\r").encode("utf-8-sig"), id="bom and cr"),
    ],
)
def test_saved_forms(clustered, content):
    assert clustered(content).table().to_numpy(object, na_value=None).tolist() == EXPECTED


def test_gzip_json_orc_and_names_without_a_suffix(spark, cardume, clustered, tmp_path):
    assert (
        clustered(gzip.compress(CLEAN.encode()), name="a.csv.gz")
        .table()
        .to_numpy(object, na_value=None)
        .tolist()
        == EXPECTED
    )
    assert (
        clustered(CLEAN, name="export").table().to_numpy(object, na_value=None).tolist() == EXPECTED
    )
    table = pd.DataFrame(EXPECTED, columns=["zip", "x", "y", "note", "cluster", "role"])
    lines = table.iloc[:, :4].to_json(orient="records", lines=True)
    for content in (
        lines,
        lines.replace("1.75", '"1.75"'),
        table.iloc[:, :4].to_json(orient="records", indent=1),
    ):
        assert (
            clustered(content, name="a.json")
            .table()[table.columns]
            .to_numpy(object, na_value=None)
            .tolist()
            == EXPECTED
        )
    assert clustered(lines + "{broken\n", name="a.jsonl").refused("a.jsonl")
    spark.createDataFrame(table.iloc[:, :4]).coalesce(1).write.orc(str(tmp_path / "orc"))
    assert (
        cardume("dbscan", tmp_path / "orc", OPTIONS, "--overwrite")
        .table()
        .to_numpy(object, na_value=None)
        .tolist()
        == EXPECTED
    )


@pytest.mark.parametrize(
    ("content", "causes"),
    [
        ('x,y\n"1,234",2\n"5,678",3\n', ["'1,234'", "--decimal"]),
        ("x,y,z\n1,2,a\n3,4\n5,6,c\n", ["line 3", "2 cell"]),
        ("x,y\n1,2\n3,***\n", ["'y'", "'***'"]),
        ("", ["input.csv"]),
    ],
)
def test_what_is_unclear_is_named(clustered, content, causes):
    assert clustered(content).refused(*causes)


def test_a_header_alone(clustered):
    assert list(clustered("x,y,z\n").table().columns) == ["x", "y", "z", "cluster", "role"]


def test_options_override_guesses(clustered):
    content = "x:y:z\nx:y:Жук\n1:2:3\n".encode("koi8-r")
    run = clustered(content, "--separator : --encoding koi8-r --header-line 2")
    assert list(run.table().columns[:3]) == ["x", "y", "Жук"]


def test_missing_markers_and_words(clustered, cardume, parquet):
    content = "x,y,z\n1,2,-200\n-200.0,2,***\n1,***,a\n"
    rows = clustered(content, "--missing -200 --missing *** --on-invalid keep").table()
    assert (list(rows.cluster.isna()), list(rows.z), rows.x.isna().sum()) == (
        [False, True, True],
        ["-200", "***", "a"],
        1,
    )
    assert list(clustered(content, "--on-invalid keep").table().y) == ["2", "2", "***"]
    run = cardume(
        "dbscan",
        parquet([1.0, -200]),
        "--features x0 --eps 1 --missing -200 --on-invalid keep --overwrite",
    )
    assert run.table().sort_values("id")[["x0", "role"]].to_numpy(
        object, na_value=None
    ).tolist() == [
        [1, "noise"],
        [-200, None],
    ]


@pytest.mark.short
def test_a_folder_of_unlike_files(cardume, tmp_path):
    for day, content in {
        "01": "x,y\n1,2\n",
        "02": "Title\ny,X\n4,3\n",
        "03": "x,y,z\n5,6,7\n",
    }.items():
        (tmp_path / f"in/day={day}").mkdir(parents=True)
        (tmp_path / f"in/day={day}/part.csv").write_text(content)
    assert cardume("dbscan", tmp_path / "in", OPTIONS).refused("part.csv", "'z'")
    rows = (
        cardume("dbscan", tmp_path / "in", OPTIONS, ["--where", "day < '03'"])
        .table()
        .sort_values("day")
    )
    assert rows[["x", "y", "day"]].to_numpy(object, na_value=None).tolist() == [
        [1, 2, "01"],
        [3, 4, "02"],
    ]
    assert (
        len(cardume("dbscan", tmp_path / "in/day=0[12]/*.csv", OPTIONS, "--overwrite").table()) == 2
    )
    (tmp_path / "in/day=01/other.json").write_text("{}")
    assert cardume("dbscan", tmp_path / "in", OPTIONS).refused("mixes", "other.json")


def test_parquet_files_with_more_columns_lose_none(cardume, parquet):
    folder = parquet([1.0, 2.0])
    pd.DataFrame({"id": [2], "x0": [3.0], "late": ["new"]}).to_parquet(folder / "2.parquet")
    assert list(cardume("dbscan", folder, "--features x0 --eps 1").table().late.dropna()) == ["new"]


@pytest.mark.short
def test_where(clustered, cardume, parquet):
    run = clustered(EUROPEAN, ["--where", "x < 2 AND zip LIKE '007%' AND y > -2.3"])
    assert run.table().iloc[:, :4].to_numpy(object, na_value=None).tolist() == [EXPECTED[0][:4]]
    source = parquet(blobs(50))
    assert (
        len(
            cardume(
                "dbscan", source, "--features x* --eps 1 --overwrite", ["--where", "id < 7"]
            ).table()
        )
        == 7
    )
    assert cardume("dbscan", source, "--features x* --eps 1", ["--where", "day = 1"]).refused(
        "--where", "day"
    )


@pytest.mark.parametrize("late", ["plain", "two\nlinés"])
@pytest.mark.slow
def test_a_large_file_is_split_unless_a_part_cannot_be_read_alone(cardume, tmp_path, late):
    points = blobs(260_000)
    table = pd.DataFrame(points, columns=["x", "y"]).assign(id=range(len(points)), note="a")
    table.loc[100_000:, "note"] = late
    table.to_csv(tmp_path / "large.csv", index=False, encoding="cp1252")
    run = cardume("dbscan", tmp_path / "large.csv", "--features x,y --eps 0.03")
    rows = run.table().astype({"id": int}).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(rows[table.columns], table, check_exact=True)
    np.testing.assert_array_equal(rows.cluster, local.dbscan(points, 0.03).labels)
    assert (len(list(run.folder.glob("rows/part*"))) == 1) == ("\n" in late)


@pytest.fixture
def small_splits(spark):
    spark.conf.set("spark.sql.files.maxPartitionBytes", "16384")
    yield
    spark.conf.unset("spark.sql.files.maxPartitionBytes")


@pytest.mark.usefixtures("small_splits")
def test_a_split_within_quotes_is_noticed_under_where(clustered):
    # Each line of the long cell would pass for a row.
    note = "a" + "\n7,7,b" * 4_000
    content = "x,y,note\n" + "1,2,a\n" * 2_500 + f'3,4,"{note}"\n5,6,c\n'
    assert list(clustered(content, ["--where", "x > 1"]).table().note) == [note, "c"]


def test_csv_as_spark_writes_it(spark, cardume, tmp_path):
    notes = ["a,b\\", 'say "hi"', "C:\\a,b", "C:\\a", "a\\", '\\"']
    frame = spark.createDataFrame(pd.DataFrame({"x": range(6), "y": 0, "note": notes}))
    frame.coalesce(1).write.csv(str(tmp_path / "in"), header=True)
    assert list(cardume("dbscan", tmp_path / "in", OPTIONS).table().sort_values("x").note) == notes


def test_an_edge_list_without_a_header(cardume, tmp_path):
    (edges := tmp_path / "out.pairs").write_text("% sym unweighted\n0 1\n1 2\n3 4\n")
    assert cardume("spectral", edges, "--edges 0,1 --k 2").refused("--header-line 0")
    rows = cardume("spectral", edges, "--edges _c0,_c1 --k 2 --header-line 0").table()
    assert sorted(rows.cluster.value_counts()) == [2, 3]
