"""Connected components and communities against SciPy, igraph and NetworKit."""

import json
import random

import igraph
import networkit
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from cardume import local
from datasets import planted
from harness import CORES, command, heading, row, times
from scale_suites import run_watched
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score


def components(bench):
    heading("Components of 20M edges", "graph", "ours, s", "SciPy, s", "speed-up")
    draw = np.random.default_rng(0)
    chain = draw.permutation(20_000_001)
    graphs = {
        "random, 5M nodes": draw.integers(0, 5_000_000, (20_000_000, 2)),
        "random, 40M nodes": draw.integers(0, 40_000_000, (20_000_000, 2)),
        "a shuffled chain": draw.permutation(np.column_stack([chain[:-1], chain[1:]])),
    }
    for name, edges in graphs.items():

        def with_scipy(edges=edges):
            shape = (edges.max() + 1,) * 2
            matrix = sparse.csr_matrix((np.ones(len(edges), np.bool_), edges.T), shape)
            return connected_components(matrix, directed=False)[1]

        seconds, found = bench.race(
            ours=lambda edges=edges: local.components(edges), peer=with_scipy
        )
        theirs = found["peer"][found["ours"].nodes]
        pairs = np.unique(theirs.astype(np.int64) << 32 | found["ours"].labels)
        assert len(pairs) == len(np.unique(theirs)) == found["ours"].labels.max() + 1
        row(name, seconds["ours"], seconds["peer"], times(seconds["peer"] / seconds["ours"]))


def _write_edges(path, edges, nodes, spread):
    """Write random edges, each within one of 1,000 groups, which are then the components."""
    schema = pa.schema({"a": pa.int64(), "b": pa.int64()})
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for seed in range(edges // 5_000_000):
            ends = planted(nodes, 5_000_000, 1_000, mixing=0, seed=seed) * spread
            writer.write_table(pa.table(list(ends.T), schema), 1_250_000)


def components_job(bench):
    heading("`cardume components` on Spark, as a new process", "ids", "edges", "nodes", "s", "GB")
    path, out = bench.scratch / "edges.parquet", bench.scratch / "out"
    for name, spread in {"consecutive": 1, "scattered": 1_000_003}.items():
        for edges in (20_000_000, 200_000_000):
            _write_edges(path, edges, edges // 4, spread)
            seconds, peak = run_watched("components", path, out, "--edges", "a,b")
            rows = pd.read_parquet(out / "rows")
            groups = (rows.node // spread % 1_000).groupby(rows.cluster).agg(["min", "max"])
            assert (groups["min"] == groups["max"]).all()
            assert groups["min"][:1_000].nunique() == 1_000
            assert (rows.cluster < 1_000).mean() > 0.9999
            row(name, f"{edges:,}", f"{len(rows):,}", seconds, peak)


def _with_igraph(graph, seed):
    random.seed(seed)
    weights = "weight" if graph.is_weighted() else None
    return graph.community_leiden("modularity", weights=weights).membership


def _as_igraph(edges):
    """Return the graph without loops or repeats, and its edges as a table."""
    ends = np.unique(edges.iloc[:, :2].to_numpy(), return_inverse=True)[1].reshape(-1, 2)
    graph = igraph.Graph(edges=ends)
    if edges.shape[1] > 2:
        graph.es["weight"] = edges.iloc[:, 2].to_numpy(float)
    graph.simplify(combine_edges="sum")
    table = pd.DataFrame(graph.get_edgelist(), columns=["source", "target"])
    graph.delete_vertices(graph.vs.select(_degree=0))
    return graph, table.assign(weight=graph.es["weight"]) if graph.is_weighted() else table


def _modularity(graph, labels):
    return graph.modularity(labels, weights="weight" if graph.is_weighted() else None)


def _ours(table):
    return local.communities(edges=table, weights_are="similarity" if "weight" in table else None)


def quality(bench):
    if not bench.data:
        return
    heading("Modularity", "graph", "edges", "ours", "igraph's median", "difference")
    for path in sorted((bench.data / "graphs").glob("*_edges.*")):
        edges = (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path)
        graph, table = _as_igraph(edges)
        ours = _modularity(graph, _ours(table).labels)
        theirs = np.median([_modularity(graph, _with_igraph(graph, seed)) for seed in range(5)])
        name = path.stem.removesuffix("_edges")
        row(
            f"`{name}`",
            f"{len(table):,}",
            f"{ours:.4f}",
            f"{theirs:.4f}",
            f"{ours / theirs - 1:+.2%}",
        )


def _large_graphs(bench):
    """`embedding_neighbors.parquet` has the 15 nearest neighbours of some real text embeddings."""
    if bench.data and (path := bench.data / "embedding_neighbors.parquet").exists():
        yield "neighbours of embeddings", pd.read_parquet(path)
    if bench.data:
        places = pd.read_parquet(bench.data / "large/earthquakes_socal.parquet")[["lat", "lon"]]
        yield "neighbours of earthquakes", local.graph(places, neighbors=6).edges()
    yield "100 planted groups", pd.DataFrame(planted(300_000, 3_000_000, 100, 0.3))
    yield "10 planted groups", pd.DataFrame(planted(1_000_000, 20_000_000, 10))


def communities(bench):
    heading(
        "Communities, with the peers' graphs already built",
        *(
            "graph",
            "edges",
            "ours, s",
            "igraph, s",
            "NetworKit, s",
            "ours",
            "igraph's",
            "NetworKit's",
        ),
    )
    networkit.setNumberOfThreads(CORES)
    for name, edges in _large_graphs(bench):
        graph, table = _as_igraph(edges)
        weights = np.array(graph.es["weight"]) if graph.is_weighted() else np.ones(len(table))
        ends = tuple(np.array(graph.get_edgelist(), np.uint64).T.copy())
        theirs = networkit.GraphFromCoo((weights, ends), graph.vcount(), graph.is_weighted())
        seeds = iter(range(100))
        seconds, found = bench.race(
            ours=lambda table=table: _ours(table).labels,
            igraph=lambda graph=graph, seeds=seeds: _with_igraph(graph, next(seeds)),
            networkit=lambda g=theirs: networkit.community.ParallelLeiden(g).run().getPartition(),
        )
        found["networkit"] = np.unique(found["networkit"].getVector(), return_inverse=True)[1]
        scores = (f"{_modularity(graph, labels):.4f}" for labels in found.values())
        row(name, f"{len(table):,}", *seconds.values(), *scores)


def planted_job(bench):
    heading("1M nodes and 20M edges in 10 planted groups, on a warm Spark", "method", "s", "ARI")
    path = bench.scratch / "edges.parquet"
    edges = planted(1_000_000, 20_000_000, 10)
    pq.write_table(pa.table(list(edges.T), ["a", "b"]), path, row_group_size=1_250_000)
    runs = {"communities": (), "spectral": ("--k", 10)}
    seconds, _ = bench.race(
        **{
            name: lambda n=name: command(n, path, bench.scratch / n, "--edges", "a,b", *runs[n])
            for name in runs
        }
    )
    for name in runs:
        assert json.loads((bench.scratch / name / "summary.json").read_text())["distributed"]
        found = pd.read_parquet(bench.scratch / name / "rows")
        row(f"`{name}`", seconds[name], adjusted_rand_score(found.node % 10, found.cluster))


SUITES = {
    "components": components,
    "components-job": components_job,
    "communities-quality": quality,
    "communities": communities,
    "communities-job": planted_job,
}
