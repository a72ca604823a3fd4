"""Finds the Delta, Iceberg or Hudi table that a path lies in. Its files also hold deleted rows.

Such a *lake table* is recognised by a *marker*: a metadata file under its root folder.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from cardume.errors import InputError
from cardume.io.read.columnar.common import for_each_file
from cardume.io.read.listing import matches
from cardume.io.storage.base import Storage
from cardume.io.storage.locations import escape_glob

# What a table's root holds. Spark's listing skips a name that starts with a dot or an underscore,
# but not the files within such a folder.
MARKERS = {
    "/_delta_log/": ("delta", "_delta_log/*.{json,parquet}"),
    "/metadata/": ("iceberg", "metadata/*.metadata.json*"),
    "/.hoodie/": ("hudi", ".hoodie/hoodie.properties"),
}
_ROOT_AND_PATH = re.compile(r"(\w+:(?://[^/]*)?)?(.*)", re.DOTALL)


class Lake(NamedTuple):
    """A lake table."""

    kind: str
    root: str  # a URI

    @classmethod
    def with_markers(cls, markers: Iterable[str]) -> "Lake | None":
        """Return the outermost table among those that these marker files belong to, if any."""
        tables = []
        for marker in markers:
            folder = max(MARKERS, key=marker.rfind)
            tables.append(cls(MARKERS[folder][0], marker[: marker.rfind(folder)]))
        # A Delta table that Iceberg's readers can open has the markers of both.
        return min(tables, key=lambda table: (len(table.root), table.kind), default=None)

    def refusal(self, is_root: bool) -> InputError:
        """Return the error for a path within the table, or for a root that nothing here can read."""
        remedy = "give that root as INPUT"
        if is_root or self.kind == "hudi":
            remedy = "with its connector, give it as table:NAME, or else export its rows as Parquet"
        return InputError(
            f"{self.root} is the root of a table in {self.kind.title()} format, whose files also "
            f"hold deleted rows; {remedy}"
        )


def find_lake(storage: Storage, uris: Iterable[str]) -> Lake | None:
    """Return the table that one of these paths is or lies in. Arrow must reach their storage."""

    def markers_in(folder: str) -> list[str]:
        found = []
        for _, pattern in MARKERS.values():
            with suppress(OSError):  # a folder that we may not list must not hide the others
                found += matches(storage, escape_glob(f"/{folder}/".replace("//", "/")) + pattern)[
                    :1
                ]
        return [storage.uri(info.path.removeprefix(storage.root)) for info in found]

    folders = [folder for each in enclosing_folders(uris).values() for folder in each]
    return Lake.with_markers(uri for found in for_each_file(markers_in, folders) for uri in found)


def enclosing_folders(uris: Iterable[str]) -> dict[str, list[str]]:
    """Return each path and every folder above it, by file system and without the first slash."""
    found: dict[str, set[str]] = {}
    for uri in uris:
        system, path = _ROOT_AND_PATH.findall(uri)[0]
        folders = found.setdefault(system, {""})
        while (path := path.strip("/")) not in folders:
            folders.add(path)
            path = path.rpartition("/")[0]
    return {system: sorted(folders) for system, folders in found.items()}
