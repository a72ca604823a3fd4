"""Finds an Iceberg table's current metadata file from its folder alone.

Only a catalog knows for certain which file is current. The highest version is taken, unless the
folder shows that another file may be.
"""

import gzip
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from cardume.errors import InputError
from cardume.io.read.lakes.root import same_place

_HINT = "version-hint.text"
_METADATA_SUFFIX = re.compile(r"(\.gz)?\.metadata\.json(\.gz)?$")
# Path tables have v3.metadata.json, and catalogs write 00003-UUID.metadata.json.
_VERSION = re.compile(r"v?(\d+)(-.*)?")
_RIVALS_CHECKED = 8  # a busy table has thousands of old metadata files, of megabytes each


def is_metadata_file(path: str) -> bool:
    """Return whether a path names one metadata file, and not a table's root."""
    return _METADATA_SUFFIX.search(path) is not None


def parse_metadata(content: bytes) -> dict[str, Any]:
    """Return what a metadata file holds, whether or not it is compressed."""
    return json.loads(gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content)


def current_metadata(uri: str, modified: Mapping[str, int], read: Callable[[str], bytes]) -> str:
    """Return the name of the current metadata file of the table at `uri`, or raise if in doubt.

    `modified` gives the time of each file in the table's `metadata` folder, by name, and `read`
    returns the content of one.
    """
    names = [name for name in modified if is_metadata_file(name) and not name.startswith(".")]
    hint = read(_HINT).decode(errors="replace").strip() if _HINT in modified else ""
    current = _highest_version(uri, names, hint)
    metadata = parse_metadata(read(current))
    if not same_place(metadata["location"], uri):
        raise _in_doubt(
            uri, f"it was copied or moved, and its metadata points to {metadata['location']}"
        )
    ancestors = {
        entry["metadata-file"].rpartition("/")[2] for entry in metadata.get("metadata-log", ())
    }
    rivals = sorted(set(names) - ancestors - {current}, key=lambda name: (modified[name], name))
    for name in rivals[-_RIVALS_CHECKED:]:
        rival = parse_metadata(read(name))
        if rival.get("table-uuid") != metadata.get("table-uuid"):
            raise _in_doubt(
                uri, f"{current} and {name} belong to different tables, as after a drop and create"
            )
        is_later = rival["last-updated-ms"] > metadata["last-updated-ms"]
        if is_later and _version(name) != _version(current):  # the hint has settled a tie
            raise _in_doubt(uri, f"{current} has the highest version, but {name} is more recent")
    return current


def _highest_version(uri: str, names: list[str], hint: str) -> str:
    """Return the file with the highest version.

    The hint is written after a commit, so it may lag. It settles only a tie.
    """
    if not names:
        raise InputError(f"{uri} is not an Iceberg table: it has no metadata/*.metadata.json")
    highest = max(map(_version, names))
    if _version(hint) > highest:
        raise _in_doubt(uri, f"{_HINT} names version {_version(hint)}, which is missing")
    tied = sorted(name for name in names if _version(name) == highest)
    hinted = [name for name in tied if _stem(name) == _stem(hint)]
    if len(hinted or tied) > 1:
        raise _in_doubt(
            uri, f"{tied[0]} and {tied[1]} have the same version, as after a failed commit"
        )
    return (hinted or tied)[0]


def _stem(name: str) -> str:
    return _METADATA_SUFFIX.sub("", name.rpartition("/")[2])


def _version(name: str) -> int:
    """Return the version in a file's name or in a hint, or -1 if there is none."""
    found = _VERSION.fullmatch(_stem(name))
    return int(found[1]) if found else -1


def _in_doubt(uri: str, cause: str) -> InputError:
    return InputError(
        f"cannot tell the current snapshot of the Iceberg table {uri}: {cause}; give the path of "
        "its current *.metadata.json file, or use its connector and give it as table:NAME"
    )
