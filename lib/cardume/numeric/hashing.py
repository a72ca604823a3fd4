"""Seeded hashes of rows, and random numbers that follow from them."""

import numpy as np

from cardume.numeric.arrays import Floats, Hashes
from cardume.numeric.jit import helper, kernel


def hash_rows(points: Floats, seed: int = 0, factor: float = 1.0) -> Hashes:
    """Return a seeded 64-bit hash of each row's values times `factor`."""
    return _hash_rows(points, np.uint64(seed % 2**64), factor)


@kernel
def _hash_rows(points: Floats, seed: np.uint64, factor: float) -> Hashes:
    """Return the (n,) hashes of the (n, d) points. Rows that compare equal have the same hash."""
    hashes = np.empty(len(points), np.uint64)
    salts = np.empty(points.shape[1], np.uint64)
    for axis in range(len(salts)):
        seed = salts[axis] = mix(seed)
    for row in range(len(points)):
        total = np.uint64(0)  # a sum of independent terms, unlike a chain, vectorises
        for axis in range(len(salts)):
            # Adding zero gives -0.0 the bits of 0.0.
            value = np.float64(points[row, axis] * factor + 0.0)
            total += mix(salts[axis] ^ value.view(np.uint64))
        hashes[row] = mix(total)
    return hashes


def hash_in_order(values: np.ndarray) -> int:
    """Return one hash of all the values, which changes if any of them does or two swap places."""
    data = values.reshape(-1).view(np.uint8)
    whole = len(data) // 8 * 8
    words = data[:whole].view(np.uint64)
    words.flags.writeable = False  # as Arrow's are, so that Numba compiles one variant
    return int(_hash_in_order(words)) ^ int.from_bytes(data[whole:].tobytes(), "little")


@kernel
def _hash_in_order(words: Hashes) -> np.uint64:
    """Return the sum over the (n,) words of a hash of each with its position."""
    total = np.uint64(0)
    for at in range(len(words)):
        total += mix(words[at] + np.uint64(at) * np.uint64(0xD1342543DE82EF95))
    return total


@helper
def mix(state: np.uint64) -> np.uint64:
    """Return one step of SplitMix64, a bijection in which each input bit affects every output bit."""
    state += np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@helper
def uniform(state: np.uint64) -> float:
    """Return a pseudorandom number in [0, 1) that depends only on `state`."""
    return float(np.int64(mix(state) >> np.uint64(11))) * 2.0**-53
