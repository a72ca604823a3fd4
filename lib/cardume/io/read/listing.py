"""Lists the files of a path or glob with Arrow, by the rules of Spark's reader."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from pyarrow.fs import FileInfo, FileSelector, FileType

from cardume.io.hive import keys_in
from cardume.io.read.splits import InputFile
from cardume.io.storage.base import Storage

_WILDCARD = re.compile(r"(?<!\\)[*?\[{]")
_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


def before_any_glob(path: str) -> str:
    """Return the longest leading path that has no wildcard."""
    found = _WILDCARD.search(path)
    return _ESCAPED.sub(r"\1", posixpath.dirname(path[: found.start()]) if found else path)


def matches(storage: Storage, pattern: str) -> list[FileInfo]:
    """Return the files and folders that a glob matches, or else the one that has that very name."""
    system: Any = storage.system
    found = {
        info.path: info
        for choice in _without_braces(pattern)
        for info in _matches(system, storage.root + choice)
    }
    infos = [found[path] for path in sorted(found)] or [
        system.get_file_info(storage.root + pattern)
    ]
    return [info for info in infos if info.type != FileType.NotFound]


def files_in(storage: Storage, matched: list[FileInfo]) -> list[InputFile]:
    """Return the matched files, and those in the matched folders and their `key=value` subfolders."""
    system: Any = storage.system

    def as_input(info: FileInfo, folders: str = "") -> InputFile:
        uri = storage.uri(info.path.removeprefix(storage.root))
        return InputFile(system, info.path, uri, info.size, info.mtime_ns, keys_in(folders))

    files = []
    for top in matched:
        if top.is_file:
            files.append(as_input(top))
            continue
        below = {
            info.path[len(top.path) :].lstrip("/"): info
            for info in system.get_file_info(FileSelector(top.path, recursive=True))
            if info.is_file
        }
        visible = sorted(name for name in below if not any(map(_is_hidden, name.split("/"))))
        keyed = [name for name in visible if "=" in posixpath.dirname(name)]
        loose = [name for name in visible if "/" not in name]
        files += [as_input(below[name], posixpath.dirname(name)) for name in [*loose, *keyed]]
    return [file for file in files if file.size] or files[:1]


def _is_hidden(name: str) -> bool:
    is_marker = name.startswith("_") and "=" not in name
    return is_marker or name.startswith(".") or name.endswith("._COPYING_")


def _without_braces(pattern: str) -> list[str]:
    """Return a pattern for each choice that {a,b} offers."""
    found = _BRACES.search(pattern)
    if not found:
        return [pattern]
    before, after = pattern[: found.start()], pattern[found.end() :]
    choices = re.split(r"(?<!\\),", found[1])
    return [each for choice in choices for each in _without_braces(before + choice + after)]


def _matches(system: Any, pattern: str) -> Iterator[FileInfo]:
    """Yield what a pattern without braces matches. A wildcard does not match a hidden name."""
    if not _WILDCARD.search(pattern):
        yield system.get_file_info(before_any_glob(pattern))
        return
    parent, name = posixpath.split(pattern.rstrip("/"))
    literal = _ESCAPED.sub(lambda found: f"[{found[1]}]", name.replace("[^", "[!"))
    for folder in _matches(system, parent):
        if folder.type != FileType.Directory:
            continue
        if not _WILDCARD.search(name):
            yield system.get_file_info(f"{folder.path}/{before_any_glob(name)}")
            continue
        for info in system.get_file_info(FileSelector(folder.path)):
            if fnmatch.fnmatchcase(info.base_name, literal) and not _is_hidden(info.base_name):
                yield info
