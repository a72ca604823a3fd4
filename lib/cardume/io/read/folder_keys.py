"""Gives types to the keys of `key=value` folders."""

import datetime
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

from cardume.errors import InputError

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{0,5}[1-9])?")  # as Spark spells it


def key_schema(
    files: Sequence[Mapping[str, str | None]], recorded: pa.Schema | None = None
) -> pa.Schema:
    """Return the keys of the files' folders as columns, in the types that Spark would infer.

    A key is a number or a date only if every folder spells it as one, so `007` and `7` stay apart.
    Types that the files' writer has `recorded` come first, if they fit.
    """
    names = list(files[0]) if files else []
    for keys in files:
        if set(keys) != set(names):
            raise InputError(
                f"some files are in {_layout(names)} and others in {_layout(list(keys))}; "
                "give folders that are partitioned alike"
            )
    known = dict(zip(recorded.names, recorded.types, strict=True)) if recorded else {}
    return pa.schema(
        (name, _key_type({keys[name] for keys in files}, known.get(name))) for name in names
    )


def key_scalar(text: str | None, type: pa.DataType) -> pa.Scalar:
    """Return a folder's value in its key's type."""
    return pa.scalar(text, pa.string()).cast(type)


def _layout(names: Sequence[str]) -> str:
    return "/".join(f"{name}=…" for name in names) or "no key=value folder"


def _key_type(values: set[str | None], recorded: pa.DataType | None) -> pa.DataType:
    texts = [text for text in values if text is not None]
    if recorded is not None:
        with suppress(pa.ArrowException):
            return pa.array(texts, pa.string()).cast(recorded).type
    if not texts:
        return pa.string()
    if numbers := _parse_all(texts, int, lambda number, text: str(number) == text):
        for kind in (pa.int32(), pa.int64()):
            limit = 2 ** (kind.bit_width - 1)
            if -limit <= min(numbers) and max(numbers) < limit:
                return kind
        return pa.string()
    if len(set(_parse_all(texts, float, _spells_double))) == len(texts):  # `1` and `1.0` differ
        return pa.float64()
    if _parse_all(texts, datetime.date.fromisoformat, lambda day, text: str(day) == text):
        return pa.date32()
    if all(map(_TIMESTAMP.fullmatch, texts)):
        return _key_type(values, pa.timestamp("us")) if recorded is None else pa.string()
    return pa.string()


def _parse_all(
    texts: Sequence[str], parse: Callable[[str], Any], spells: Callable[[Any, str], bool]
) -> list[Any]:
    """Return the parsed values if each text is the usual spelling of its own, and otherwise none."""
    try:
        values = [parse(text) for text in texts]
    except ValueError:
        return []
    return values if all(map(spells, values, texts)) else []


def _spells_double(number: float, text: str) -> bool:
    """Return whether this is how Python, Arrow or Java prints the number."""
    if not math.isfinite(number):
        return False
    shortest = Decimal(repr(number)).normalize()
    mantissa, exponent = f"{shortest:E}".split("E")
    java = f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(exponent)}"
    return text in (repr(number), f"{shortest:f}") or (
        text == java and not 1e-3 <= abs(number) < 1e7
    )
