"""`evaluate`, the sweep, names and drift, on Spark."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from cardume import KMeans, evaluate, local
from cardume.cli import main
from cardume.quality import silhouette
from sklearn import metrics
from support import SAMPLES, blobs


def test_evaluate_a_csv(spark, tmp_path, capsys):
    wine = pd.read_csv(SAMPLES / "wine.csv")
    points = wine.drop(columns="label")
    labels = local.dbscan(points, 2.3, 12, scale="standard").labels
    wine.assign(Found=labels, label=wine.label.map("grape {}".format)).to_csv(
        tmp_path / "wine.csv", sep=";", decimal=","
    )
    words = [
        "evaluate",
        str(tmp_path / "wine.csv"),
        "--features",
        ",".join(points),
        "--cluster",
        "found",
        "--scale",
        "standard",
    ]
    assert main([*words, "--truth", "label", "--json"]) == 0
    found, scaled = (
        json.loads(capsys.readouterr().out),
        ((points - points.mean()) / points.std(ddof=0))[labels >= 0],
    )
    assert (found["rows"], found["noise"]) == (178, np.sum(labels < 0))
    for name in ("silhouette", "davies_bouldin", "calinski_harabasz"):
        assert found[name] == pytest.approx(
            getattr(metrics, f"{name}_score")(scaled, labels[labels >= 0]), abs=1e-9
        )
    assert found["ari"] == pytest.approx(metrics.adjusted_rand_score(wine.label, labels), abs=1e-9)
    assert main(words) == 0
    assert f"{found['silhouette']:.6g}" in capsys.readouterr().out
    assert main([*words, "--truth", "grape"]) == 2
    assert "--truth: there is no column 'grape'" in capsys.readouterr().err


@pytest.mark.short
def test_evaluate_a_frame_by_sampling(spark, parquet, monkeypatch):
    monkeypatch.setattr(silhouette, "EXACT_ROWS", 0)
    monkeypatch.setattr(silhouette, "SAMPLE_ROWS", (500, 500))
    points = blobs(4000)
    labels, truth = local.dbscan(points, 0.15, 3).labels, np.arange(4000) % 3
    frame = spark.read.parquet(str(parquet(points, prediction=labels, truth=truth)))
    found = evaluate(frame, ["x0", "x1"], truthCol="truth", partitions=2)
    assert found.silhouette_margin > 0
    assert asdict(found) == pytest.approx(asdict(local.evaluate(points, labels, truth)))


@pytest.mark.slow
def test_a_sweep_on_executors(spark, cardume, parquet):
    points = blobs(3000)
    expected, source = local.kmeans(points, "2..6"), parquet(points)
    run = cardume("kmeans", source, "--features x* --k 2..6 --partitions 2")
    np.testing.assert_array_equal(run.table().sort_values("id").cluster, expected.labels)
    assert (run.summary["sweep"], run.summary["choice"]) == (expected.sweep, expected.choice)
    assert expected.choice in run.out
    model = KMeans(k=range(2, 7), featuresCol="x*").fit(spark.read.parquet(str(source)))
    assert (model.getK(), model.summary.choice) == (len(expected.centers), expected.choice)


@pytest.mark.parametrize("file_format", ["parquet", pytest.param("json", marks=pytest.mark.short)])
def test_names_and_drift(spark, cardume, parquet, tmp_path, file_format):
    random, centres = np.random.default_rng(0), np.array([[0, 0], [20, 0], [0, 20]])
    old = centres.repeat([500, 300, 200], axis=0) + random.normal(size=(1000, 2))
    new = (
        np.vstack([centres, [[-9, -9]]]).repeat([50, 100, 0, 50], axis=0)
        + random.normal(size=(200, 2)) / 2
    )
    trained = cardume(
        "kmeans",
        parquet(old, "old"),
        "--features x* --k 3 --save-model",
        output=tmp_path / "trained",
    )
    (tmp_path / "names.csv").write_text('Cluster;Name\n0;"it\'s ""big"" \\ é"\n2;small\n')
    options = [
        "--model",
        trained.folder,
        "--names",
        tmp_path / "names.csv",
        "--format",
        file_format,
    ]
    run = cardume("predict", parquet(new, "new"), options)
    assert run.status == 0, run.err
    rows, clusters = (
        spark.read.format(file_format).load(str(run.folder / name)).toPandas()
        for name in ("rows", "clusters")
    )
    assert set(
        zip(rows.cluster, rows.cluster_name.to_numpy(object, na_value=None), strict=True)
    ) == {
        (0, 'it\'s "big" \\ é'),
        (1, None),
    }
    assert (list(clusters.share), list(clusters.training_share)) == ([0.5, 0.5, 0], [0.5, 0.3, 0.2])
    drift = run.summary["drift"]
    assert (drift["misfit_share"], drift["moved_share"]) == (0.25, pytest.approx(0.2))
    assert 0.005 < drift["training_misfit_share"] <= 0.01 + 1e-12
    assert "25.0% fit no cluster well" in run.out
    if file_format == "parquet":
        same = cardume(
            "predict", tmp_path / "old", ["--model", trained.folder], "--overwrite"
        ).summary["drift"]
        assert (same["misfit_share"], same["moved_share"]) == pytest.approx(
            (drift["training_misfit_share"], 0)
        )


def test_names_and_drift_of_dbscan(cardume, parquet, tmp_path):
    trained = cardume(
        "dbscan",
        parquet(np.repeat([0.0, 9, 50], [6, 3, 1]), "old"),
        "--features x0 --eps 1 --min-points 2 --save-model",
        output=tmp_path / "trained",
    )
    source, names = parquet(np.array([9.5, 20, 30, 40]), "new"), tmp_path / "names.csv"
    for text, cause in (
        ("cluster,name\n7,a\n", "'7'"),
        ("cluster,name\n1,a\n1,b\n", "both"),
        ("id,word\n1,a\n", "cluster and name"),
    ):
        names.write_text(text)
        assert cardume("predict", source, ["--model", trained.folder, "--names", names]).refused(
            "--names", cause
        )
    names.write_text("cluster,name\n-1,stray\n0,port\n1,port\n")
    run = cardume("predict", source, ["--model", trained.folder, "--names", names])
    assert list(run.table().sort_values("id").cluster_name) == ["port", "stray", "stray", "stray"]
    assert list(run.table("clusters").share) == [0, 0.25]
    assert [run.summary["drift"][name] for name in ("misfit_share", "training_misfit_share")] == [
        0.75,
        0.1,
    ]
