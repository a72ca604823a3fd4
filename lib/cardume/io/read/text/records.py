"""Parses the bytes of a delimited file into columns of text.

A *piece* is a whole file, or the part of one that a Spark task reads. A part raises InputError at
anything that only the whole file can settle. If no part of a file does, each has ended outside
quotes, so the next has started outside them, and together they give the rows of the whole.
"""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cardume.data.names import normalise_name
from cardume.errors import InputError
from cardume.io.read.text.dialect import HEAD_LINES, Dialect
from cardume.io.read.text.encoding import count_lines, utf8_blocks
from cardume.io.read.text.syntax import Syntax

_BATCH_BYTES = 4 * 2**20
_LONGEST_ROW = 64 * 2**20  # bytes, beyond which an open quote counts as never closed
_TOTALS = {"total", "totals", "grand total", "total geral", "sum", "soma", "summe"}
_LAST_ROWS = 1_000  # a word that another of these rows has too is a category, and not a total


def parse_piece(
    chunks: Iterable[bytes],
    dialect: Dialect,
    file: str,
    is_first: bool = True,
    is_whole: bool = True,
    threads: bool = False,
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a piece, in the dialect's columns. `is_first` says that it starts its file."""
    positions = list(dialect.columns.values())
    needs_header = is_first and dialect.reading.header_line != 0
    held = pa.table(dict.fromkeys(dialect.columns, pa.array([], pa.string())))
    try:
        assumed = None if is_whole else dialect.encoding
        blocks = utf8_blocks(chunks, dialect.reading.encoding, assumed)
        for line, text in _whole_rows(blocks, dialect):
            if needs_header and text and not text.isspace():
                start, found = _find_body(text, dialect)
                units_may_follow = dialect.units and start == len(text)
                if not is_whole and (found != positions or units_may_follow):
                    raise InputError("its header is unlike the first file's")
                positions = found
                needs_header = False
                line += count_lines(text[:start])
                text = text[start:]
            rows = _parse(text, line, dialect, positions, threads)
            if len(rows) < _LAST_ROWS:
                rows = pa.concat_tables([held, rows])
            else:
                yield from filter(len, held.to_batches())
            held = rows
        if needs_header and not is_whole:
            raise InputError("its header is unlike the first file's")
        yield from filter(len, _without_total(held, dialect, is_whole).to_batches())
    except (InputError, csv.Error) as error:
        raise InputError(f"{file}: {error}") from None


def _whole_rows(
    blocks: Iterable[tuple[int, bytes]], dialect: Dialect
) -> Iterator[tuple[int, bytes]]:
    """Yield the blocks as standard CSV. A row that ends within quotes waits for the next block."""
    syntax = dialect.syntax
    is_given = dialect.reading.quote_escape is not None
    rest = b""
    for line, block in blocks:
        line -= count_lines(rest)
        text = rest + syntax.without_comments(block)
        has_escapes = not is_given and b"\\" in text and b'\\"' in text
        if has_escapes and syntax.fits_worse_than_other_escape(text, may_end_open=True):
            raise InputError(
                "it escapes quotes otherwise than the first lines suggest; give --quote-escape "
                + ("double" if syntax.backslash else "backslash")
            )
        end = syntax.closed_length(text, line, len(dialect.columns), trusted=is_given)
        rest = text[end:]
        yield line, syntax.standard(text[:end])
        if len(rest) > _LONGEST_ROW:
            break
    if rest:
        raise InputError(
            f"a quote is never closed, in the row on line {line + count_lines(text[:end])}: "
            f"{rest[:60].decode(errors='ignore')!r}"
        )


def _find_body(text: bytes, dialect: Dialect) -> tuple[int, list[int]]:
    """Return where this file's rows start, and its position of each kept column."""
    wanted = [normalise_name(name) for name in dialect.columns]
    records = dialect.syntax.records(text)
    for record in islice(records, HEAD_LINES):
        cells = [normalise_name(cell) for cell in record.cells]
        names = [cell or f"_c{position}" for position, cell in enumerate(cells)]
        if set(wanted) <= set(names):
            if extra := [
                cell for cell in record.cells if normalise_name(cell) not in ("", *wanted)
            ]:
                raise InputError(f"it has a column {extra[0]!r} that the first file lacks")
            below = next(records, record)
            has_units = sorted(filter(None, below.cells)) == dialect.units
            return (below if has_units else record).end, _positions(record.cells, names, dialect)
    header = dialect.syntax.separator.join(dialect.columns)
    raise InputError(f"it lacks the first file's header, {header[:80]!r}")


def _positions(cells: list[str], names: list[str], dialect: Dialect) -> list[int]:
    """Match the columns exactly where that is possible, because x and X may both be there."""
    exact = [cell.strip() for cell in cells]
    return [
        exact.index(name) if name in exact else names.index(normalise_name(name))
        for name in dialect.columns
    ]


def _parse(
    text: bytes, line: int, dialect: Dialect, positions: list[int], threads: bool
) -> pa.Table:
    """Return the columns at `positions`, without blank rows. Raise if another column has a value."""
    table = _parse_regular(text, dialect, positions, threads)
    if table is None:
        table = _parse_ragged(text, line, dialect.syntax, positions)
    blank = _is_blank(table.column(0))
    for column in table.columns[1:]:
        if pc.any(blank).as_py():
            blank = pc.and_(blank, _is_blank(column))
    table = table.rename_columns(list(dialect.columns))
    return table.filter(pc.invert(blank)) if pc.any(blank).as_py() else table


def _is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_is_space(column).fill_null(True)


def _parse_regular(
    text: bytes, dialect: Dialect, positions: list[int], threads: bool
) -> pa.Table | None:
    """Parse rows of equal length quickly with Arrow, or return None if it cannot."""
    syntax = dialect.syntax
    first = next(syntax.records(text), None)
    if first is None or len(first.cells) <= max(positions):
        return None
    names = [str(position) for position in range(len(first.cells))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=threads, block_size=_BATCH_BYTES
            ),
            pyarrow.csv.ParseOptions(delimiter=syntax.separator, newlines_in_values=b'"' in text),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=not dialect.reading.has_empty_text,
            ),
        )
    except pa.ArrowInvalid:
        return None
    unnamed = set(range(len(names))) - set(positions)
    is_sound = all(pc.all(_is_blank(table.column(position))).as_py() for position in unnamed)
    return table.select(positions) if is_sound else None


def _parse_ragged(text: bytes, line: int, syntax: Syntax, positions: list[int]) -> pa.Table:
    """Parse rows that differ in their trailing separators.

    A row with too few cells or with extra values is an error, because its values may have shifted.
    """
    width = max(positions) + 1
    unnamed = set(range(width)) - set(positions)
    rows = []
    for cells, start, _ in syntax.records(text, line):
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise InputError(
                f"line {start}, {syntax.separator.join(cells)[:120]!r}, has {len(cells)} cell(s) "
                f"for {width} columns; mend it, or check --separator"
            )
        for position in unnamed:
            if cells[position].strip():
                raise InputError(
                    f"line {start} has {cells[position]!r} in column {position + 1}, which has no "
                    "name; is a separator unquoted, or --separator wrong?"
                )
        rows.append(cells)
    return pa.table(
        {str(at): pa.array([row[at] or None for row in rows], pa.string()) for at in positions}
    )


def _without_total(rows: pa.Table, dialect: Dialect, is_whole: bool) -> pa.Table:
    """Handle a spreadsheet's closing row of sums, which would otherwise pass for a point.

    The row is dropped or kept as `--last-row` says. Without that option it is an error.
    """
    choice = dialect.reading.last_row
    if choice == "data" or len(rows) <= (1 if is_whole else 0):
        return rows
    for column in rows[-_LAST_ROWS:].columns:
        word = column[-1].as_py() or ""
        if normalise_name(word).rstrip(":") in _TOTALS and column.to_pylist().count(word) == 1:
            if choice is None or not is_whole:
                raise InputError(
                    f"the last row says {word!r}; leave it out with --last-row total, "
                    "or keep it with --last-row data"
                )
            return rows[:-1]
    return rows
