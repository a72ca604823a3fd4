"""How a delimited file separates and quotes its cells, and how to rewrite it as RFC 4180 has it.

All text here is UTF-8, and starts outside quotes. Rewriting keeps the number of every line.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow.compute as pc

from cardume.errors import InputError
from cardume.io.read.text.encoding import as_arrow, count_lines

SPACES = " "  # as a separator, it stands for any run of spaces and tabs
_LINES_BACK = 8  # from the end of a text, among which to seek one that ends a row


class CsvRecord(NamedTuple):
    """One row of a delimited file, which may span several lines."""

    cells: list[str]
    line: int  # on which it starts
    end: int  # bytes of the text up to its end

    @property
    def filled(self) -> int:
        """Return the number of cells that are not blank."""
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Syntax:
    """The marks between and around the cells of a file."""

    separator: str
    backslash: bool = False  # whether, within quotes, it escapes a quote or another backslash
    spaced: bool = False  # whether spaces follow every separator
    comment: bytes | None = None  # a pattern for the start of a line that is left out

    def records(self, text: bytes, line: int = 1) -> Iterator[CsvRecord]:
        """Yield the records of a `standard` text that are not blank. The text starts on `line`."""
        csv.field_size_limit(2**31 - 1)
        end = 0

        def lines() -> Iterator[str]:
            nonlocal end
            for each in io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=""):
                end += len(each.encode())
                yield each

        reader = csv.reader(lines(), delimiter=self.separator)
        before = 0
        for cells in reader:
            if any(map(str.strip, cells)):
                yield CsvRecord(cells, line + before, end)
            before = reader.line_num

    def without_comments(self, text: bytes) -> bytes:
        """Return the text with its comment lines emptied."""
        if not self.comment or not (b"#" in text or b"%" in text):
            return text
        return re.sub(rb"([\r\n])" + self.comment + rb"[^\r\n]*", rb"\1", b"\n" + text)[1:]

    def standard(self, text: bytes) -> bytes:
        """Return the text with bare separators, and with quotes escaped by doubling."""
        if self.backslash and b"\\" in text:
            text = self._quoted_cell().sub(_with_doubled_quotes, text)
        mark = self.separator.encode()
        if (self.spaced or self.separator == SPACES) and b'"' in text:
            gap = rb"(?<![^\r\n])[ \t]+|([ \t])+" if mark == b" " else b"(%s) +" % re.escape(mark)
            cell_or_gap = rb'((?<![^%s ])"(?:[^"]+|"")*"?)|%s' % (self._ends.encode(), gap)
            return re.sub(cell_or_gap, lambda found: found[1] or (mark if found[2] else b""), text)
        if self.separator == SPACES:
            text = text.replace(b"\t", b" ")
            if _contains(text, r"(^|[ \r\n]) "):
                text = re.sub(rb" (?<![^ \r\n] ) *", b"", text)
        elif self.spaced:
            while mark + b" " in text:
                text = text.replace(mark + b" ", mark)
        return text

    def fits_worse_than_other_escape(self, text: bytes, may_end_open: bool = False) -> bool:
        """Return whether the other way to escape a quote leaves fewer quoted cells malformed."""
        other = replace(self, backslash=not self.backslash)
        faults = self._malformed(text, may_end_open)
        return faults > 0 and faults > other._malformed(text, may_end_open)

    def may_span_lines(self, text: bytes) -> bool:
        """Return whether a line may end within quotes. This is quick, and errs towards yes."""
        inside = r'[^"\\\r\n]|\\[^\r\n]' if self.backslash else r'[^"\r\n]'
        open_line = rf'(^|[{self._ends}]) *"({inside}|"")*\\?([\r\n]|$)'
        return b'"' in text and _contains(text, open_line)

    def closed_length(self, text: bytes, line: int, width: int, trusted: bool) -> int:
        """Return the length of the text, or where the row starts whose last quote is still open.

        Raise if stray quotes have made one cell of several rows, which have `width` cells. One that
        runs from a lone quote to another is well formed, and passes if the quoting is `trusted`.
        """
        if not self.may_span_lines(text):
            return len(text)
        row = self._plain_length(text)  # where the current row starts
        outside = row  # where the last quoted cell ended
        ends = self._end_bytes
        for cell in self._quoted_cell().finditer(text, row):
            body, closing, following = cell.groups()
            gap = (outside, cell.start())
            row = max(row, text.rfind(b"\n", *gap) + 1, text.rfind(b"\r", *gap) + 1)
            outside = cell.end()
            if not closing:
                return row
            if b"\n" in body or b"\r" in body:
                holds_a_row = body.count(self.separator.encode()) >= max(width - 1, 1)
                is_lone = holds_a_row and body[:1] in ends and body[-1:] in ends
                if following not in ends or (is_lone and not trusted):
                    first = line + count_lines(text[: cell.start()])
                    raise InputError(
                        f"a stray quote on line {first} makes one cell of all up to line "
                        f'{first + count_lines(body)}; write a quote as """"'
                        + (", or keep that cell with --quote-escape" if following in ends else "")
                    )
        return len(text)

    def _plain_length(self, text: bytes) -> int:
        """Return the length of some first rows whose quotes are closed and beyond doubt, or 0.

        This is only a shortcut, which spares a loop in Python over every quoted cell.
        """
        ends = self._ends
        escape, special = (r'""|\\.', r'"\\') if self.backslash else ('""', '"')
        pad = " " if self.spaced else ""
        bare = rf'[^"{pad}{ends}][^{ends}]*'
        on_one_line = rf'"([^{special}\r\n]|{escape})*"'
        on_several = rf'"([^{special}{ends}]|{escape})([^{special}]|{escape})*"'
        rows = rf"^({pad and ' *'}({bare}|{on_one_line}|{on_several})?[{ends}])*$"
        end = len(text)
        for _ in range(_LINES_BACK):
            end = text.rfind(b"\n", 0, end)
            if end < 0 or _contains(text[: end + 1], rows):
                return end + 1
        return 0

    @property
    def _end_bytes(self) -> bytes:
        """Return the characters that end a cell."""
        return (" \t" if self.separator == SPACES else self.separator).encode() + b"\r\n"

    @property
    def _ends(self) -> str:
        """Return the characters that end a cell, for a character class."""
        return "".join(f"\\x{byte:02x}" for byte in self._end_bytes)

    def _quoted_cell(self) -> re.Pattern[bytes]:
        """Return a pattern whose groups are a cell's text, its closing quote, and what follows."""
        opening = rf'(?<![^{self._ends}]) *"' if self.spaced else rf'"(?<![^{self._ends}]")'
        inside = r'[^"\\]+|\\.?' if self.backslash else r'[^"]+'
        after = "(.?)" if self.separator == SPACES else " *(.?)"
        return re.compile(rf'{opening}((?:{inside}|"")*)("?)(?={after})'.encode(), re.DOTALL)

    def _malformed(self, text: bytes, may_end_open: bool) -> int:
        ends = self._end_bytes
        return sum(
            not (closing or may_end_open)
            or following not in ends
            or (self.backslash and b'""' in re.sub(rb"(?s)\\.", b"_", body))
            for body, closing, following in self._quoted_cell().findall(text)
        )


def _contains(text: bytes, pattern: str) -> bool:
    """Search with Arrow's engine, which is many times faster than Python's on a long text."""
    return pc.match_substring_regex(as_arrow(text), pattern)[0].as_py()


def _with_doubled_quotes(cell: re.Match[bytes]) -> bytes:
    """Undo the escapes as Spark does: a backslash before any other character is only text."""
    return b"\\".join(part.replace(b'\\"', b'""') for part in cell[0].split(b"\\\\"))
