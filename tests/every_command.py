"""Small runs of every command, which the cluster tests repeat in one kind of session after another."""

import contextlib
import io
import json

import numpy as np
import pandas as pd
from cardume.cli import main

POINTS = "--features x,y --partitions 4"
EDGES = "--edges source,target --partitions 4"
# The input, and the options. A run's name starts with its command, and may be a later run's input.
RUNS = {
    "dbscan": (
        "invalid",
        "--features x,y --eps 0.3 --partitions 16 --on-invalid keep --save-model",
    ),
    "dbscan with a hotspot": ("hotspot", f"{POINTS} --eps 0.3"),
    "dbscan in pairs": ("wide", "--features x* --eps 9 --partitions 2"),
    "dbscan gathered": ("points", "--features x,y --eps 0.3"),
    "dbscan on text": ("text", f"{POINTS} --eps 0.3"),
    "predict": ("invalid", "--model {results}/dbscan --on-invalid keep --partitions 4"),
    "dbscan after another": (
        "hotspot",
        f"{POINTS} --eps 0.3 --previous {{results}}/dbscan --aggregate count_distinct(id) --outlines",
    ),
    "kmeans": ("points", f"{POINTS} --k 6"),
    "kmeans by group": ("few", f"{POINTS} --k 2 --group-by key --save-model"),
    "bisecting": ("few", f"{POINTS} --k 4"),
    "kmedoids": ("few", f"{POINTS} --k 4"),
    "kmedoids on edges": ("cliques", f"{EDGES} --k 3"),
    "mixture": ("few", f"{POINTS} --k 2"),
    "hierarchical": ("few", f"{POINTS} --k 4"),
    "hierarchical on edges": ("cliques", f"{EDGES} --k 3"),
    "cut": ("hierarchical", "--k 7"),
    "mst": ("points", f"{POINTS} --k 5"),
    "mst on edges": ("cliques", f"{EDGES} --k 3"),
    "hdbscan": ("points", f"{POINTS} --min-cluster-size 20"),
    "spectral": ("few", "--features x,y --k 3"),
    "spectral on edges": ("cliques", f"{EDGES} --k 3"),
    "spectral on gathered edges": ("cliques", "--edges source,target --k 3"),
    "communities": ("cliques", EDGES),
    "components": ("cliques", EDGES),
    "components of two kinds": ("few", "--edges id,key --bipartite --partitions 2"),
    "graph": ("few", f"{POINTS} --kind mutual-knn"),
    "suggest-eps": ("points", f"{POINTS} --json"),
    "evaluate": ("kmeans/rows", f"{POINTS} --json"),
    "report": ("kmeans", ""),
}
WITHOUT_OUTPUT = ("suggest-eps", "evaluate", "report")


def write_inputs(folder):
    """Write each input as four files."""
    from support import ball, blobs

    def points(values, names=("x", "y")):
        return pd.DataFrame(values, columns=names).rename_axis("id").reset_index()

    generator = np.random.default_rng(0)
    ends = generator.integers(0, 100, (40_000, 2)) + 100 * generator.integers(0, 3, (40_000, 1))
    ends[:300] = generator.integers(0, 300, (300, 2))
    tables = {
        "points": points(blobs(6000)),
        "invalid": points(np.where(np.arange(6000)[:, None] % 9, blobs(6000), np.nan)),
        "hotspot": points(np.vstack([blobs(3000), ball(9000, 2, 0.05) + 5])),
        "wide": points(blobs(1500, 12), [f"x{axis}" for axis in range(12)]),
        "few": points(blobs(600)).assign(key=np.arange(600) % 5),
        "cliques": pd.DataFrame(ends, columns=["source", "target"]),
    }
    for name, table in tables.items():
        (folder / name).mkdir()
        for part in range(4):
            table.iloc[part::4].to_parquet(folder / name / f"{part}.parquet", index=False)
    (folder / "text").mkdir()
    for part in range(4):
        notes = tables["points"].iloc[part::4].assign(note="two\nlines")
        notes.to_csv(folder / "text" / f"{part}.csv", index=False)
    return folder


def arguments_of(name, inputs, results, output=None, runs=RUNS):
    source, options = runs[name]
    source = inputs / source if (inputs / source).exists() else results / source
    command = name.split()[0]
    outputs = [] if command in WITHOUT_OUTPUT else [results / (output or name)]
    return [command, *map(str, [source, *outputs]), *options.format(results=results).split()]


def run(name, inputs, results, *options, runs=RUNS):
    """Make a run in this process, and keep what it prints."""
    results.mkdir(exist_ok=True)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = main([*arguments_of(name, inputs, results, runs=runs), *map(str, options)])
    assert status == 0, name
    (results / f"{name}.txt").write_text(printed.getvalue())


def divide_small_inputs():
    """Have these inputs take the ways of large ones."""
    from cardume.io.read import parts
    from cardume.methods.dbscan import cores

    parts.PART_ROWS = 150  # each file is a task
    cores.SMALL_MODEL = 100  # predict shuffles


def labels_in(output):
    rows = pd.read_parquet(output / "rows").filter(
        ["id", "node", "side", "source", "target", "cluster"]
    )
    return rows.sort_values(list(rows), ignore_index=True)


def assert_same(results, expected, names=RUNS):
    """Check the runs in `results`, which were made on Spark, against those in `expected`."""
    import pytest  # which a bare cluster, where the runs are made, does not have

    for name in names:
        if name.split()[0] == "report":
            assert "The points" in (results / RUNS[name][0] / "report.html").read_text()
        elif name.split()[0] in WITHOUT_OUTPUT:
            ours, theirs = (
                json.loads((each / f"{name}.txt").read_text()) for each in (results, expected)
            )
            for key, value in theirs.items():
                assert ours[key] == (pytest.approx(value) if isinstance(value, float) else value), (
                    name
                )
        else:
            assert json.loads((results / name / "summary.json").read_text())["engine"] == "spark"
            pd.testing.assert_frame_equal(
                labels_in(results / name), labels_in(expected / name), obj=name
            )
