import numpy as np
import pandas as pd
import pytest
from cardume import (
    Agglomerative,
    Communities,
    ConnectedComponents,
    KMedoids,
    NeighborGraph,
    SpectralClustering,
    evaluate,
    local,
)
from cardume.cli import main
from support import SAMPLES, blobs

KARATE = SAMPLES / "karate_edges.csv"
WEIGHTED = "--edges source,target,weight --weights-are similarity"


def expected(method, **options):
    return getattr(local, method)(edges=pd.read_csv(KARATE), weights_are="similarity", **options)


@pytest.mark.short
def test_the_executors_find_what_the_driver_does(cardume):
    run = cardume("spectral", KARATE, WEIGHTED, "--k 2 --partitions 3 --report")
    rows, found = run.table().sort_values("node"), expected("spectral", k=2)
    assert rows.to_dict("list") == {"node": list(range(34)), "cluster": found.labels.tolist()}
    assert run.summary["distributed"]
    assert run.summary["eigenvalues"] == found.figures["eigenvalues"]
    assert run.table("clusters")["size"].tolist() == np.bincount(found.labels).tolist()
    page = (run.folder / "report.html").read_text()
    assert "Eigenvalues" in page
    assert "The graph of clusters" in page


@pytest.mark.short
def test_a_graph_of_points_is_input_for_the_graph_methods(cardume, parquet, tmp_path):
    points = blobs(300).round(1)
    run = cardume(
        "graph",
        parquet(points),
        "--features x* --kind mutual-knn --neighbors 4 --partitions 3 --report",
    )
    rows, found = (
        run.table().sort_values(["source", "target"]),
        local.graph(points, "mutual-knn", neighbors=4),
    )
    assert rows.source.tolist() == found.source.tolist()
    assert rows.target.fillna(-1).tolist() == found.target.tolist()
    np.testing.assert_array_equal(rows.similarity, found.similarity)
    assert run.summary["isolated"] == rows.target.isna().sum() > 0

    options = (
        "--edges source,target,distance --weights-are distance --cut-outliers 2 --partitions 2"
    )
    nodes = (
        cardume("mst", run.folder / "rows", options, output=tmp_path / "forest")
        .table()
        .sort_values("node")
    )
    forest = local.mst(edges=found.edges("distance"), weights_are="distance", cut_outliers=2)
    assert nodes.to_dict("list") == {"node": list(range(300)), "cluster": forest.labels.tolist()}


def test_spectral_on_points_keeps_every_row(cardume, parquet):
    points = blobs(200).round(1)
    points[7] = np.nan
    rows = cardume(
        "spectral", parquet(points), "--features x* --k 3 --on-invalid keep --partitions 2"
    ).table()
    labels = local.spectral(points, 3, on_invalid="keep").labels
    assert rows.sort_values("id").cluster.fillna(local.INVALID).tolist() == labels.tolist()


@pytest.mark.parametrize(("k", "clusters"), [(2, [0, 0, 1, 1, 0]), (4, [0, 1, 2, 3, 0])])
@pytest.mark.slow
def test_points_are_placed_by_distance(cardume, parquet, k, clusters):
    """Two blobs touch, two lie far away, and near-duplicates sit in the first."""
    sizes = [400, 350, 300, 250, 60]
    points = np.random.default_rng(0).normal(size=(sum(sizes), 2))
    points[-60:] *= 1e-5
    points[:, 0] += np.repeat([0, 6.5, 500, 520, 0], sizes)
    run = cardume("spectral", parquet(points), f"--features x* --k {k} --partitions 3 --report")
    labels = run.table().sort_values("id").cluster.to_numpy()
    assert (labels == np.repeat(clusters, sizes)).mean() > 0.99
    assert labels.tolist() == local.spectral(points, k).labels.tolist()


def test_a_forests_hierarchy_is_cut_again_and_reported(cardume, tmp_path):
    (edges := tmp_path / "edges.csv").write_text(
        "Who met whom\nFrom;To;Km\nann; bo;1,5\nbo;cy;2,5\n;;\ndi;ed;1\nflo;;\n"
    )
    run = cardume(
        "hierarchical", edges, "--edges from,to,km --weights-are distance --k 3 --format csv"
    )
    assert run.summary["parameters"]["linkage"] == "average"
    assert run.table("tree").height.tolist() == [1, 1.5, 3.25, np.inf, np.inf]
    assert cardume("cut", run.folder, "--k 2", output=tmp_path / "no").refused("3 components")
    finer = cardume("cut", run.folder, "--k 4", output=tmp_path / "finer")
    assert finer.table().set_index("node").cluster.to_dict() == {
        "ann": 0,
        "bo": 0,
        "di": 1,
        "ed": 1,
        "cy": 2,
        "flo": 3,
    }
    assert main(["report", str(finer.folder)]) == 0
    assert "no path joins" in (finer.folder / "report.html").read_text()


def test_medoids_of_a_bipartite_list(cardume, tmp_path):
    (edges := tmp_path / "edges.csv").write_text("user,item\n1,1.0\n1,2.0\n2,3.0\n3,3.0\n")
    run = cardume("kmedoids", edges, "--edges user,item --bipartite --k 2")
    rows = run.table().sort_values(["side", "node"])
    assert rows.node.tolist() == [1, 2, 3] * 2
    assert rows.cluster.tolist() == [0, 1, 1, 0, 0, 1]
    assert run.table("clusters")[["medoid_node", "medoid_side"]].to_numpy().tolist() == [
        [1, "source"],
        [3, "target"],
    ]


def test_refusals_name_the_cause(cardume, parquet):
    assert cardume("kmeans", KARATE, "--edges source,target --k 2").refused("creates new points")
    assert cardume("hierarchical", KARATE, "--edges source,target --k 2 --linkage ward").refused(
        "creates new points"
    )
    assert cardume("spectral", KARATE, "--edges source,target,weight --k 2").refused(
        "--weights-are"
    )
    assert cardume("spectral", KARATE, "--edges source,to --k 2").refused("no column 'to'")
    assert cardume("kmedoids", KARATE, "--edges source,target --k 2 --save-model").refused(
        "--save-model"
    )
    assert cardume("graph", SAMPLES / "wine.csv", "--features alcohol").refused("--id")
    assert cardume("graph", parquet(blobs(9), twice=1), "--features x* --id twice").refused(
        "each row once"
    )


def test_the_stages(spark):
    karate = spark.createDataFrame(pd.read_csv(KARATE))
    edges = {"edgeCols": ["source", "target", "weight"], "weightsAre": "similarity", "k": 3}
    for stage, method in (
        (SpectralClustering, "spectral"),
        (Agglomerative, "hierarchical"),
        (KMedoids, "kmedoids"),
    ):
        nodes = stage(**edges).fitTransform(karate).toPandas().sort_values("node")
        assert nodes.prediction.tolist() == expected(method, k=3).labels.tolist()

    points = blobs(100)
    table = spark.createDataFrame(
        pd.DataFrame(points, columns=["x", "y"]).assign(name=[f"p{at:03}" for at in range(100)])
    )
    stage = NeighborGraph(kind="epsilon", eps=1.0, featuresCol=["x", "y"], idCol="name")
    rows, found = stage.transform(table).toPandas(), local.graph(points, "epsilon", eps=1.0)
    stage.unpersist()
    numbers = rows[["source", "target"]].map(lambda name: int(name[1:]) if pd.notna(name) else -1)
    assert sorted(map(tuple, numbers.to_numpy())) == sorted(
        zip(found.source, found.target, strict=True)
    )


def test_a_cut_of_json_keeps_every_column(cardume, parquet, tmp_path):
    points = blobs(40)
    run = cardume("hierarchical", parquet(points, a="first"), "--features x* --k 3 --format json")
    rows = cardume("cut", run.folder, "--k 2", output=tmp_path / "cut").table().sort_values("id")
    assert sorted(rows) == ["a", "cluster", "id", "leaf", "x0", "x1"]
    assert rows.cluster.tolist() == local.hierarchical(points, 2).labels.tolist()
    assert cardume("mst", run.folder, "--features x* --k 2", output=tmp_path / "no").refused(
        "its rows/"
    )


def test_components_and_communities_as_stages(spark, monkeypatch):
    monkeypatch.setattr("cardume.methods.communities.fit.DRIVER_EDGES", 250)
    monkeypatch.setattr("cardume.methods.communities.passes._GROUPING_PASSES", 2)
    monkeypatch.setattr("cardume.methods.communities.passes.LEAST_GROUPS", 10)
    pairs = local.graph(blobs(200), neighbors=3).edges().astype({"source": str, "target": str})
    frame = spark.createDataFrame(pairs)
    options = {"edgeCols": list(pairs), "weightsAre": "similarity", "partitions": 2}
    stages = ConnectedComponents(threshold=0.3, **options), Communities(symmetrize="max", **options)
    expected = (
        local.components(pairs, weights_are="similarity", threshold=0.3),
        local.communities(edges=pairs, weights_are="similarity", symmetrize="max"),
    )
    for stage, found in zip(stages, expected, strict=True):
        nodes = stage.fitTransform(frame)
        assert sorted(map(tuple, nodes.collect())) == list(
            zip(found.nodes, found.labels, strict=True)
        )
        assert stage.summary.clusters == found.clusters
    scores = evaluate(frame, labels=nodes, symmetrize="max", **options)
    assert scores.modularity == pytest.approx(found.modularity)
    for stage in stages:
        stage.unpersist()
