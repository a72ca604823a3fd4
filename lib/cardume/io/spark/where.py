"""Applies `--where` to files that tasks read with Arrow.

Spark sees only the columns that the condition names, and the result is a bitmap of each split's rows.
The rows themselves never enter the JVM, so they keep the types that Spark lacks.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, count

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import StructField, StructType

from cardume.data.arrow_blocks import by_position
from cardume.engine.dataset import Dataset
from cardume.engine.spark.dataset import SparkDataset, parallelize
from cardume.engine.spark.read_ahead import Batches
from cardume.engine.spark.session import analysed
from cardume.engine.spark.task import task_number
from cardume.errors import InputError, root_cause
from cardume.io.read.folder_keys import key_scalar
from cardume.io.read.parts import Part
from cardume.io.read.splits import InputFile
from cardume.io.spark.types import comparable, spark_schema

_NUMBER = "cardume_row"  # the column that tells the rows apart
_SPLIT_SHIFT = 40  # a row's number is its split's, and then its position in that
_AND = re.compile(r"\s+and\s+", re.IGNORECASE)
_QUOTED_OR_RANDOM = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|\b(rand|randn|random)\s*\(\s*\)""",
    re.IGNORECASE,
)
_SEED_STEP = 1_000_000  # Spark adds the number of the task to a seed
_MOST_TERMS = 8


def with_seeds(condition: str) -> str:
    """Return the condition with a seed in each call of `rand()`, so that it always picks the same rows.

    Under Connect, Spark would draw a new one for every job, and could cache nothing.
    """
    seeds = count()
    return _QUOTED_OR_RANDOM.sub(
        lambda found: f"{found[1]}({next(seeds) * _SEED_STEP})" if found[1] else found[0], condition
    )


@contextmanager
def blaming_where(condition: str) -> Iterator[None]:
    """Turn Spark's objections to the condition into an InputError."""
    try:
        yield
    except (AnalysisException, ParseException) as error:
        raise InputError(f"cannot apply --where {condition}: {root_cause(error)}") from error


def files_that_may_match(
    spark: SparkSession, files: Sequence[InputFile], keys: pa.Schema, condition: str
) -> tuple[list[InputFile], bool]:
    """Return the files that their folders' keys do not rule out, and whether all their rows match."""
    folders = list(dict.fromkeys(tuple(file.keys[name] for name in keys.names) for file in files))
    of_keys = _terms_on(spark, keys, condition) if keys.names else None
    if not of_keys:
        return list(files), False
    rows = [
        [*(key_scalar(text, kind).as_py() for text, kind in zip(own, keys.types, strict=True)), at]
        for at, own in enumerate(folders)
    ]
    frame = spark.createDataFrame(rows, _with_number(keys)).where(of_keys)
    kept = {folders[row[0]] for row in frame.select(_NUMBER).collect()}
    matching = [file for file in files if tuple(file.keys[name] for name in keys.names) in kept]
    return matching, of_keys == condition


def _terms_on(spark: SparkSession, keys: pa.Schema, condition: str) -> str | None:
    """Return what the condition demands of the keys alone: itself, or some terms of its conjunction."""
    with suppress(AnalysisException, ParseException):
        _require_only(spark, keys, condition)
        return condition
    joints = [found.span() for found in _AND.finditer(condition)]
    if len(joints) >= _MOST_TERMS or re.search(r"\bor\b|\bcase\b|--|/\*", condition, re.IGNORECASE):
        return None  # an AND may then be within a larger term
    on_keys = []
    for left, right in combinations([(0, 0), *joints, (len(condition), 0)], 2):
        before, term = condition[: left[0]], condition[left[1] : right[0]]
        with suppress(AnalysisException, ParseException):
            # What is before parses alone only if the term starts outside quotes, brackets and BETWEEN.
            if before:
                _parse(spark, before)
            _require_only(spark, keys, term)
            on_keys.append(f"({term})")
    return " AND ".join(on_keys) or None


def _require_only(spark: SparkSession, keys: pa.Schema, term: str) -> None:
    """Raise unless the keys decide the term. As a join's condition, it cannot use `rand()` either."""
    nothing = spark.range(0).select()
    analysed(spark.createDataFrame([], _with_number(keys)).join(nothing, sql.expr(term)))


def _parse(spark: SparkSession, text: str) -> None:
    """Raise ParseException unless the text is a whole expression, whatever columns it names."""
    try:
        analysed(spark.range(0).where(text))
    except ParseException:
        raise
    except AnalysisException:
        return


class RowFilter:
    """Gives each task its part, with the rows chosen that meet a condition."""

    def __init__(self, spark: SparkSession, schema: pa.Schema, condition: str) -> None:
        """Raise if the condition does not fit the table's schema."""
        self._spark = spark
        self._condition = condition
        named = [field for field in schema if field.name.casefold() in condition.casefold()]
        self._named = pa.schema(named or [schema.field(0)])
        self._seen = _with_number(self._named)
        with blaming_where(condition):
            analysed(spark.createDataFrame([], _with_number(schema)).where(condition))

    def __call__(self, parts: Sequence[Part]) -> Dataset[Part]:
        """Return the parts with their bitmaps, cached in the current scope."""
        plain = StructType([StructField(f"c{at}", f.dataType) for at, f in enumerate(self._seen)])
        named = parallelize(self._spark, list(parts)).flat_map(partial(_numbered, self._named))
        frame: DataFrame = named.to_frame(iter, plain).toDF(*self._seen.names)
        numbers = frame.where(self._condition).select(_NUMBER)
        chosen = SparkDataset(numbers, partial(_with_chosen, parts), len(parts))
        return chosen.hold(lambda part: (part, []), batching={})[0]


def _with_number(schema: pa.Schema) -> StructType:
    """Return the columns as Spark sees them, and then the row's number."""
    fields = [pa.field(field.name, comparable(pa.nulls(0, field.type)).type) for field in schema]
    return spark_schema(pa.schema([*fields, pa.field(_NUMBER, pa.int64())]))


def _numbered(named: pa.Schema, part: Part) -> Iterator[pa.RecordBatch]:
    for at, split in enumerate(part.splits):
        start = at << _SPLIT_SHIFT
        for batch in split.read(named):
            numbers = pa.array(np.arange(start, start + len(batch)))
            yield by_position([*map(comparable, batch.columns), numbers])
            start += len(batch)


def _with_chosen(parts: Sequence[Part], batches: Batches) -> Iterable[Part]:
    part = parts[task_number()]
    flags = [np.zeros(split.rows, np.bool_) for split in part.splits]
    for batch in batches:
        numbers = batch.column(0).to_numpy()
        splits = numbers >> _SPLIT_SHIFT
        for at in np.unique(splits):
            flags[at][numbers[splits == at] - (at << _SPLIT_SHIFT)] = True
    return [replace(part, chosen=[np.packbits(own) for own in flags])]
