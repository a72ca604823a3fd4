"""`cardume warm-up`.

Numba compiles a kernel for the types that it is called with, so the way to reach them all is to run
every command on small inputs. A test checks that these runs leave out no kernel.
"""

import logging
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cardume.cli.arguments import Arguments, parse
from cardume.cli.commands import all_commands
from cardume.data.graph.shards import Arcs, Merging, assemble
from cardume.data.sparse import canonical, to_vectors
from cardume.engine.sessions import Session
from cardume.engine.threads import ThreadDataset
from cardume.methods.approximate.choice import LEAST_ROWS
from cardume.methods.communities.passes import Level, form_groups, polish
from cardume.numeric.kernel_cache import ship_kernels
from cardume.progress import Timer, log

_PLANE = "--features x0,x1"
_GLOBE = f"{_PLANE} --metric haversine"
_OUTLINES = "--outlines" if find_spec("shapely") else ""
_SPACE = "--features x0,x1,x2,x3,x4,x5"
_WIDE = "--features x*"
_VECTOR = "--features vector"
_EDGES = "--edges source,target,weight --weights-are similarity --symmetrize max"
_FEATURES = (_PLANE, _SPACE, _WIDE, f"{_VECTOR} --metric cosine")

# For each command, the inputs and the options of its runs. Each is made whole and in partitions.
_RUNS = {
    "dbscan": [
        *(("few", f"{features} --eps 0.4 --save-model") for features in _FEATURES),
        ("few", f"{_WIDE} --eps 12 --weight weight --save-model"),
        ("few", f"{_WIDE} --eps 60 --metric manhattan"),
        ("few", f"{_GLOBE} --eps 20km --save-model --report"),
        ("few", f"--features point --eps 0.4 {_OUTLINES}"),
        ("few", "--features x0,single,id --eps 5 --weight weight --scale robust"),
        ("few", f"{_PLANE} --eps 1 --group-by key,name --time id --time-eps 900 --save-model"),
        ("tall", f"{_VECTOR} --eps 3 --recall 0.9 --weight weight --representatives 2"),
        ("many", f"{_PLANE} --eps 0.1"),
        ("many", f"{_PLANE} --eps 0.1 --weight weight --group-by key"),
    ],
    "suggest-eps": [("few", features) for features in _FEATURES],
    "kmeans": [
        *(("few", f"{features} --k 2..4 --save-model") for features in (*_FEATURES, _GLOBE)),
        ("few", f"{_PLANE} --k 40 --init random-partition --repair mixed --scale standard"),
        ("few", f"{_PLANE} --k 40 --init random-partition --repair bipartition"),
        ("few", f"{_PLANE} --k 4 --init kmeans-parallel --batch-size 200 --weight weight"),
        ("few", f"{_PLANE} --k 3 --group-by key --save-model --aggregate count_distinct(name)"),
        ("many", f"{_PLANE} --k 70 --max-iter 2 --report"),
        ("many", f"{_PLANE} --k 2048 --max-iter 1 --init random"),
        ("few", f"{_VECTOR} --k 512 --save-model"),
        ("few", "--features sparse --k 3 --metric cosine --save-model --representatives 2"),
    ],
    "bisecting": [("few", f"{features} --k 3 --save-model") for features in (_PLANE, _GLOBE)],
    "kmedoids": [
        *(("few", f"{features} --k 2..3 --save-model") for features in (*_FEATURES, _GLOBE)),
        ("many", f"{_PLANE} --k 3"),
        ("few", f"{_EDGES} --k 3"),
    ],
    "mixture": [
        ("few", f"{_PLANE} --k 2..3 --save-model --report"),
        ("few", f"{_SPACE} --k 3 --covariance diag --weight weight --save-model"),
        ("many", f"{_PLANE} --k 3 --max-iter 2"),
    ],
    "hierarchical": [
        *(("few", f"{features} --k 3") for features in _FEATURES[:3]),
        *(
            ("few", f"{_PLANE} --k 3 --linkage {name}")
            for name in ("single", "divisive", "average")
        ),
        ("few", f"{_WIDE} --k 3 --linkage complete"),
        ("few", f"{_PLANE} --k 3 --micro-clusters 50"),
        ("few", f"{_EDGES} --k 3"),
    ],
    "mst": [
        *(("few", f"{features} --k 3") for features in (*_FEATURES, _EDGES)),
        ("many", f"{_PLANE} --k 3"),
    ],
    "hdbscan": [
        *(("few", f"{features} --save-model") for features in (*_FEATURES, _GLOBE)),
        ("few", f"{_PLANE} --selection leaf --selection-eps 0.1 --group-by key --save-model"),
        ("many", _PLANE),
        ("tall", f"{_VECTOR} --recall 0.9"),
    ],
    "spectral": [
        ("few", f"{_PLANE} --k 3 --neighbors 2"),
        ("few", f"{_WIDE} --k auto --report"),
        ("few", "--edges source,target --k 3"),
        ("many", "--edges source,target --k 3"),
    ],
    "communities": [("few", _PLANE), ("few", _EDGES)],
    "components": [("few", "--edges source,target"), ("few", "--edges name,id --bipartite")],
    "graph": [
        *(("few", features) for features in _FEATURES),
        ("few", f"{_PLANE} --kind epsilon --eps 0.2"),
        ("few", f"{_WIDE} --kind epsilon --eps 8"),
        ("few", f"{_PLANE} --kind mutual-knn"),
        ("tall", f"{_VECTOR} --recall 0.9"),
        ("tall", f"{_VECTOR} --recall 0.9 --kind epsilon --eps 3"),
    ],
    "evaluate": [("few", f"{features} --cluster key --truth name") for features in _FEATURES]
    + [("wide", f"{_WIDE} --cluster key")],
}


def run(spark: Session, arguments: Arguments, timer: Timer) -> str:
    """Make all the runs, and return the line for standard output."""
    kernels = ship_kernels()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pq.write_table(_table(rows=2_000, dimensions=64), folder / "few")
        pq.write_table(_table(rows=LEAST_ROWS, dimensions=20), folder / "tall")
        pq.write_table(_table(rows=300, dimensions=200), folder / "wide")
        pq.write_table(_table(rows=300_000, dimensions=2), folder / "many")
        for command, runs in _RUNS.items():
            with timer.phase(command, "compiling its kernels"), _quietly():
                for source, options in runs:
                    _run_both_ways(command, folder / source, options.split(), folder)
    _move_nodes_in_passes()
    return f"{len(list(kernels.iterdir()))} kernels are in {kernels}"


def _move_nodes_in_passes() -> None:
    """Take the way of `communities` that no small input takes."""
    nodes = np.arange(10, dtype=np.int32)
    ring = ThreadDataset([Arcs(nodes, np.roll(nodes, 1), np.ones(10))])
    level = Level.of(
        assemble(ring, 10, 10, Merging("max", False), 1, None), resolution=1.0, slots=1
    )
    polish(level, form_groups(level, np.random.default_rng(0), limited=False))


def _table(rows: int, dimensions: int) -> pa.Table:
    """Return three groups of points, the first with a hotspot, and edges within the groups."""
    random = np.random.default_rng(0)
    ids = np.arange(rows)
    group = ids % 3
    points = random.normal(size=(rows, dimensions)) + 5 * group[:, None] + 1
    points[: rows // 2 : 3] = 1 + random.random((dimensions,)) + points[: rows // 2 : 3] / 1000
    ends = random.integers(rows // 30, size=(2, rows)) * 3 + group
    ends[1, :9] += 1
    return pa.table(
        {f"x{axis}": points[:, axis] for axis in range(dimensions)}
        | {"vector": list(points.astype(np.float32)) if dimensions > 2 else ids}
        | {"single": points[:, 1].astype(np.float32), "weight": 1 + random.random(rows)}
        | {"id": ids, "key": group, "name": group.astype(str)}
        | {"point": [struct.pack(">BIdd", 0, 1, x, y) for x, y in points[:, :2].tolist()]}
        | {"source": ends[0], "target": ends[1]}
        | {"sparse": to_vectors(canonical((points[:, 0], (ids, group)), (rows, 1_000)))}
    )


def _run_both_ways(command: str, source: Path, options: list[str], folder: Path) -> None:
    """Run a command whole and in partitions, and then what can follow it."""
    result, again = folder / "result", folder / "again"
    writes = "OUTPUT" in all_commands()[command].operands
    for division in ([], ["--partitions", "3"]):
        _run(command, source, *([result, "--overwrite"] if writes else []), *options, *division)
        if "--save-model" in options:
            _run("predict", source, again, "--overwrite", "--model", result, *division)
            _run(command, source, again, "--overwrite", "--previous", result, *options, *division)
    if command == "hierarchical":
        _run("cut", result, again, "--overwrite", "--k", 2)


def _run(*words: object) -> None:
    arguments = parse([str(word) for word in words])
    module = import_module(f"cardume.cli.{all_commands()[arguments.command].module}")
    module.run(None, arguments, Timer())


@contextmanager
def _quietly() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
