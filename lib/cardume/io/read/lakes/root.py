"""Where a Delta or Iceberg table lies, and how its readers refuse what they cannot read."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pyarrow import fs as arrow_fs

from cardume.errors import CardumeError, InputError

REQUESTS_AT_ONCE = 16  # small reads wait on the store, not on a core

_URI = re.compile(r"(?:(\w+):(?://([^/]*))?)?(.*)", re.DOTALL)
_SAME_SCHEME = {"": "file", "s3a": "s3", "s3n": "s3", "gcs": "gs", "abfss": "abfs", "wasbs": "wasb"}


@dataclass(frozen=True)
class LakeRoot:
    """A table's folder, under the names that Arrow and Spark give it."""

    system: arrow_fs.FileSystem
    path: str  # within `system`
    uri: str  # as Spark names it

    def locate(self, location: str) -> tuple[str, str]:
        """Return the path and the URI of a file that the table's metadata names in full."""
        store, key = _store_and_key(location)
        our_store, our_key = _store_and_key(self.uri)
        if store == our_store and key.startswith(f"{our_key}/"):
            inside = key.removeprefix(our_key)
            return self.path + inside, self.uri + inside
        if store == our_store and self.path.endswith(our_key):
            return self.path.removesuffix(our_key) + key, self.uri.removesuffix(our_key) + key
        raise needs_connector(self.uri, f"it keeps {location} in another store")


def same_place(one: str, other: str) -> bool:
    """Return whether two URIs name one folder, however they spell the scheme."""
    store, key = _store_and_key(one)
    other_store, other_key = _store_and_key(other)
    if store == other_store == "file://":
        return os.path.realpath(key) == os.path.realpath(other_key)
    return (store, key) == (other_store, other_key)


def _store_and_key(uri: str) -> tuple[str, str]:
    """Split an unescaped URI, in which `?` and `#` are ordinary characters."""
    scheme, authority, key = _URI.findall(uri)[0]
    return f"{_SAME_SCHEME.get(scheme, scheme)}://{authority}", re.sub("/+", "/", key).rstrip("/")


def needs_connector(uri: str, cause: str) -> InputError:
    """Return the error for a table that only its Spark connector can read rightly."""
    return InputError(
        f"cannot read {uri}: {cause}; run on Spark with the table's connector, and give the table "
        "as table:NAME"
    )


@contextmanager
def opening(kind: str, uri: str) -> Iterator[None]:
    """Turn a missing library, or a library's failure to open the table, into an `InputError`."""
    try:
        yield
    except CardumeError:
        raise
    except ImportError as error:
        raise InputError(
            f"{uri} is a table in {kind} format, and the library that reads it is missing "
            f'({error}); run pip install "cardume[lakes]"'
        ) from error
    except OSError as error:
        raise InputError(f"cannot read a file of the {kind} table {uri}: {error}") from error
    except Exception as error:  # the libraries' errors have no common base class
        raise needs_connector(uri, " ".join(str(error).split())[:400]) from error
