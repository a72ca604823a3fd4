"""Names and reads `key=value` folders as Hive and Spark do."""

import re
from urllib.parse import unquote

from cardume.errors import InputError

NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
EMPTY_KEY = "__EMPTY_STRING__"  # Spark refuses a folder named `key=`, and Hive would write null
KEY_TYPES = b"cardume.partition_keys"  # in a file's metadata: the schema of its folders' keys

_LONGEST_NAME = 255  # bytes, on most file systems
_UNSAFE = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")
_HIDDEN = re.compile(r"^[._]")  # readers pass over a folder that starts so


def folder_name(key: str, value: str | None) -> str:
    """Return the name of the folder for a column's value, which no other value shares."""
    if value in (NULL_KEY, EMPTY_KEY):
        raise InputError(
            f"--partition-by: column {key!r} holds the text {value}, "
            "which in a folder's name stands for null or empty text"
        )
    spelled = NULL_KEY if value is None else _UNSAFE.sub(_percent, value) or EMPTY_KEY
    name = f"{_HIDDEN.sub(_percent, _UNSAFE.sub(_percent, key))}={spelled}"
    if len(name.encode()) > _LONGEST_NAME:
        raise InputError(
            f"--partition-by: a value of column {key!r} is too long for a folder's name: {spelled[:40]}…"
        )
    return name


def keys_in(folders: str) -> dict[str, str | None]:
    """Return the keys that a path of folders spells, outermost first."""
    pairs = (name.partition("=") for name in folders.split("/") if "=" in name)
    special = {NULL_KEY: None, EMPTY_KEY: ""}
    return {unquote(key): special.get(value, unquote(value)) for key, _, value in pairs}


def _percent(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"
