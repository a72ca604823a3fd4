"""Text files as people save them, read without Spark."""

import bz2
import csv
import gzip
import io
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cardume import local
from cardume.data.number_format import NumberFormat
from cardume.data.times import TimeParser
from cardume.errors import InputError
from cardume.io.read.splits import InputFile
from cardume.io.read.text import encoding
from cardume.io.read.text.csv_files import read_delimited_files
from cardume.io.read.text.dialect import ReadOptions, inspect_head
from cardume.io.read.text.json_files import read_json_files
from cardume.io.read.text.records import parse_piece
from cardume.io.read.text.unreadable import refuse_unreadable
from cardume.options.shared import METRIC
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow.fs import LocalFileSystem
from support import REAL_DATA, needs_real_data

CLEAN = 'zip,x,y,note\n00731,1.5,-2.25,São Tomé\n00732,1.75,-2.5,"€5, ""net"""\n10001,1234.5,8,\n'
EUROPEAN = (
    'zip;x;y;note\n00731;1,5;-2,25;São Tomé\n00732;1,75;-2,5;"€5, ""net"""\n10001;1.234,5;8;\n'
)
EXPECTED = [
    ["00731", 1.5, -2.25, "São Tomé"],
    ["00732", 1.75, -2.5, '€5, "net"'],
    ["10001", 1234.5, 8.0, None],
]
SPARK_PART = "part-00000-0a1b-c000.csv"
FILLER = "1,2,a\n" * 3_000  # more than the head


def listed(path, **keys):
    return InputFile(LocalFileSystem(), str(path), path.as_uri(), 0, None, keys)


def whole(table):
    return pa.Table.from_batches(table.read(), table.schema)


def rows_of(table):
    return [list(row.values()) for row in table.to_pylist()]


@pytest.fixture
def save(tmp_path):
    def run(content, name="input.csv", **keys):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return listed(tmp_path / name, **keys)

    return run


@pytest.fixture
def read(save):
    """Return the rows of a file, with the columns x and y as numbers."""

    def run(content, name="input.csv", wanted="x,y", **options):
        opened = read_delimited_files([save(content, name)], ReadOptions(**options), [wanted])
        table = whole(opened)
        for at, column in enumerate(table.column_names):
            if column.lower() in ("x", "y"):
                parsed = opened.number_formats[at].parse(table[at].combine_chunks())
                table = table.set_column(at, column, parsed.numbers)
        return rows_of(table)

    return run


FORMS = {
    "clean": CLEAN,
    "excel": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": EUROPEAN.replace(";", "\t").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "bom and cr": CLEAN.replace("\n", "\r").encode("utf-8-sig"),
    "title and empty rows": "Survey 2024;;;\nPlace:;Natal\n\n" + EUROPEAN + ";;;\n;;\n\n",
    "comment": "# made by hand, in 2024\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "one trailing separator": CLEAN.replace("é\n", "é,,\n"),
    "spaces and case": CLEAN.replace("zip,x,y", "zip, X ,Y").replace(",1.5,", ", 1.5 ,"),
    "as spark writes": CLEAN.replace('""net""', '\\"net\\"'),
    "spaces after separators": EUROPEAN.replace(";", "; "),
    "bars": EUROPEAN.replace(";", "|"),
    "as in accounts": CLEAN.replace("-2.25", "(2.25)").replace("-2.5", "2.5-"),
    "units": CLEAN.replace("note\n", "note\n,km,m/s,\n"),
    "units in brackets": EUROPEAN.replace("note\n", "note\n[-];[°C];(kg);text\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms(read, form):
    assert read(FORMS[form]) == EXPECTED


@pytest.mark.parametrize(("name", "pack"), [("A.CSV.GZ", gzip.compress), ("a.bz2", bz2.compress)])
def test_compressed_files(read, name, pack):
    assert read(pack(CLEAN.encode()), name) == EXPECTED
    with pytest.raises(InputError, match="cannot be unpacked"):
        read(CLEAN, name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('x,y\n"1,234",2\n"5,678",3\n', "'1,234'.*--decimal"),
        ("x;y\n1.234;2,5\n5.678;3,5\n", "'1.234'.*--decimal"),
        ("x,y,z\n1,2,a\n3,4\n5,6,c\n", "line 3, '3,4', has 2 cell"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3, '3,4,5'"),
        ('x,y,z\n1,2,"a\n3,4,b\n', "never closed, in the row on line 2"),
        ('x,y,z\n1,2,"\n' + "1,2,a\n" * 12 + '3,4,"\n', "stray quote on line 2 .* line 15"),
        ('x,z,y\n1,"big,2\n3,a,4\n5,"b",6\n', "stray quote on line 2 .* line 4"),
        (f'x,y,z\n{FILLER}1,2,"say \\"hi\\""\n', "--quote-escape backslash"),
        ("x,,y\n" + "1,,2\n" * 3_000 + "1,a,2\n", "line 3002 has 'a' in column 2"),
        ("1,2\n3,4\n", "line 1 holds numbers.*--header-line 0"),
        ("x,y,y\n1,2,3\n", "named 'y'"),
        ("n,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "'Total'.*--last-row"),
        ("", "empty"),
    ],
    ids=lambda value: value[:24],
)
def test_what_is_unclear_is_named(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_options_override_guesses(read):
    assert read("n,x,y\na,1,2\nTotal,4,6\n", last_row="total") == [["a", 1, 2]]
    assert read("n,x,y\na,1,2\nTotal,4,6\n", last_row="data")[1] == ["Total", 4, 6]
    assert read("x;y\n1.234;2\n", decimal="comma") == [[1234, 2]]
    assert read("x;y\n1.234;2\n", decimal="point") == [[1.234, 2]]
    content = "x:y:z\nx:y:Жук\n1:2:ж\n".encode("koi8-r")
    assert read(content, separator=":", encoding="koi8-r", header_line=2) == [[1, 2, "ж"]]
    assert read("0,1\n2,3\n", wanted="0,1", header_line=1) == [["2", "3"]]
    assert read('x,y,z\n1,2,"\na,b\n"\n', quote_escape="double") == [[1, 2, "\na,b\n"]]


@pytest.mark.parametrize(
    ("content", "wanted", "rows"),
    [
        ("x,y,z\n", "x,y", []),
        ("x\n1,5\n2,25\n", "x", [[1.5], [2.25]]),
        ("my size\n1\n2\n", "my*", [["1"], ["2"]]),
        ('x  y\tz\n 1 2 "a  b"\n3\t4 c \n', "x,y", [[1, 2, "a  b"], [3, 4, "c"]]),
        ("x,y\nNA,NA\n1,2\n", "x,y", [[None, None], [1, 2]]),
        ("x,y\nlost,#N/A\n1,2\n", "x,y", [[None, None], [1, 2]]),
        ("tag,x,y\n# a,1,2\n", "x,y", [["# a", 1, 2]]),
        ("name,2019,2020\na,1,2\n", "2019,2020", [["a", "1", "2"]]),
        ("a,A\n1,2\n", "a", [["1", "2"]]),
        ('x,y,z\n1,2,5" nail\n3,4,"a\nb"\n', "x,y", [[1, 2, '5" nail'], [3, 4, "a\nb"]]),
        ('x,y,z\n1,2,"C:\\"\n3,4,"\\\\a"\n', "x,y", [[1, 2, "C:\\"], [3, 4, "\\\\a"]]),
    ],
)
def test_rows_that_look_like_something_else(read, content, wanted, rows):
    assert read(content, wanted=wanted) == rows


@pytest.mark.parametrize(
    "content",
    [
        "0 1\n0 2\n10 2\n",
        "# Directed graph, of 4 nodes\n# FromNodeId\tToNodeId\n0\t1\n0\t2\n10\t2\n",
        "% sym unweighted\n%3 4 4\n0 1 \n0  2\n% more\n 10\t2\n",
        "0,1\r\n0,2\r\n10,2",
    ],
)
def test_edge_lists_without_a_header(read, content):
    assert read(content, wanted="_c0,_c1", header_line=0) == [["0", "1"], ["0", "2"], ["10", "2"]]
    for wanted in ("0,1", "10,2", "_c0,_c1", "source,target"):
        with pytest.raises(InputError, match=r"could be data.*--header-line 0"):
            read(content, wanted=wanted)


def test_nodes_with_names(read):
    content = "# tags\nann bob\n#cats ann\n"
    assert read(content, wanted="_c0,_c1", header_line=0) == [["ann", "bob"], ["#cats", "ann"]]
    with pytest.raises(InputError, match="line 2 could be data"):
        read(content, wanted="_c0,_c1")


def test_files_may_differ_in_title_order_and_encoding(save):
    files = [
        save("", "0.csv", day="00"),
        save("x,y\n1,é\n", "1.csv", day="01", x="hidden"),
        save("Title\ny,X\nã,3\n".encode("cp1252"), "2.csv", day=None),
    ]
    table = whole(read_delimited_files(files, ReadOptions(), ["x"]))
    assert table.to_pydict() == {"x": ["1", "3"], "y": ["é", "ã"], "day": ["01", None]}
    opened = read_delimited_files([*files, save("x,y,z\n", "3.csv")], ReadOptions(), ["x"])
    with pytest.raises(InputError, match=r"3\.csv: it has a column 'z'"):
        opened.read()


def in_pieces(content, cuts=(), name="input.csv", **options):
    """Return the rows of a file that arrives line by line, and is split before the lines `cuts`."""
    lines = content.splitlines(keepends=True)
    dialect, _ = inspect_head(b"".join(lines[:2_000]), name, ReadOptions(**options), ["x"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoding, "BLOCK_BYTES", 1 + len(content) // 5)
        return [
            row
            for start, stop in pairwise([0, *cuts, len(lines)])
            for batch in parse_piece(lines[start:stop], dialect, name, start == 0, not cuts)
            for row in rows_of(batch)
        ]


def test_a_file_has_one_encoding():
    start, good, stray = f"x,y,z\n{FILLER}".encode(), "1,2,São\n".encode(), b"1,2,caf\xe9\n"
    assert in_pieces(start + stray + b"1,2,\x80\x81\n")[-2:] == [
        ["1", "2", "café"],
        ["1", "2", "€\x81"],
    ]
    assert in_pieces(start + "1,2,„Fuß“ für Bär\n".encode("cp1252"))[-1][2] == "„Fuß“ für Bär"
    for content, line in [
        (start + good + FILLER.encode() + stray, 6003),
        (start + stray + FILLER.encode() + good, 3002),
        (start + stray + FILLER.encode() + "1,2,Жук\n".encode(), 3002),
        (b"x,y,z\n" + stray + good, 2),
    ]:
        with pytest.raises(InputError, match=f"line {line} has the byte 0xE9"):
            in_pieces(content)


@pytest.mark.parametrize(
    "late", [b"1,2,caf\xe9\n1,2,b\n", b"1,2,Total\n1,2,b\n", b'1,2,"a\n1,2,b"\n']
)
def test_a_part_refuses_what_only_the_whole_file_settles(late):
    content = f"x,y,z\n{FILLER}".encode() + late
    assert len(in_pieces(content, last_row="total")) == (3_001 if b'"' in late else 3_002)
    with pytest.raises(InputError):
        in_pieces(content, [3_002], last_row="total")


def as_python_writes(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def as_spark_writes(rows):
    def cell(text):
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if set(text) & set(',"\r\n') else text

    return "".join(",".join(map(cell, row)) + "\n" for row in rows)


CELLS = st.text('ab,;"\\\r\n é#', max_size=6)
TABLES = st.lists(st.tuples(st.just("1"), CELLS, CELLS), min_size=1, max_size=8)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(TABLES, st.booleans(), st.integers(2, 12))
def test_round_trip_whole_or_split(rows, is_spark, cut):
    content = (as_spark_writes if is_spark else as_python_writes)([("x", "y", "z"), *rows]).encode()
    expected = [[cell or None for cell in row] for row in rows]
    options = {"quote_escape": "backslash" if is_spark else "double", "separator": ","}
    assert in_pieces(content, **options) == expected
    head = b"".join(content.splitlines(keepends=True)[:cut]).decode()
    ends_a_row = any(
        head
        == (as_spark_writes if is_spark else as_python_writes)([("x", "y", "z"), *rows[:count]])
        for count in range(len(rows) + 1)
    )
    if ends_a_row:
        assert in_pieces(content, [cut], **options) == expected
    else:
        with pytest.raises(InputError):
            in_pieces(content, [cut], **options)


def test_backslashes_as_spark_writes_them(read):
    rows = [["1", "2", cell] for cell in ["a,b\\", 'say "hi"', "C:\\a,b", "C:\\a", "a\\"] * 4]
    assert [row[2] for row in read(as_spark_writes(["xyz", *rows]))] == [row[2] for row in rows]
    assert read(as_spark_writes(["xyz", rows[2]]), SPARK_PART) == [[1, 2, "C:\\a,b"]]
    assert read(CLEAN, SPARK_PART) == EXPECTED


def test_negative_numbers():
    cells = pa.array(["(80.5)", "80.5-", "(1,234.5)", "(-1)", "-1-", "1-2-", "-", "(9)"])
    parsed = NumberFormat("x", ".", missing=("(9)",)).parse(cells)
    assert parsed.numbers.to_pylist() == [-80.5, -80.5, -1234.5, *[None] * 5]
    assert parsed.unreadable.to_pylist() == ["(-1)", "-1-", "1-2-", "-"]


def test_choices_in_any_letter_case():
    assert METRIC.check("EUCLIDEAN") == "euclidean"
    found = local.dbscan([0, 0, np.nan], 1, 2, metric="Manhattan", scale="NONE", on_invalid="Keep")
    assert list(found.labels) == [0, 0, local.INVALID]
    with pytest.raises(InputError, match="must be one of"):
        METRIC.check(3)


TIMES = {
    "Fri, March 1st, 2024": "2024-03-01",
    "1-Mar-24 1:05 p.m.": "2024-03-01 13:05",
    "1MAR69": "1969-03-01",
    "Sept. 3 68 at 12 AM": "2068-09-03",
    "2024-Mar-01": "2024-03-01",
    "13/3/24\N{NO-BREAK SPACE} 0:00:01,25": "2024-03-13 00:00:01.25",
    "01.03.2024 10:00 GMT+02": "2024-03-01 08:00",
    "20240301T103000.5-0130": "2024-03-01 12:00:00.5",
    "20240301": "2024-03-01",
    "1600/2/29": "1600-02-29",
    **dict.fromkeys(["31/02/2024", "March 2024", "1/2", "2024-03-01 24:00", "1.5", "", "soon"]),
    **dict.fromkeys(["2024-03-01 13:00 pm", "2024-03-01 10.30", "2024-03-01 10:00 EST"]),
}


def test_times_are_the_same_alone_and_in_a_block():
    parser = TimeParser("t", 0, True)
    expected = [
        (datetime.fromisoformat(time[:19]) - datetime(1970, 1, 1)).total_seconds() * 1e6
        + float("0" + time[19:]) * 1e6
        if time
        else np.nan
        for time in TIMES.values()
    ]
    np.testing.assert_array_equal(parser.read(pa.array(list(TIMES))).values, expected)
    np.testing.assert_array_equal([parser.read(pa.array([t])).values[0] for t in TIMES], expected)
    assert np.isnan(parser.read(pa.array([None, "soon"])).values).all()


JSON_ROWS = [
    '{"x": 1, "day": "2024-03-01", "at": {"lon": 2, "lat": 1.5}, "v": [1, 2], "none": null}',
    '{"x": 2.5, "ok": true, "id": 7, "empty": {}}',
]


@pytest.mark.parametrize("content", ["\n".join(JSON_ROWS), "\ufeff[" + ",\n".join(JSON_ROWS) + "]"])
def test_json(save, content):
    files = [save(gzip.compress(content.encode()), "a.json.gz", k="1"), save('{"id": 8}', "b.json")]
    table = whole(read_json_files(files, ReadOptions()))
    assert table.schema == pa.schema(
        {
            "at": pa.struct({"lat": pa.float64(), "lon": pa.int64()}),
            "day": pa.string(),
            "id": pa.int64(),
            "none": pa.string(),
            "ok": pa.bool_(),
            "v": pa.list_(pa.int64()),
            "x": pa.float64(),
            "k": pa.string(),
        }
    )
    assert rows_of(table) == [
        [{"lat": 1.5, "lon": 2}, "2024-03-01", None, None, None, [1, 2], 1, "1"],
        [None, None, 7, None, True, None, 2.5, "1"],
        [None, None, 8, None, None, None, None, None],
    ]


def test_json_of_mixed_kinds_and_long_ids(save):
    opened = read_json_files([save('{"x": 1.50}\n{"x": "2"}\n{"x": [true]}')], ReadOptions())
    assert (rows_of(whole(opened)), list(opened.number_formats)) == (
        [["1.50"], ["2"], ["[true]"]],
        [0],
    )
    opened = read_json_files([save(f'{{"id": {2**64 + 1}}}')], ReadOptions())
    assert rows_of(whole(opened)) == [[Decimal(2**64 + 1)]]
    with pytest.raises(InputError, match=r"a\.jsonl: line 2 is broken"):
        read_json_files([save('{"x": 1}\n{broken\n', "a.jsonl")], ReadOptions())


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (b"PK\x03\x04", "workbook"),
        (b"SQLite format 3\0".ljust(68) + b"GPKG", "GeoPackage"),
        (b"SQLite format 3\0", "SQLite"),
        (b'{\n"type": "FeatureCollection",\n"features": [', "GeoJSON"),
        ('{"x": 1}\n'.encode("utf-16"), "JSON in UTF-16"),
    ],
)
def test_other_formats_are_named(head, cause):
    for table in (CLEAN.encode("utf-16"), b'{"x": 1, "area": {"type": "FeatureCollection"}}'):
        refuse_unreadable(table, "export", ReadOptions())
    with pytest.raises(InputError, match=cause):
        refuse_unreadable(head, "export", ReadOptions())


def test_reading_text_needs_no_spark():
    program = "import sys, cardume.io.read.text.json_files; assert 'pyspark' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


RAW = {
    "AirQualityUCI.csv": (["CO(GT)", "T"], "-200", 9357, {"sep": ";", "decimal": ","}),
    "CatalogoEstacoesAutomaticas.csv": (
        ["VL_LATITUDE", "VL_LONGITUDE"], None, 566, {"sep": ";", "decimal": ","},
    ),
    "INMET_CO_DF_A001_BRASILIA_01-01-2024_A_30-06-2024.CSV": (
        ["PRECIPITAÇÃO TOTAL, HORÁRIO (mm)", "RADIACAO GLOBAL (Kj/m²)"],
        None, 4368, {"sep": ";", "decimal": ",", "encoding": "latin-1", "skiprows": 8},
    ),
    "informacion_estaciones_red_calidad_aire.csv": (["LONGITUD", "LATITUD"], None, 24, {"sep": ";"}),
    "Police_Stations.csv": (["LATITUDE", "LONGITUDE"], None, 23, {}),
    "GLB.Ts+dSST.csv": (["Jan", "Dec", "D-N"], "***", 143, {"skiprows": 1}),
}  # fmt: skip


@needs_real_data
@pytest.mark.parametrize("name", RAW)
def test_real_files(name):
    features, marker, count, options = RAW[name]
    path = REAL_DATA / "raw" / name
    opened = read_delimited_files(
        [listed(path)], ReadOptions(missing=marker and [marker]), features
    )
    table = whole(opened)
    numbers = pd.read_csv(path, na_values=marker, **options).dropna(how="all")
    text = pd.read_csv(path, dtype=str, keep_default_na=False, **options).iloc[:count]
    text = text[[column for column in text if not column.startswith("Unnamed")]]
    assert table.column_names == [column.strip() for column in text]
    np.testing.assert_array_equal(table.to_pandas().fillna(""), text)
    for feature in features:
        number_format = opened.number_formats[table.column_names.index(feature)]
        found = number_format.parse(table[feature].combine_chunks()).numbers.to_pandas()
        np.testing.assert_allclose(found, numbers[feature].replace(-200, np.nan), rtol=1e-14)
