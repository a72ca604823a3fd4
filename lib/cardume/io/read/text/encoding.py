"""Turns the bytes of a text file into blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa

from cardume.errors import InputError

BLOCK_BYTES = 8 * 2**20
# As in a browser, the five bytes that windows-1252 leaves undefined are read as in Latin-1.
_WESTERN = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_UTF8_ACCENT = re.compile(rb"\xc3[\x80-\xbf]")  # in windows-1252 this is "Ã£" or the like


def wide_encoding(head: bytes) -> str | None:
    """Return the kind of UTF-16 that a file's first bytes show, or None if it extends ASCII."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    start = head[:4096]
    if start.count(0) * 8 <= len(start):
        return None
    return "utf-16-be" if start[::2].count(0) > start[1::2].count(0) else "utf-16-le"


def decode_head(head: bytes, given: str | None) -> tuple[str, bytes]:
    """Return the likeliest encoding of a file's first bytes, and their text in UTF-8."""
    encoding = given or wide_encoding(head)
    if not encoding and _lead_of_utf8(head) < 0:
        return "cp1252", _from_western(head)
    encoding = encoding or "utf-8"
    return encoding, head.decode(encoding, "ignore").lstrip("\ufeff").encode()


def utf8_blocks(
    chunks: Iterable[bytes], given: str | None, assumed: str | None = None
) -> Iterator[tuple[int, bytes]]:
    """Yield the text in blocks of whole lines, each with the number of its first line.

    Unless an encoding is `given`, it is UTF-16, or else UTF-8 or windows-1252 as the first bytes
    outside ASCII show. A part of a file cannot decide that, and must be in the `assumed` encoding.
    """
    chunks = iter(chunks)
    first = next(chunks, b"")
    encoding = given or wide_encoding(first)
    if assumed and encoding and not given:
        raise InputError("it is in UTF-16, which cannot be split")
    chunks = chain([first], chunks)
    if encoding not in (None, "utf-8"):
        return _whole_lines(_transcoded(chunks, str(encoding)))
    return _in_one_encoding(_whole_lines(chunks), encoding or assumed)


def count_lines(text: bytes) -> int:
    """Return the number of line ends, which may be LF, CRLF or CR."""
    # In slices that stay in the cache, NumPy is several times faster than `bytes.count`.
    slices = np.array_split(np.frombuffer(text, np.uint8), 1 + len(text) // 2**18)
    return sum(int(np.count_nonzero(each == ord("\n"))) for each in slices) or text.count(b"\r")


def as_arrow(text: bytes) -> pa.Array:
    """Return an array whose one value is the text, without copying it."""
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Regroup the chunks into blocks that end with a line, and drop a byte-order mark."""
    waiting: list[bytes | memoryview] = []
    size = 0
    line = 1
    for at, chunk in enumerate(chunks):
        chunk = chunk if at else chunk.removeprefix(codecs.BOM_UTF8)
        size += len(chunk)
        if size >= BLOCK_BYTES and (end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1):
            block = b"".join([*waiting, memoryview(chunk)[:end]])
            yield line, block
            line += count_lines(block)
            chunk = chunk[end:]
            waiting = []
            size = len(chunk)
        waiting.append(chunk)
    yield line, b"".join(waiting)


def _transcoded(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    # The decoder is never flushed, because Spark drops a last byte 0A, which is half of a line end.
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for chunk in chunks:
        try:
            text = decoder.decode(chunk).encode()
        except UnicodeError as error:
            line += chunk[: getattr(error, "start", 0)].count(b"\n")
            raise InputError(
                f"line {line} is not in {encoding}; name the file's encoding with --encoding"
            ) from None
        yield text
        line += count_lines(text)


def _in_one_encoding(
    blocks: Iterable[tuple[int, bytes]], encoding: str | None
) -> Iterator[tuple[int, bytes]]:
    """Yield the blocks as UTF-8. Raise if some of the text is in UTF-8 and some is not."""
    stray = ""  # describes the first byte that is not UTF-8
    lead = 0
    has_accents = False
    for line, block in blocks:
        if not block.isascii():
            has_accents = True
            stray = stray or _first_stray_byte(block, line)
            encoding = encoding or ("cp1252" if stray else "utf-8")
            if encoding == "cp1252":
                if _UTF8_ACCENT.search(block):
                    raise _mixed(stray)
                lead += _lead_of_utf8(block)
                block = _from_western(block)
            elif stray:
                raise _mixed(stray)
        yield line, block
    if encoding == "cp1252" and has_accents and lead >= 0:
        raise _mixed(stray)


def _first_stray_byte(block: bytes, line: int) -> str:
    """Describe the block's first byte that is not UTF-8, or return "" if it has none."""
    with suppress(pa.ArrowInvalid):  # Arrow checks faster, but does not say where
        as_arrow(block).cast(pa.large_string())
        return ""
    try:
        block.decode()
    except UnicodeDecodeError as error:
        line += count_lines(block[: error.start])
        return f"line {line} has the byte 0x{block[error.start]:02X}"
    return ""


def _mixed(stray: str) -> InputError:
    return InputError(
        f"{stray or 'it has a byte'}, which is not UTF-8 as the rest of the text is; "
        "mend it, or name the file's encoding with --encoding"
    )


def _lead_of_utf8(data: bytes) -> int:
    """Return how many more characters outside ASCII are valid UTF-8 than bytes are not.

    A few are valid by accident in windows-1252, such as the end of „Fuß“.
    """
    valid = data.decode("utf-8", "ignore")
    return len(valid) - len(valid.encode("ascii", "ignore")) - (len(data) - len(valid.encode()))


def _from_western(data: bytes) -> bytes:
    return codecs.charmap_decode(data, "strict", _WESTERN)[0].encode()
