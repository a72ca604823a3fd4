"""Writes a result beside its destination, and puts it in place only when it is whole.

For an OUTPUT of `parent/name`, `parent/.name.cardume/` holds the run's lock file, its draft, and,
during the swap, the earlier result as `previous/`. At every moment one of OUTPUT and `previous/`
is a whole result, marked by `_SUCCESS`, if there ever was one.
"""

import json
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from cardume.errors import InputError
from cardume.io.storage.base import Storage
from cardume.io.storage.local import LocalStorage
from cardume.io.write.lock import OutputLock
from cardume.spelling import spell

FORMAT_VERSION = 2
SUMMARY, SUCCESS, REPORT = "summary.json", "_SUCCESS", "report.html"
_OUR_REPORT = b'<meta name="generator" content="Cardume'
_COPIES_AT_ONCE = 8


class Output:
    """A result folder. To write one, enter `locked`, write under `draft`, and call `publish`."""

    def __init__(
        self,
        storage: Storage,
        path: str,
        shown: str,
        overwrite: bool,
        replaceable: tuple[str, ...] = (),
    ) -> None:
        """Describe the folder at `path`, which error messages call `shown`.

        `replaceable` has the prefixes of files that `overwrite` may delete though Cardume did not
        write them.
        """
        self._replaceable = replaceable
        self.storage = storage
        self.path = path
        self._shown = shown
        self._overwrite = overwrite
        parent, name = posixpath.split(path)
        if not name or (isinstance(storage, LocalStorage) and os.path.ismount(path)):
            raise InputError(f"{shown} is the root of a file system; name a folder inside it")
        self._work = posixpath.join(parent, f".{name}.cardume")
        self._previous = f"{self._work}/previous"
        self.lock = OutputLock(storage, self._work, shown)
        self.scratch = f"{self._work}/{self.lock.name}"
        self.draft = f"{self.scratch}/result"

    @property
    def uri(self) -> str:
        """Return the folder's URI, as Spark names it."""
        return self.storage.uri(self.path)

    def refuse_if_contains(self, what: str, uris: Iterable[str]) -> None:
        """Raise if any of the URIs, which the run reads, lies in OUTPUT or in its work folder."""
        if lies_within(uris, self.uri, self.storage.uri(self._work)):
            raise InputError(f"{self._shown} holds {what}; choose another OUTPUT")

    @contextmanager
    def locked(self, to_replace: bool = True) -> Iterator["Output"]:
        """Hold the output lock during the block, and delete the scratch folder afterwards.

        Any swap that a crashed run left unfinished is ended first. With `to_replace`, this raises
        unless OUTPUT is absent or may be overwritten.
        """
        try:
            try:
                self._recover(after_crash=self.lock.acquire())
                if to_replace:
                    self._check_replaceable()
            except OSError as error:
                raise InputError(f"cannot write {self._shown}: {error}") from error
            yield self
        finally:
            with ExitStack() as steps, suppress(Exception):  # the next run clears what is left
                steps.callback(self._unlock)
                self.storage.delete(self.scratch)

    def _unlock(self) -> None:
        with suppress(Exception):
            self.lock.release()
            self.storage.delete_if_empty(self._work)

    def publish(self, summary: dict[str, Any]) -> None:
        """Add the summary and `_SUCCESS` to the draft, and swap it into place."""
        storage = self.storage
        files = [name for name in storage.files(self.draft) if not _is_incidental(name)]
        summary = {"format_version": FORMAT_VERSION, **summary, "files": files}
        storage.write(f"{self.draft}/{SUMMARY}", json.dumps(summary, indent=1).encode() + b"\n")
        storage.write(f"{self.draft}/{SUCCESS}", b"")

        self.lock.confirm()
        self._check_replaceable()  # again: a long run gives people time to add files
        try:
            if self._is_whole(self.path):
                self._move(self.path, self._previous, storage.copy)
            self._remove(self.path)
            self._move(self.draft, self.path, storage.rename)
        finally:
            self._recover(after_crash=True)

    def read_summary(self) -> dict[str, Any]:
        """Return the summary of the result at OUTPUT, and raise unless it is a finished one."""
        try:
            if not self._is_whole(self.path):
                raise ValueError(f"it has no {SUCCESS}")
            summary = json.loads(self.storage.read(f"{self.path}/{SUMMARY}"))
            if summary["format_version"] > FORMAT_VERSION:
                raise ValueError("a later Cardume wrote it; upgrade")
            if "parameters" not in summary:
                raise ValueError("it is a saved stage")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._shown} is not a finished result: {error}") from error
        return summary

    def add_report(self, page: str) -> None:
        """Add the report to a finished result, or replace the one that Cardume wrote.

        The summary's list of files is not updated, so a report is recognised by its own text.
        """
        if self.storage.exists(f"{self.path}/{REPORT}") and not self._has_our_report():
            raise InputError(f"{self._shown} holds a {REPORT} that Cardume did not write")
        self.storage.write(f"{self.scratch}/{REPORT}", page.encode())
        self.lock.confirm()
        self.storage.delete(f"{self.path}/{REPORT}")
        self.storage.rename(f"{self.scratch}/{REPORT}", f"{self.path}/{REPORT}")

    def _has_our_report(self) -> bool:
        return _OUR_REPORT in self.storage.read(f"{self.path}/{REPORT}", 512)

    def _is_whole(self, folder: str) -> bool:
        return self.storage.exists(f"{folder}/{SUCCESS}")

    def _recover(self, after_crash: bool) -> None:
        """End a swap, finished or not: keep the new result if it is whole, else the earlier one."""
        if not self._is_whole(self.path):
            restorable = self._is_whole(self._previous)
            if (restorable or after_crash) and self.storage.files(self.path):
                self._refuse_foreign_files()
                self._remove(self.path)
            if restorable:
                self._remove(self.path)
                self._move(self._previous, self.path, self.storage.copy)
        self._remove(self._previous)

    def _check_replaceable(self) -> None:
        """Raise if OUTPUT exists and may not be overwritten."""
        if not self.storage.exists(self.path):
            return
        if not self._overwrite:
            raise InputError(
                f"{self._shown} exists; give {spell('overwrite')} to replace an earlier result"
            )
        self._refuse_foreign_files()

    def _refuse_foreign_files(self) -> None:
        """Raise if OUTPUT holds a file that Cardume did not write, going by its summary."""
        ours: set[str] = set()
        with suppress(OSError, ValueError, KeyError, TypeError):
            summary = json.loads(self.storage.read(f"{self.path}/{SUMMARY}"))
            if summary["format_version"]:
                ours = {SUMMARY, SUCCESS, *summary["files"]}
                if self._has_our_report():
                    ours.add(REPORT)
        for name in self.storage.files(self.path):
            if (
                name not in ours
                and not _is_incidental(name)
                and not name.startswith(self._replaceable)
            ):
                what = f"holds {name!r}, which" if name else "is a file that"
                raise InputError(
                    f"{self._shown} {what} Cardume did not write; choose another OUTPUT"
                )

    def _move(self, source: str, target: str, transfer: Callable[[str, str], None]) -> None:
        """Move a result by one atomic rename, or else file by file with `transfer`.

        The summary goes first, because it says which files are ours, and `_SUCCESS` goes last.
        """
        if self.storage.renames_atomically:
            self.storage.rename(source, target)
            return
        names = self.storage.files(source)
        rest = [
            name for name in names if name not in (SUMMARY, SUCCESS) and not _is_incidental(name)
        ]
        with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
            for group in ([SUMMARY], rest, [SUCCESS]):
                list(pool.map(lambda name: transfer(f"{source}/{name}", f"{target}/{name}"), group))

    def _remove(self, folder: str) -> None:
        """Delete a result in the reverse of `_move`'s order, so a part never passes for a whole."""
        names = sorted(
            self.storage.names(folder), key=lambda name: (name != SUCCESS, name == SUMMARY)
        )
        for name in names:
            self.storage.delete(f"{folder}/{name}")
        self.storage.delete(folder)


def lies_within(uris: Iterable[str], *folders: str) -> bool:
    """Return whether any of the URIs is one of the folders or lies within one."""
    prefixes = tuple(folder + "/" for folder in folders)
    return any((uri + "/").startswith(prefixes) for uri in uris)


def _is_incidental(name: str) -> bool:
    """Return whether the file is a Hadoop checksum or a Finder note, which no result lists."""
    base = posixpath.basename(name)
    return base == ".DS_Store" or (base.startswith(".") and base.endswith(".crc"))
