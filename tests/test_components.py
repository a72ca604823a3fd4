"""Connected components, against SciPy's."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cardume import local
from cardume.cli import main
from cardume.data import array_source
from cardume.errors import InputError
from cardume.methods.components import forests, numbering
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

SPELLINGS = {
    "dense": lambda ids: ids - 7,
    "sparse": lambda ids: ids * 10**15 - 2**62,
    "bytes": lambda ids: (ids - 100).astype(np.int8),
    "unsigned": lambda ids: ids.astype(np.uint64) + np.uint64(2**63),
    "floats": lambda ids: ids / 2,
    "text": lambda ids: np.char.add("é", ids.astype(str)),
    "dates": lambda ids: ids.astype("M8[D]"),
}


def expected(sources, targets, counts):
    """Return the nodes, and SciPy's components numbered by falling size and then by least node."""
    nodes, ends = np.unique(np.concatenate([sources, targets]), return_inverse=True)
    ends = ends.reshape(2, -1)[:, counts]
    matrix = sparse.coo_matrix((np.ones(ends.shape[1], np.bool_), ends), (len(nodes),) * 2)
    labels = connected_components(matrix, directed=False)[1]
    return nodes, np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


@given(
    st.integers(0, 2**32),
    st.integers(1, 150),
    st.sampled_from(list(SPELLINGS)),
    st.sampled_from([None, 1, 5]),
    st.sampled_from([None, "similarity", "distance"]),
)
@settings(max_examples=150)
def test_components_equal_scipy_s(seed, lines, spelling, partitions, weights_are):
    random = np.random.default_rng(seed)
    sources, targets = SPELLINGS[spelling](random.integers(0, random.integers(1, 200), (2, lines)))
    weights = random.integers(-2, 3, lines) / 2
    counts = {None: weights < 9, "similarity": weights >= 0.5, "distance": weights <= 0.5}[
        weights_are
    ]
    with (
        pytest.MonkeyPatch.context() as patch
    ):  # so that there are many pieces, and rounds of merging
        patch.setattr(array_source, "_EDGES_PER_BATCH", 7)
        patch.setattr(forests, "MERGE_BYTES", 1)
        patch.setattr(forests, "_NODES_PER_RECORD", 16)
        patch.setattr(numbering, "_NODES_PER_SHARD", 16)
        found = local.components(
            pa.table({"a": sources, "b": targets, "w": weights}),
            threshold=0.5 if weights_are else None,
            weights_are=weights_are,
            partitions=partitions,
        )
    nodes, labels = expected(sources, targets, counts)
    assert found.nodes.tolist() == nodes.tolist()
    np.testing.assert_array_equal(found.labels, labels)
    sizes = np.bincount(labels)
    assert found.clusters["size"].to_pylist() == sizes.tolist()
    figures = {"edges": counts.sum(), "largest": sizes[0], "alone": np.sum(sizes == 1)}
    assert figures.items() <= found.summary.items()


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["chain", "star"])
def test_ten_million_nodes_in_one_piece(shape):
    order = np.random.default_rng(0).permutation(10_000_000)
    edges = np.column_stack(
        [order[1:], order[:-1] if shape == "chain" else order[:1].repeat(9_999_999)]
    )
    found = local.components(edges[order[order < len(edges)]], partitions=4)
    assert (len(found.nodes), found.labels.max()) == (10_000_000, 0)


def test_large_components_are_ordered_by_size_too():
    sizes = [70_000, 3, 90_000, 66_000, 70_000]
    first = np.repeat(np.cumsum([0, *sizes[:-1]]), sizes)
    found = local.components(np.column_stack([first, np.arange(len(first))]))
    np.testing.assert_array_equal(found.labels, np.repeat([1, 4, 0, 3, 2], sizes))


@pytest.mark.parametrize("partitions", [None, 3])
def test_nulls_sides_and_invalid_lines(partitions):
    lines = [(1, 2, 1.0), (3, None, None), (None, 4, 1.0), (5, 6, np.nan), (7, 7, 1.0)]
    with pytest.raises(InputError, match="an edge with no source"):
        local.components(lines)
    found = local.components(lines, on_invalid="keep", partitions=partitions)
    assert (list(found.nodes), list(found.labels)) == ([*range(1, 8)], [0, 0, 1, 2, 3, 4, 5])
    assert found.figures["invalid_edges"] == 2
    found = local.components(
        [(1, "1"), (2, "1"), (1, "x"), (3, None)], bipartite=True, partitions=partitions
    )
    assert list(zip(found.nodes, found.sides, found.labels, strict=True)) == [
        ("1", "source", 0),
        ("2", "source", 0),
        ("3", "source", 1),
        ("1", "target", 0),
        ("x", "target", 0),
    ]


def test_a_threshold_is_rounded_as_the_weights_were():
    pairs = pa.table({"a": [1], "b": [2], "score": pa.array([0.9], pa.float32())})
    assert local.components(pairs, threshold=0.9, weights_are="similarity").labels.max() == 0
    with pytest.raises(InputError, match="say what the weights are"):
        local.components(pairs, threshold=0.9)
    with pytest.raises(InputError, match="needs a third column"):
        local.components([(1, 2)], threshold=0.9)


@pytest.mark.parametrize("ids", [("7.0", "10", 7, 10), ("007", "10", "007", "10")])
def test_the_command_reads_pairs_as_people_save_them(without_spark, tmp_path, ids, capsys):
    text = "Matches\nLeft;Right;Score\n {0};{1};0,95\n;;\n{1};8;0,2\n9;;\n".format(*ids)
    (tmp_path / "pairs.csv").write_text(text)
    words = ["components", str(tmp_path / "pairs.csv"), str(tmp_path / "out")]
    assert main(words) == 2
    assert "give --edges" in capsys.readouterr().err
    options = "--edges left,right,score --weights-are similarity --threshold 0.9 --report"
    assert main([*words, *options.split()]) == 0
    rows = pd.read_parquet(tmp_path / "out/rows")
    assert set(rows.node[rows.cluster == 0]) == set(ids[2:])
    assert pd.read_parquet(tmp_path / "out/clusters")["size"].tolist() == [2, 1, 1]
    assert "<dd>2</dd>" in (tmp_path / "out/report.html").read_text()
    assert "has 50.0% of the nodes" in (tmp_path / "out/report.html").read_text()
