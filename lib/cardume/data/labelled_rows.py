"""The rows that a run gives back: the input's columns, and then the method's."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from cardume.data.added import AddedColumn
from cardume.data.arrow_blocks import added_cells, whole_rows
from cardume.data.blocks import LabelledBlock
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset, U


@dataclass(frozen=True)
class LabelledRows:
    """Whole rows with their labels, not yet computed."""

    table: Table
    labelled: Dataset[LabelledBlock]
    added: Mapping[str, AddedColumn]
    names: Mapping[str, str]  # what the user calls each of those that is wanted

    @property
    def inputs(self) -> pa.Schema:
        """Return the schema of the input's columns, including any that are to be replaced."""
        assert self.table.whole_schema is not None
        return self.table.whole_schema

    @property
    def added_fields(self) -> list[pa.Field]:
        """Return the added columns as the output has them."""
        return [field_of(name, self.added[key]) for key, name in self.names.items()]

    def map_runs(
        self, function: Callable[[int, Iterator[pa.RecordBatch]], Iterable[U]]
    ) -> Dataset[U]:
        """Call the function on numbered runs of the rows. Words are still indexes in them."""
        added = {key: self.added[key] for key in self.names}
        names = [*self.inputs.names, *self.names.values()]
        replaced = self.table.replaced
        kept = [
            at for at, name in enumerate(names) if name not in replaced or at >= len(self.inputs)
        ]

        def of_run(number: int, run: Iterable[Any]) -> Iterable[U]:
            batches = whole_rows((each.block, added_cells(each, added)) for each in run)
            return function(number, (batch.select(kept) for batch in batches))

        return self.labelled.map_runs(lambda each: each.block.place.part, of_run)


def field_of(name: str, column: AddedColumn) -> pa.Field:
    """Return an added column as the output has it."""
    kind = pa.string() if column.words else pa.type_for_alias(column.type)
    return pa.field(name, pa.list_(kind) if column.is_array else kind)
