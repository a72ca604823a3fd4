"""Where compiled kernels are kept between runs.

The cache is our own because Numba's `cache=True` raises when no folder is writable, does not notice
an edited callee in another file, and shares one index between racing processes.
"""

import hashlib
import os
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from cardume.progress import log

_IMPORT = re.compile(r"^from (cardume[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_SHIPPED = Path(__file__).parents[1] / "_kernels"

_is_shipping = False


def ship_kernels() -> Path:
    """From now on, keep every kernel that is used inside the package, if that is writable.

    There all users find it, and it travels with an image or an archive. Return the folder.
    """
    global _is_shipping
    with suppress(OSError):
        _SHIPPED.mkdir(exist_ok=True)
        _is_shipping = os.access(_SHIPPED, os.W_OK)
    return _SHIPPED if _is_shipping else _users_folder()


def load(function: Callable[..., Any], variant: object) -> bytes | None:
    """Return what was saved for this variant of the kernel, such as a signature on a processor."""
    name = _file_name(function, variant)
    with suppress(OSError):
        return (_SHIPPED / name).read_bytes()
    with suppress(OSError):
        compiled = (_users_folder() / name).read_bytes()
        if _is_shipping:
            save(function, variant, compiled)
        return compiled
    _announce_compiling()
    return None


def save(function: Callable[..., Any], variant: object, compiled: bytes) -> None:
    """Keep a compiled kernel if that is possible. Otherwise the next run compiles it again."""
    with suppress(OSError):
        folder = _SHIPPED if _is_shipping else _users_folder()
        draft = folder / uuid.uuid4().hex
        draft.write_bytes(compiled)
        draft.replace(folder / _file_name(function, variant))


def _file_name(function: Callable[..., Any], variant: object) -> str:
    module = function.__module__
    identity = repr((_source_digest(module), sys.implementation.cache_tag, variant))
    return f"{module}.{function.__qualname__}-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"


@cache
def _users_folder() -> Path:
    """The first writable folder that is ours: cached code is executed, and /tmp is shared."""
    user = os.getuid() if hasattr(os, "getuid") else None  # on Windows these folders are private
    parents = (
        os.environ.get("NUMBA_CACHE_DIR"),
        os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")),
        os.environ.get("TMPDIR", "/tmp"),
    )
    for parent in filter(None, parents):
        with suppress(OSError):
            folder = Path(parent, "cardume" if user is None else f"cardume-{user}")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if user in (None, folder.lstat().st_uid) and os.access(folder, os.W_OK):
                return folder
    raise OSError("no folder can hold compiled kernels")


@cache
def _source_digest(module: str) -> str:
    """Digest the module and all of ours that it imports, whose code and constants it may inline."""
    found, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += _imports_of(name)
    return hashlib.sha256(b"".join(map(_source_of, sorted(found)))).hexdigest()


@cache
def _imports_of(module: str) -> list[str]:
    """Return the names of ours that the module imports. Those that are no module have no source."""
    names = []
    for package, members in _IMPORT.findall(_source_of(module).decode()):
        names += [package, *(f"{package}.{member}" for member in re.findall(r"\w+", members))]
    return names


@cache
def _source_of(module: str) -> bytes:
    loaded = sys.modules.get(module)  # a module's imports are loaded before its kernels run
    return loaded.__spec__.loader.get_data(loaded.__file__) if loaded else b""  # type: ignore[union-attr]


@cache
def _announce_compiling() -> None:
    # A warning, which Python shows even where no logging is set up.
    log.warning("Cardume is compiling its kernels; later runs reuse them")
