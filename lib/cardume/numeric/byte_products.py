"""Sums of products of bytes, which a vector unit makes four times as fast as those of float32.

Each int32 lane of a vector holds either four bytes or two 16-bit sums. The arithmetic is on
integers, so every processor gives the same bits.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cardume.numeric.numba_internals import has_feature
from cardume.numeric.simd import LANES, Vector

_REGISTER_BYTES = 32  # under AVX2


def _integers(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def _picked(builder: Any, first: Any, second: Any, positions: range) -> Any:
    """Emit the vector of the items at these positions in two vectors that are laid end to end."""
    return builder.shuffle_vector(first, second, _integers(32, len(positions))(list(positions)))


@intrinsic
def add_byte_products(_typing: Any, sums: Any, _unsigned: Any, _signed: Any) -> Any:
    """Multiply unsigned bytes by signed ones, and add each two adjacent products to a 16-bit sum.

    Each two products must fit 16 bits together. The sums wrap round, so only their ends must fit.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        unsigned, signed = (builder.bitcast(v, _integers(8, 4 * LANES)) for v in arguments[1:])
        multiply = _with_avx2 if has_feature(context, "avx2") else _portably
        products = multiply(builder, unsigned, signed)
        added = builder.add(builder.bitcast(arguments[0], products.type), products)
        return builder.bitcast(added, arguments[0].type)

    return sums(sums, sums, sums), generate


def _portably(builder: Any, unsigned: Any, signed: Any) -> Any:
    wide = _integers(16, 2 * LANES)
    products = [
        builder.mul(
            builder.zext(_picked(builder, unsigned, unsigned, positions), wide),
            builder.sext(_picked(builder, signed, signed, positions), wide),
        )
        for positions in (range(0, 4 * LANES, 2), range(1, 4 * LANES, 2))
    ]
    return builder.add(*products)


def _with_avx2(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Emit the one instruction that does it all, which LLVM does not find by itself."""
    kind = ir.FunctionType(_integers(16, _REGISTER_BYTES // 2), [_integers(8, _REGISTER_BYTES)] * 2)
    multiply = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pmadd.ub.sw")
    pieces = []
    for start in range(0, 4 * LANES, _REGISTER_BYTES):
        positions = range(start, start + _REGISTER_BYTES)
        factors = [_picked(builder, vector, vector, positions) for vector in (unsigned, signed)]
        pieces.append(builder.call(multiply, factors))
    while len(pieces) > 1:
        both = range(2 * pieces[0].type.count)
        pieces = [
            _picked(builder, pieces[at], pieces[at + 1], both) for at in range(0, len(pieces), 2)
        ]
    return pieces[0]


@intrinsic
def both_sums(_typing: Any, sums: Any) -> Any:
    """Return the total of each lane's two signed 16-bit sums, as float32."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (lanes,) = arguments
        half = lanes.type([16] * LANES)
        low, high = builder.ashr(builder.shl(lanes, half), half), builder.ashr(lanes, half)
        return builder.sitofp(builder.add(low, high), ir.VectorType(ir.FloatType(), LANES))

    return Vector(types.float32)(sums), generate
