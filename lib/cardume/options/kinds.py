"""The kinds of value that an option can take."""

import codecs
import datetime
import math
import numbers
import re
from collections.abc import Callable, Mapping
from typing import Any

from cardume.options.option import Kind


def _require(condition: bool, value: Any) -> Any:
    if not condition:
        raise ValueError(value)
    return value


def whole_number(least: int, most: int = 2**31 - 1) -> Kind:
    """Return the kind of whole numbers within these limits, which are included."""

    def convert(value: Any) -> int:
        whole = isinstance(value, str) or (not isinstance(value, bool) and value == int(value))
        return _require(whole and least <= int(value) <= most, int(value))

    return Kind(f"a whole number from {least:,} to {most:,}", convert, "N", "int")


def number(least: float, most: float = math.inf) -> Kind:
    """Return the kind of real numbers within these limits, which are included."""

    def convert(value: Any) -> float:
        real = isinstance(value, str | numbers.Number) and not isinstance(value, bool)
        return _require(real and least <= float(value) <= most, float(value))

    limits = f"from {least:g} to {most:g}" if most < math.inf else f"of at least {least:g}"
    return Kind(f"a number {limits}", convert, "X", "float")


def one_of(*choices: str) -> Kind:
    """Return the kind whose values are these words."""
    return one_of_keys(dict.fromkeys(choices))


def one_of_keys(choices: Mapping[str, object]) -> Kind:
    """Return the kind whose values are the keys of a registry, which may still grow.

    A value may be typed in any letter case.
    """

    def convert(value: Any) -> str:
        return {choice.casefold(): choice for choice in choices}[str.casefold(value)]

    return Kind("one of " + ", ".join(choices), convert, "|".join(choices), "str")


def text(metavar: str) -> Kind:
    """Return the kind of any text, which `--help` shows as `metavar`."""
    return Kind("text", lambda value: _require(isinstance(value, str), value), metavar, "str")


def texts(metavar: str) -> Kind:
    """Return the kind of one text or several. Its flag may be repeated."""

    def convert(value: Any) -> list[str]:
        items = [value] if isinstance(value, str) else list(value)
        return _require(bool(items) and all(isinstance(item, str) for item in items), items)

    return Kind(
        "text, or a list of texts", convert, metavar, "str | Sequence[str]", repeatable=True
    )


def to_markers(value: Any) -> list[str]:
    """Return one marker of a missing value, or several, as a list of texts."""
    return [str(marker) for marker in (value if isinstance(value, list) else [value])]


def to_encoding(name: Any) -> str:
    """Return Python's own name for a text encoding."""
    "".encode(name)  # raises unless it names a text encoding
    return codecs.lookup(name).name


def to_separator(value: Any) -> str:
    """Return the one character that separates cells. A tab or a space may be given by name."""
    letter = {"tab": "\t", "\\t": "\t", "space": " "}.get(str.lower(value), value)
    return _require(len(letter) == 1 and str.isascii(letter) and letter not in '"\r\n', letter)


def with_unit(plain: Kind, measure: Callable[[str], float]) -> Callable[[Any], float | str]:
    """Return a converter of numbers, and of text with a unit, which stays as it was written."""

    def convert(value: Any) -> float | str:
        if getattr(getattr(value, "dtype", None), "kind", None) == "m":  # NumPy's timedelta64
            value = value.astype("m8[us]").item()
        if isinstance(value, datetime.timedelta):
            value = f"{value // datetime.timedelta(microseconds=1)}us"
        try:
            return plain.convert(value)
        except ValueError:
            is_bare = not isinstance(value, str) or not re.search("[a-df-zA-DF-Z:]", value)
            plain.convert(measure(_require(not is_bare, value)))
            return value

    return convert


MAX_KS = 200


def count_or_range(value: Any) -> int | str:
    """Return a number of clusters, or a range of them as text such as "2..10"."""
    count = whole_number(1, 1_000_000).convert
    if isinstance(value, range):
        value = _require(value.step == 1, f"{value.start}..{value.stop - 1}")
    if not isinstance(value, str) or ".." not in value:
        return count(value)
    least, most = map(count, value.split(".."))
    return least if least == most else _require(0 < most - least < MAX_KS, f"{least}..{most}")


def values_of_k(k: int | str | range) -> range:
    """Return every k that a result of `count_or_range` stands for."""
    least, _, most = str(k).partition("..")
    return range(int(least), int(most or least) + 1)


SWITCH = Kind("true or false", lambda value: _require(isinstance(value, bool), value), None, "bool")
