"""The run layer on threads, and the spelling of options in each front end."""

import ast
import inspect
import re

import numpy as np
import pandas as pd
import pytest
from cardume import local, metrics
from cardume.cli import main
from cardume.cli.commands import all_commands
from cardume.errors import InputError
from cardume.methods.registry import METHODS
from support import ROOT, SAMPLES, assert_same_clusters, blobs, brute_force_dbscan, fit_points

POINTS = blobs(400)
VALUES = {"eps": 0.8, "k": 4}
LIBRARY = ROOT / "lib/cardume"


@pytest.mark.parametrize(
    "name", [name for name, each in METHODS.items() if each.added and each.takes_points]
)
def test_every_method_gives_its_cluster_table_and_summary_without_spark(name):
    method = METHODS[name]
    result = fit_points(method, method.settings_type.from_values(VALUES), POINTS, blocks=3)
    labels = local.running.columns_of(result)["cluster"]
    expected = pd.DataFrame(POINTS)[labels >= 0].groupby(labels[labels >= 0])
    clusters = result.clusters.to_pandas()
    np.testing.assert_array_equal(clusters["size"], expected.size())
    np.testing.assert_array_equal(clusters[["min_x0", "min_x1"]], expected.min())
    np.testing.assert_array_equal(clusters[["max_x0", "max_x1"]], expected.max())
    assert (result.summary["rows"], result.summary["clusters"]) == (400, len(clusters))


@pytest.mark.parametrize("name", METHODS)
def test_the_numpy_functions_agree_with_the_declared_options(name):
    method, parameters = METHODS[name], inspect.signature(getattr(local, name)).parameters
    options = [*method.settings_type.options(), *method.inputs]
    options += method.edge_options if method.takes_edges else ()
    declared = {option.name: option.default for option in options if option.name != "id"}
    declared |= {"on_invalid": "error", "min_rows": 0, "threads": None}
    if method.takes_points:
        declared |= {"X": None, "features": None}
        declared |= (
            {"aggregate": None, "outlines": False, "representatives": None} if method.added else {}
        )
    declared |= {"previous": None} if method.has_model else {}
    declared |= {"edges": None} if method.takes_edges else {}
    empty = inspect.Parameter.empty
    assert declared == {
        key: None if p.default is empty else p.default for key, p in parameters.items()
    }


def test_a_new_metric_is_one_class():
    try:

        class Logarithmic(metrics.Metric):
            name = "logarithmic"

            def embed(self, features):
                return np.log(features)

        points = np.exp(POINTS)
        found = local.dbscan(points, 0.8, metric="logarithmic", partitions=3)
        assert_same_clusters(found.labels, brute_force_dbscan(np.log(points), 0.8, 5)[0])
        for method in (local.kmedoids, local.mst):
            expected = method(np.log(points), 4).labels
            assert_same_clusters(method(points, 4, metric="logarithmic").labels, expected)
    finally:
        del metrics.METRICS["logarithmic"]


def test_an_error_spells_its_options_as_the_caller_does(capsys, tmp_path):
    with pytest.raises(InputError, match='eps="5m" has a unit, which needs metric="haversine"'):
        local.dbscan(POINTS, "5m", metric="euclidean")
    with pytest.raises(InputError, match='on_invalid="keep"'):
        local.kmeans([[np.nan]], 1)
    options = ["--features", "petal*", "--eps", "5m", "--metric", "euclidean"]
    assert main(["dbscan", str(SAMPLES / "iris_fisher.csv"), str(tmp_path / "out"), *options]) == 2
    assert "--eps 5m has a unit, which needs --metric haversine" in capsys.readouterr().err


def test_scikit_learns_names_get_ours_in_reply(capsys):
    for function, theirs, ours in [
        (local.dbscan, "min_samples", "min_points"),
        (local.kmeans, "n_clusters", "k"),
        (local.mixture, "random_state", "seed"),
    ]:
        with pytest.raises(TypeError, match=rf"did you mean {ours}\?"):
            function(POINTS, **{theirs: 3})
    assert main(["dbscan", "in", "out", "--min_samples", "3"]) == 2
    assert "did you mean --min-points?" in capsys.readouterr().err


def test_options_for_edges_and_for_points_do_not_mix():
    with pytest.raises(InputError, match="convert needs edges"):
        local.mst(POINTS, 2, convert="exp")
    with pytest.raises(InputError, match="scale is for points"):
        local.mst(edges=[(0, 1)], k=1, scale="standard")


def test_messages_name_only_options_that_exist():
    declared = {option.name for command in all_commands().values() for option in command.options}
    for file in LIBRARY.rglob("*.py"):
        named = re.findall(r"""\bspell\(["'](\w+)""", file.read_text())
        assert set(named) <= declared, file


def test_only_the_command_knows_argparse_and_nothing_passes_its_locals():
    for file in LIBRARY.rglob("*.py"):
        names = {
            node.id for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Name)
        }
        assert "locals" not in names, file
        assert file.parent.name == "cli" or not {"Namespace", "argparse"} & names, file
