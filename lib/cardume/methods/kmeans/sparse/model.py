"""What k-means learns from sparse rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from cardume.data import sparse
from cardume.data.blocks import Block, LabelledBlock
from cardume.data.sources import Table
from cardume.data.space import Space
from cardume.engine.dataset import Dataset
from cardume.methods.centres.model import CentreModel
from cardume.methods.model import Stored, confirm_dimensions, share_table
from cardume.numeric.arrays import Floats, Ints
from cardume.spatial.sparse_centres import Lines, nearest_by_features


class SparseCentres:
    """Centres that are ready for sparse points. Of equally near ones, that of the least hash wins."""

    def __init__(self, centres: sparse.Sparse) -> None:
        self._centres = centres

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseCentres, (self._centres,)  # the index is quicker to build than to send

    @cached_property
    def _index(self) -> tuple[Ints, Lines, Lines, Floats]:
        order = np.argsort(sparse.hash_rows(self._centres), kind="stable").astype(np.int32)
        centres = self._centres[order]
        return order, Lines.of(centres), Lines.of(centres.tocsc()), sparse.squared_lengths(centres)

    def nearest(self, points: sparse.Sparse) -> tuple[Ints, Floats]:
        """Return each point's nearest centre, and its squared distance to it."""
        order, centres, by_feature, lengths = self._index
        labels, squares = nearest_by_features(Lines.of(points), centres, by_feature, lengths)
        return order[labels], squares


@dataclass(frozen=True)
class SparseCentreModel(CentreModel):
    """A model whose `points` and `centers` are a sparse matrix."""

    TABLES: ClassVar = ("centers", "values")

    points: sparse.Sparse

    @property
    def is_sparse(self) -> bool:
        return True

    @cached_property
    def _index(self) -> SparseCentres:  # type: ignore[override]
        return SparseCentres(self.points)

    def assign(self, points: sparse.Sparse) -> dict[str, Any]:
        labels, squares = self.centre_of(points)
        distances = self.space.metric.from_squares(squares)
        return {"cluster": labels, "distance": distances, "apart": np.sqrt(squares)}

    def label_block(self, block: Block) -> LabelledBlock:
        confirm_dimensions(self.dimensions, block.features.shape[1])
        return LabelledBlock(
            block, self.assign(sparse.embed(block.sparse_points, self.space.metric))
        )

    def describe(
        self,
        table: Table,
        labelled: Dataset[LabelledBlock],
        totals: Mapping[str, np.ndarray] | None = None,
    ) -> tuple[pa.Table, dict[str, int]]:
        """Return the table of clusters and the misfits. A centre is one of MLlib's sparse vectors."""
        k = len(self.shares)

        def count(part: LabelledBlock) -> Ints:
            misfits = self.misfits(part.columns).sum()
            return np.append(np.bincount(part.columns["cluster"], minlength=k), misfits)

        counts = labelled.map(count).reduce(np.add) if table.rows.count else np.zeros(k + 1, int)
        columns = {"cluster": np.arange(k, dtype=np.int32), "size": counts[:k]}
        if totals and "size" in totals:  # it is a weight, so the rows get a column of their own
            columns["rows"] = counts[:k]
        centres = {f"center_{table.layout.names[0]}": sparse.to_vectors(self.points)}
        return pa.table({**columns, **(totals or {}), **centres}), {"misfits": int(counts[k])}

    def stored(self) -> Stored:
        radii = self.radii if len(self.radii) else np.full(len(self.shares), np.inf)
        entries = self.points.tocoo()
        description = {"misfit_share": self.misfit_share, "sparse_dimensions": self.dimensions}
        return Stored(
            self.space.description() | description,
            {
                "centers": share_table(self.shares) | {"radius": radii},
                "values": {"cluster": entries.row, "index": entries.col, "value": entries.data},
            },
        )

    @classmethod
    def restored(cls, stored: Stored, **others: Any) -> Self:
        description, tables = stored
        clusters, entries = tables["centers"], tables["values"]
        points = sparse.canonical(
            (entries["value"], (entries["cluster"], entries["index"])),
            (len(clusters["share"]), description["sparse_dimensions"]),
        )
        return cls(
            Space.from_description(description),
            points,
            clusters["share"],
            radii=clusters["radius"],
            misfit_share=description["misfit_share"],
        )
