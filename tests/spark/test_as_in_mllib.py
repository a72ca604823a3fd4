"""The stages stand in for MLlib's, and their summaries have what the command writes."""

import doctest
import re
from collections import defaultdict

import cardume
import numpy as np
import pandas as pd
import pytest
from cardume import local
from cardume.errors import InputError
from pyspark.ml import clustering
from support import blobs

STAND_INS = ["KMeans", "BisectingKMeans", "GaussianMixture"]


class Recorder(doctest.DocTestRunner):
    """Keeps what each example should print and does, by its code without the number of a cluster."""

    def __init__(self):
        super().__init__(verbose=False, optionflags=doctest.ELLIPSIS)
        self.outputs = defaultdict(list)

    def report_success(self, out, test, example, got):
        self.report_failure(out, test, example, example.want)

    def report_failure(self, out, test, example, got):
        code = re.sub(r"\[\d\]", "[i]", example.source.strip())
        self.outputs[code].append((example.want, got))

    def report_unexpected_exception(self, out, test, example, exc_info):
        raise exc_info[1]


@pytest.mark.parametrize("name", STAND_INS)
@pytest.mark.slow
def test_the_examples_of_the_installed_pyspark(spark, name, tmp_path):
    names = {each: getattr(cardume, each) for each in (name, f"{name}Model")}
    names |= {"spark": spark, "temp_path": str(tmp_path)}
    docstring = getattr(clustering, name).__doc__
    test = doctest.DocTestParser().get_doctest(docstring, names, name, None, 0)
    recorder = Recorder()
    with np.printoptions(legacy="1.13"):  # as PySpark runs them
        recorder.run(test, clear_globs=False)
    assert len(test.examples) > 30
    outputs = recorder.outputs
    if name == "GaussianMixture":
        assert outputs.pop("gm.getMaxIter()") == [("100\n", "300\n"), ("30\n", "30\n")]
        translate_numbers(outputs)
    if name == "BisectingKMeans":  # MLlib's cost has a rounding error, which its example elides
        ((wanted, got),) = outputs.pop("summary.trainingCost")
        assert float(got) == pytest.approx(float(wanted.strip().rstrip(".")))
    for code, pairs in outputs.items():
        wanted, got = map(sorted, zip(*pairs, strict=True))
        assert got == wanted, code


def translate_numbers(outputs):
    """Check the examples that depend on how the components are numbered, and remove them."""
    theirs, ours = map(list, zip(*outputs["gaussians[i].mean"], strict=True))
    ((their_label, our_label),) = outputs.pop("model.predict(df.head().features)")
    assert theirs[int(their_label)] == ours[int(our_label)]
    ((_, shares),) = outputs.pop("model.predictProbability(df.head().features)")
    assert shares == f"DenseVector({np.eye(3)[int(our_label)].tolist()})\n"
    for code in [code for code in outputs if "gaussiansDF" in code]:
        part = re.search("mean|cov", code)[0]
        ((_, got),) = outputs.pop(code)
        assert got == f"Row({part}={outputs[f'gaussians[i].{part}'][0][1].strip()})\n"


@pytest.mark.parametrize("name", [*STAND_INS, *(f"{name}Model" for name in STAND_INS)])
def test_every_public_member_of_mllib_s_class_is_there(name):
    theirs = {member for member in dir(getattr(clustering, name)) if not member.startswith("_")}
    assert theirs <= set(dir(getattr(cardume, name)))


def test_a_table_in_memory_is_sent_to_local(spark):
    frame = pd.DataFrame({"x": [0.0, 1.0]})
    model = cardume.KMeans(featuresCol="x").fit(spark.createDataFrame(frame))
    assert (
        repr(model)
        == f"KMeansModel: uid={model.uid}, k=2, distanceMeasure=euclidean, numFeatures=1"
    )
    calls = [cardume.KMeans().fit, cardume.DBSCAN(eps=1).fitTransform, model.transform, model.drift]
    for call in [
        *calls,
        cardume.NeighborGraph().transform,
        lambda rows: cardume.evaluate(rows, "x"),
    ]:
        with pytest.raises(InputError, match=r"not a pandas\.DataFrame; .* cardume\.local"):
            call(frame)


def make_rows(count):
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(count) % 7, "D")
    frame = pd.DataFrame(blobs(count), columns=["x", "y"])
    return frame.assign(ship=np.arange(count) % 2, flag=frame.x > 5, day=days.date, at=days)


def assert_same_table(ours, theirs):
    pd.testing.assert_frame_equal(ours.to_pandas(), theirs.to_pandas(), check_dtype=False)


@pytest.mark.parametrize(
    ("stage", "method", "options"),
    [
        pytest.param("BisectingKMeans", "bisecting", {"k": 3}, marks=pytest.mark.slow),
        pytest.param("HDBSCAN", "hdbscan", {"scale": "standard"}, marks=pytest.mark.slow),
        ("DBSCAN", "dbscan", {"eps": 0.4, "outlines": True}),
    ],
)
def test_a_summary_has_what_local_gives_and_a_model_goes_both_ways(
    spark, stage, method, options, tmp_path
):
    rows, later = make_rows(400), make_rows(300)
    options |= {"aggregate": "mean(x),max(day)"}
    first = getattr(local, method)(rows, features="x,y", group_by="ship", **options)
    first.save(tmp_path / "first")
    found = getattr(local, method)(
        later, features="x,y", group_by="ship", previous=first.model, **options
    )
    estimator = getattr(cardume, stage)(
        featuresCol=["x", "y"], groupBy="ship", previous=str(tmp_path / "first"), **options
    )
    model = estimator.fit(spark.createDataFrame(later))
    assert model.summary["changes"] == found.summary["changes"]
    assert_same_table(model.summary.clusters, found.clusters)
    assert_same_table(model.summary.changes, found.changes)
    assert "The points" in model.summary.report()

    model.save(str(tmp_path / "next"))
    np.testing.assert_array_equal(local.load(tmp_path / "next").predict(later), found.labels)
    loaded = type(model).load(str(tmp_path / "first"))
    assert (
        loaded.drift(spark.createDataFrame(later))["drift"] == first.drift(later).summary["drift"]
    )


def test_a_transformer_s_summary_and_features_that_are_booleans_and_dates(spark):
    rows = make_rows(200)
    frame = spark.createDataFrame(rows.drop(columns="at")).selectExpr(
        "*", "cast(day as timestamp_ntz) as at", "day - date'2024-01-01' as since"
    )
    rows["since"] = rows["at"] - pd.Timestamp("2024-01-01")
    names = ["x", "flag", "day", "at", "since"]
    stage = cardume.MSTClustering(k=4, featuresCol=names, scale="minmax", aggregate="sum(ship)")
    stage.fitTransform(frame)
    found = local.mst(rows, 4, features=names, scale="minmax", aggregate="sum(ship)")
    assert_same_table(stage.summary.clusters, found.clusters)
    stage.unpersist()
    model = cardume.KMeans(k=4, featuresCol=names, scale="minmax").fit(frame)
    labels = [row.prediction for row in model.transform(frame).collect()]
    assert labels == local.kmeans(rows, 4, features=names, scale="minmax").labels.tolist()
