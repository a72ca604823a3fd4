"""Decodes deletion vectors, which Delta and Iceberg store alike, as Roaring bitmaps of positions.

`deltalake` offers them only as a Boolean for every row of the table, all in memory at once, and
`pyiceberg` decodes them a position at a time, without their checksum.
"""

import zlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyroaring import BitMap64

FRAME_BYTES = 8  # a length before the vector, and a checksum after it
_MAGIC = (1681511377).to_bytes(4, "little")


def decode_vector(vector: bytes) -> "BitMap64":
    """Return the positions of the rows that a vector deletes."""
    from pyroaring import BitMap64

    if not vector.startswith(_MAGIC):
        raise ValueError("a deletion vector is in an unknown format")
    return BitMap64.deserialize(vector.removeprefix(_MAGIC))


def decode_framed_vector(framed: bytes) -> "BitMap64":
    """Decode a vector as a file holds it, between its length and its checksum."""
    vector = framed[4:-4]
    if framed[-4:] != zlib.crc32(vector).to_bytes(4, "big"):
        raise OSError("a deletion vector fails its checksum")
    return decode_vector(vector)
