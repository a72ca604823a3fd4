"""Works out how a delimited file was saved, from its first lines."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.names import all_present
from cardume.data.number_format import NumberFormat, are_numbers, decimal_marks, has_numbers
from cardume.errors import InputError
from cardume.io.read.text.encoding import decode_head
from cardume.io.read.text.syntax import SPACES, CsvRecord, Syntax
from cardume.progress import log

HEAD_LINES = 2_000
_HEADER_WITHIN = 100  # records among which the header is sought
_SEPARATORS = "\t;|," + SPACES  # of two that fit equally well, the first is less likely to be text
_COMMENT = rb"[#%]+(?![^ \t\r\n])"  # but not #hashtag or #N/A
_SPARK_PART = re.compile(r"part-\d+-.*[-.]c\d+\.csv[^/]*$")
_NO_VALUE = ["", "na", "n/a", "null", "none", "nan", "-", "?"]
_MARKS = {"point": ".", "comma": ","}
_UNIT = re.compile(
    r"[(\[].*[)\]]|[^#]*[°º%‰/²³µμ$€£].*|(?i:deg(ree)?.*|(milli|centi|kilo)?(met(er|re)|gram)s?"
    r"|units?|counts?|percent|(second|minute|hour|day|year)s?|usd|eur|gbp|brl|celsius|knots?)"
    r"|[nmcdhkMG]?([mgslLtWVAJNK]|Pa|Wh|Hz|bar|mol|cal|B)([23]?|[ .*].*-\d)"
    r"|[CFh]|min|yr|ft|in|mi|lbs?|oz|ha|kn|mph|kph|rpm|rad|pp[mb]|psi|mmHg"
)


@dataclass(frozen=True)
class ReadOptions:
    """The user's options for reading the input. What is None is detected."""

    input_format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    quote_escape: str | None = None
    header_line: int | None = None
    last_row: str | None = None
    decimal: str | None = None
    missing: Sequence[str] | None = None
    where: str | None = None
    has_empty_text: bool = False  # whether "" is not null, as in the CSV that we write


@dataclass(frozen=True)
class Dialect:
    """How a delimited file is written, and which of its columns are kept."""

    reading: ReadOptions
    encoding: str  # of the head
    syntax: Syntax
    columns: dict[str, int]  # each kept column's position in a record
    units: list[str] | None  # the sorted cells of a row of units under the header

    @property
    def is_comma_free(self) -> bool:
        """Return whether such a file is unlikely to have decimal commas."""
        return self.syntax.separator in (",", SPACES)


def inspect_head(
    head: bytes, file: str, reading: ReadOptions, wanted: Sequence[str]
) -> tuple[Dialect, list[pa.Array]]:
    """Return the dialect of a file's first bytes, and the first cells of each kept column.

    The column names in `wanted` help to tell the header from a title above it.
    """
    encoding, text = decode_head(head, reading.encoding)
    if not text.strip():
        raise InputError("it is empty")
    syntax = _find_syntax(text, file, reading, wanted)
    records = _records(text, syntax, HEAD_LINES)
    if not records:
        raise InputError("it has only separators or comments")
    if reading.header_line == 0:
        header = CsvRecord([""] * _usual(len(record.cells) for record in records), 0, 0)
    else:
        header = _find_header(records, reading.header_line, wanted)
    first_row = header.cells if header.line else records[0].cells
    if len(first_row) > 1 and all(cell.startswith(" ") for cell in first_row[1:]):
        syntax = replace(syntax, spaced=True)
        records = _records(text, syntax, HEAD_LINES)
        header = next((record for record in records if record.line == header.line), header)

    body = [record for record in records if record.line > header.line]
    units = None
    if header.line and len(body) > 1 and _are_units(body[0].cells, body[1].cells, reading):
        log.warning("line %d is taken for the columns' units, and left out", body[0].line)
        units = sorted(filter(None, body.pop(0).cells))
    columns: dict[str, int] = {}
    samples = []
    for position, name in enumerate(map(str.strip, header.cells)):
        cells = [row.cells[position] if position < len(row.cells) else "" for row in body]
        if name in columns:
            raise InputError(f"two columns are named {name!r}; rename one")
        if name or any(map(str.strip, cells)):
            columns[name or f"_c{position}"] = position
            samples.append(pa.array(cells, pa.string()))
    return Dialect(reading, encoding, syntax, columns, units), samples


def _records(text: bytes, syntax: Syntax, count: int) -> list[CsvRecord]:
    return list(islice(syntax.records(syntax.standard(syntax.without_comments(text))), count))


def _usual(counts: Iterable[int]) -> int:
    """Return the commonest count in the second half, which no title reaches."""
    counts = list(counts) or [0]
    return Counter(counts[len(counts) // 2 :]).most_common(1)[0][0]


def _find_syntax(text: bytes, file: str, reading: ReadOptions, wanted: Sequence[str]) -> Syntax:
    """Return the separator, the way to escape quotes, and what a comment looks like."""
    lines = text.splitlines(keepends=True)[: 2 * _HEADER_WITHIN + (reading.header_line or 0)]
    rows = b"".join(line for line in lines if not line.startswith((b"#", b"%")))
    is_numeric = bool(re.fullmatch(rb"\s*\d[-+.,;\deE\s]*", rows))
    comment = None
    if reading.header_line == 0:  # under a header, such a line may be a row
        comment = rb"[#%]" if is_numeric else _COMMENT if re.match(_COMMENT, text) else None
    # Among bare numbers a space is a separator, even if the file has tabs too.
    candidates = SPACES + _SEPARATORS if is_numeric and b"," not in rows else _SEPARATORS
    if b"\t\t" in rows or b" " not in rows:  # there are empty cells, or nothing to gain
        candidates = _SEPARATORS
    separator = reading.separator or _find_separator(b"".join(lines), candidates, wanted)
    # Spark escapes with a backslash by default, which its first lines may not show.
    syntax = Syntax(separator, bool(_SPARK_PART.search(file)), comment=comment)
    if reading.quote_escape:
        return replace(syntax, backslash=reading.quote_escape == "backslash")
    return replace(syntax, backslash=syntax.backslash != syntax.fits_worse_than_other_escape(text))


def _find_separator(text: bytes, candidates: str, wanted: Sequence[str]) -> str:
    """Return the separator that shows the wanted names, and gives the most rows of equal length."""
    fits = {}
    for separator in candidates:
        records = _records(text, Syntax(separator, comment=_COMMENT), HEAD_LINES)
        widths = [len(record.cells) for record in records]
        width = _usual(widths)
        if max(widths, default=0) > 1:
            is_named = any(
                len(record.cells) > 1 and all_present(wanted, record.cells)
                for record in records[:_HEADER_WITHIN]
            )
            if width > 1 or (is_named and separator != SPACES):
                fits[separator] = (is_named, width > 1, widths.count(width) / len(widths))
    best = max(fits, key=fits.__getitem__, default=None)
    lines = text.decode().splitlines()[:_HEADER_WITHIN]
    is_one_column = any(
        all_present(wanted, [line.strip('"')]) and (best is None or best not in line.strip())
        for line in lines
    )
    if best is None or (is_one_column and not fits[best][0]):
        return ";"  # a file of one column has no separator, and any commas in it are decimal marks
    return best


def _find_header(records: list[CsvRecord], line: int | None, wanted: Sequence[str]) -> CsvRecord:
    """Return the record on `line`, or else the first one that has the wanted names.

    Records with at most half the usual number of cells are taken for titles. If no record has the
    names, the first that is no title is the header. Raise if the header could be data.
    """
    if line is not None:
        for record in records:
            if record.line == line:
                return record
        raise InputError(f"--header-line {line} is empty or past the first {HEAD_LINES:,} lines")
    usual = _usual(record.filled for record in records)
    full = [record for record in records[:_HEADER_WITHIN] if 2 * record.filled > usual] or records
    first = next((row for row in full if not re.match(_COMMENT, row.cells[0].encode())), full[0])
    header = next((record for record in full if all_present(wanted, record.cells)), None)
    numbers = are_numbers((header or first).cells)
    if header and header.line > first.line:
        words = [cell for cell, number in zip(header.cells, numbers, strict=True) if not number]
        if not all_present(wanted, words):  # a row happens to hold the 0 and 1 of `--edges 0,1`
            header = None
            numbers = are_numbers(first.cells)
    asks_by_position = any(re.match(r"_c\d", name) for name in wanted) and all(first.cells)
    could_be_data = any(numbers[:2]) and any(numbers[-2:])
    if all(numbers[:2]) or (header is None and (could_be_data or asks_by_position)):
        line = (header or first).line
        raise InputError(
            f"line {line} {'holds numbers, and ' if any(numbers) else ''}could be data; give "
            f"--header-line 0 to name the columns _c0, _c1, ..., or --header-line {line} if it is "
            "the header"
        )
    return header or full[0]


def _are_units(cells: list[str], below: list[str], reading: ReadOptions) -> bool:
    """Return whether a row has no number, and has only units above the numbers of the next row."""
    above_numbers = [
        cell.strip()
        for cell, is_number in zip(cells, are_numbers(below), strict=False)
        if is_number and cell.strip().lower() not in _NO_VALUE
    ]
    return (
        bool(above_numbers)
        and not any(are_numbers(cells))
        and all(_UNIT.fullmatch(cell) for cell in above_numbers)
        and not set(above_numbers) & set(reading.missing or ())
    )


def find_number_formats(
    samples: Mapping[int, tuple[str, pa.Array]], reading: ReadOptions, comma_free: bool
) -> dict[int, NumberFormat]:
    """Return, by position, the number format of each text column that holds numbers.

    `samples` has each column's name and first cells. Each column may have a decimal mark of its
    own, and one whose cells prove no mark follows the others. `comma_free` says that the file
    format would not use decimal commas, so that 1.234 is a fraction unless some column proves
    otherwise.
    """
    missing = tuple(marker.strip() for marker in reading.missing or ())
    proven = {}
    for position, (_, cells) in samples.items():
        cells = pc.utf8_trim_whitespace(cells.drop_null())
        cells = cells.filter(pc.invert(pc.is_in(cells, pa.array(missing, pa.string()))))
        cells = cells.filter(pc.invert(pc.is_in(pc.utf8_lower(cells), pa.array(_NO_VALUE))))
        if not len(cells) or has_numbers(cells):
            proven[position] = decimal_marks(cells)
    anywhere = set().union(*proven.values()) or ({"."} if comma_free else set())
    likely = next(iter(anywhere)) if len(anywhere) == 1 else None
    formats = {}
    for position, marks in proven.items():
        decimal = next(iter(marks)) if len(marks) == 1 else None
        if reading.decimal:
            decimal = _MARKS[reading.decimal]
        formats[position] = NumberFormat(samples[position][0], decimal, likely, missing)
    return formats
