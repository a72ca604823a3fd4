"""Matches the names of columns: those that a user types, and those that a model was fitted on."""

import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from cardume.errors import InputError


@lru_cache(maxsize=2**16)  # matching d names against each other asks d² times
def normalise_name(name: str) -> str:
    """Return the name without its letter case and stray spaces, and with accents in one spelling."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def position_of(name: str, names: Sequence[str]) -> int | None:
    """Return where the name stands, or None. An exact match comes before a loose one."""
    same = [at for at, other in enumerate(names) if other == name]
    same = same or [
        at for at, other in enumerate(names) if normalise_name(other) == normalise_name(name)
    ]
    if len(same) > 1:
        raise InputError(f"{len(same)} columns are named {name!r}; rename all but one")
    return same[0] if same else None


def fitted_order(fitted: Sequence[str], given: Sequence[str]) -> list[int]:
    """Return the position in `given` of each fitted column. The two lists are equally long.

    A column that has kept its name is matched by it. Renamed columns fill the other places in turn.
    """
    if list(fitted) == list(given):
        return list(range(len(given)))
    matched: list[int | None] = []
    for name in fitted:
        position = given.index(name) if name in given else position_of(name, given)
        matched.append(None if position in matched else position)
    renamed = (at for at in range(len(given)) if at not in matched)
    return [next(renamed) if position is None else position for position in matched]


def model_features(wanted: Sequence[str], trained_on: Sequence[str]) -> Sequence[str]:
    """Return the model's own columns if `wanted` means them, and otherwise `wanted`.

    In new rows, the glob that chose the model's columns may match other columns, or fewer.
    """
    if list(wanted) == list(trained_on):
        return wanted
    terms = {normalise_name(term) for value in wanted for term in split_terms(value, trained_on)}
    names = {normalise_name(name) for name in trained_on}
    all_chosen = all(any(fnmatchcase(name, term) for term in terms) for name in names - terms)
    return trained_on if all_chosen and all_present(wanted, trained_on) else wanted


def all_present(wanted: Sequence[str], names: Sequence[str]) -> bool:
    """Return whether something is wanted, and each wanted name or glob matches one of `names`."""
    terms = [normalise_name(term) for value in wanted for term in split_terms(value, names)]
    present = [normalise_name(name) for name in names]
    return bool(terms) and all(
        term in present or any(fnmatchcase(name, term) for name in present) for term in terms
    )


def split_terms(value: str, names: Sequence[str]) -> list[str]:
    """Split a comma-separated list of names and globs, unless the whole value is one of `names`."""
    whole = normalise_name(value) in map(normalise_name, names)
    return [value] if whole else [term for term in value.split(",") if term.strip()]
