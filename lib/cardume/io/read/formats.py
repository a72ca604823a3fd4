"""Tells the format of some files, by their suffixes or else by their first bytes."""

import posixpath
from collections.abc import Callable, Sequence

from cardume.errors import InputError
from cardume.io.read.text.dialect import ReadOptions
from cardume.io.read.text.unreadable import refuse_unreadable

COMPRESSED = (".gz", ".bz2", ".zst", ".deflate", ".lz4", ".snappy")
_BY_SUFFIX = {
    ".parquet": "parquet",
    ".orc": "orc",
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_BY_FIRST_BYTES = {b"PAR1": "parquet", b"ORC": "orc", b"{": "json"}


def format_of(files: Sequence[str], first_bytes: Callable[[], bytes], reading: ReadOptions) -> str:
    """Return the format of the files, and raise for what no reader of ours can take.

    `first_bytes` gives the start of the first file, decompressed.
    """
    if not files:
        raise InputError(
            "it holds no files; for files in subfolders, give a glob such as 'folder/*/*'"
        )
    kind = reading.input_format or _by_suffix(files)
    if kind in ("parquet", "orc"):
        return kind
    head = first_bytes()
    starts = _BY_FIRST_BYTES.items()
    kind = kind or next((own for start, own in starts if head.lstrip().startswith(start)), "csv")
    if kind in ("csv", "json"):
        refuse_unreadable(head, posixpath.basename(files[0]), reading)
    return kind


def _by_suffix(files: Sequence[str]) -> str | None:
    if any(posixpath.basename(file) == "summary.json" for file in files):
        raise InputError("it is a result folder; give its rows/")
    examples = {}
    for file in files:
        stem, suffix = posixpath.splitext(file.lower())
        if suffix in COMPRESSED:
            suffix = posixpath.splitext(stem)[1]
        examples[_BY_SUFFIX.get(suffix)] = file
    if len(examples) > 1:
        first, second = (posixpath.basename(file) for file in list(examples.values())[:2])
        raise InputError(f"it mixes files such as {first} and {second}; pick one kind with a glob")
    return next(iter(examples))
