"""Write a result of each command, and each saved stage, into tests/stored/format-N."""

import os
import shutil
from pathlib import Path

import cardume
from cardume import local
from cardume.cli import main
from cardume.io.write.publish import FORMAT_VERSION
from pyspark.sql import SparkSession
from scipy import sparse

ROOT = Path(__file__).resolve().parents[1]
IRIS, KARATE = (f"../../../sample_data/{name}" for name in ("iris_fisher.csv", "karate_edges.csv"))
POINTS, EDGES = "--features petal* --scale standard", "--edges source,target --k 3"
RUNS = {
    "dbscan": (IRIS, f"dbscan {POINTS} --eps 0.2 --save-model --outlines"),
    "dbscan-grouped": (
        IRIS,
        f"dbscan {POINTS} --eps 0.2 --group-by label --save-model --format csv",
    ),
    "kmeans": (IRIS, f"kmeans {POINTS} --k 2..4 --save-model"),
    "kmedoids": (IRIS, f"kmedoids {POINTS} --k 3 --metric manhattan --save-model --format json"),
    "bisecting": (IRIS, f"bisecting {POINTS} --k 3 --save-model"),
    "mixture": (IRIS, f"mixture {POINTS} --k 3 --save-model"),
    "predict": (IRIS, "predict --model kmeans"),
    "hierarchical": (IRIS, f"hierarchical {POINTS} --k 3"),
    "mst": (IRIS, f"mst {POINTS} --k 3"),
    "hdbscan": (IRIS, f"hdbscan {POINTS} --save-model"),
    "kmeans-grouped": (IRIS, f"kmeans {POINTS} --k 2 --group-by label --save-model"),
    "hdbscan-grouped": (IRIS, f"hdbscan {POINTS} --group-by label --save-model"),
    "dbscan-previous": (IRIS, f"dbscan {POINTS} --eps 0.1 --previous dbscan"),
    "spectral": (IRIS, f"spectral {POINTS} --k 3"),
    "graph": ("numbered", f"graph {POINTS} --neighbors 2"),
    "hierarchical-edges": (KARATE, f"hierarchical {EDGES}"),
    "kmedoids-edges": (KARATE, f"kmedoids {EDGES}"),
    "communities-edges": (KARATE, "communities --edges source,target"),
    "components-edges": (KARATE, "components --edges source,target"),
    "spectral-edges": (KARATE, f"spectral {EDGES}"),
}

if __name__ == "__main__":
    (folder := ROOT / "tests" / "stored" / f"format-{FORMAT_VERSION}").mkdir()
    os.chdir(folder)
    spark = SparkSession.builder.master("local[1]").getOrCreate()
    iris = spark.read.csv(IRIS, header=True, inferSchema=True)
    iris.selectExpr("*", "monotonically_increasing_id() as id").write.parquet("numbered")
    for name, (source, words) in RUNS.items():
        command, *options = words.split()
        assert main([command, source, name, *options]) == 0
    shutil.rmtree("numbered")

    features = {"featuresCol": ["petal_length", "petal_width"]}
    for stage in (
        cardume.DBSCAN(eps=0.25, **features),
        cardume.HDBSCAN(**features),
        *(
            kind(k=3, **features)
            for kind in (
                cardume.KMeans,
                cardume.BisectingKMeans,
                cardume.KMedoids,
                cardume.GaussianMixture,
            )
        ),
    ):
        model = stage.fit(iris)
        model.save(f"stages/{type(model).__name__}")
        model.transform(iris).toPandas().prediction.to_csv(
            f"stages/{type(model).__name__}.csv", index=False
        )
    cardume.SpectralClustering(k=3, **features).save("stages/SpectralClustering")
    local.kmeans(sparse.diags_array([1.0, 2, 3, 9], shape=(4, 100_000)), 2).save("sparse-model")
    for checksum in folder.rglob("*.crc"):
        checksum.unlink()
