"""What earlier releases stored must open, whole."""

import json
import shutil

import cardume as package
import pandas as pd
import pytest
from cardume import local
from cardume.cli import main
from scipy import sparse
from support import ROOT, SAMPLES

STORED = ROOT / "tests" / "stored"
IRIS = SAMPLES / "iris_fisher.csv"


def each(pattern):
    folders = sorted(path.parent for path in STORED.glob(pattern))
    assert folders
    return pytest.mark.parametrize(
        "folder", folders, ids=lambda path: str(path.relative_to(STORED))
    )


def stored_rows(folder):
    read = {
        ".parquet": pd.read_parquet,
        ".csv": pd.read_csv,
        ".json": lambda file: pd.read_json(file, lines=True, precise_float=True),
    }
    return pd.concat(read[file.suffix](file) for file in (folder / "rows").glob("part-*"))


def labels_by(rows, *columns):
    return sorted(rows[[*columns, "cluster"]].itertuples(index=False, name=None))


@each("*/*/model")
def test_a_model_labels_its_rows_as_it_did(cardume, without_spark, folder):
    rows = cardume("predict", IRIS, ["--model", folder]).table()
    assert labels_by(rows, "petal_length", "petal_width") == labels_by(
        stored_rows(folder), "petal_length", "petal_width"
    )


@each("*/*/model")
def test_local_loads_a_model(folder):
    rows = stored_rows(folder)
    assert local.load(folder).predict(rows).tolist() == rows.cluster.tolist()


@each("*/sparse-model/model.json")
def test_a_sparse_model_labels_its_rows_as_it_did(folder):
    rows = sparse.diags_array([1.0, 2, 3, 9], shape=(4, 100_000))
    assert local.load(folder).predict(rows).tolist() == [0, 0, 0, 1]


@each("*/*/tree")
def test_a_tree_is_cut_as_it_was(cardume, folder):
    rows = cardume("cut", folder, "--k 3").table()
    assert labels_by(rows, "leaf") == labels_by(stored_rows(folder), "leaf")


@each("*/*/rows")
def test_a_result_gets_its_report(without_spark, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "result")
    assert main(["report", str(copy)]) == 0
    summary = json.loads((folder / "summary.json").read_text())
    assert len(stored_rows(folder)) == summary["rows"]
    assert (
        f"<dd>{summary.get('edges', summary['rows']):,}</dd>" in (copy / "report.html").read_text()
    )


@each("*/stages/*/metadata")
def test_a_stage_loads(spark, folder):
    stage = getattr(package, folder.name).load(str(folder))
    assert stage.getFeaturesCol() == ["petal_length", "petal_width"]
    if (expected := folder.with_suffix(".csv")).exists():
        iris = spark.read.csv(str(IRIS), header=True, inferSchema=True)
        assert (
            stage.transform(iris).toPandas().prediction.tolist()
            == pd.read_csv(expected).prediction.tolist()
        )
