"""SIMD vectors of 32 numbers, as values that Numba kernels can compute with.

Numba vectorises loops only through memory. With these values, a kernel keeps its running sums in
registers. LLVM maps them onto whatever vector unit the processor has.

Each of a vector's LANES positions is a *lane*, and `+`, `-`, `*` and `/` work lane by lane. A
*mask* is an integer whose bit i stands for lane i. Everything here is for kernels only.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from cardume.numeric.jit import helper
from cardume.numeric.numba_internals import has_feature

LANES = 32
# Adding this leaves a whole number, with the float64 exponent's bias, in the low bits.
_EXPONENT_ROUNDER = 1.5 * 2.0**52 + 1023
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
Lanes = Any  # in annotations: a vector of LANES floats


class Vector(types.Type):
    """The Numba type of a vector of LANES floats."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """Tells Numba to represent a `Vector` as an LLVM vector."""

    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    """Emit a vector pointer to the flat index `arguments[1]` of the array `arguments[0]`."""
    data = context.make_array(array)(context, builder, arguments[0]).data
    pointer = context.get_value_type(Vector(array.dtype)).as_pointer()
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointer)


@intrinsic
def load(_typing: Any, array: Any, _start: Any) -> Any:
    """Return the LANES values from a flat index of a C-ordered array. Bounds are not checked."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments), align=1)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(_typing: Any, array: Any, _start: Any, _values: Any) -> Any:
    """Write a vector at a flat index of a C-ordered array. Bounds are not checked."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, arguments), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), generate


@intrinsic
def add_steps(_typing: Any, array: Any, _start: Any, floats: Any, _origins: Any) -> Any:
    """Add to LANES int64s, from a flat index, the difference between the bits of two vectors.

    That is the number of representable float64 steps by which each float is past its origin.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments)
        sums = builder.load(address, align=1)
        steps = builder.sub(*(builder.bitcast(vector, sums.type) for vector in arguments[2:]))
        builder.store(builder.add(sums, steps), address, align=1)

    return types.void(array, types.intp, floats, floats), generate


@intrinsic
def prefetch(_typing: Any, array: Any, _start: Any) -> Any:
    """Ask the processor for the cache line at a flat index. An index past the end does no harm."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        line = builder.bitcast(_address(context, builder, array, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [line.type, *[cgutils.int32_t] * 3])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [line, *map(cgutils.int32_t, (0, 2, 1))])  # read, second level, data

    return types.void(array, types.intp), generate


@intrinsic
def splat(_typing: Any, value: Any) -> Any:
    """Return a vector with the same float in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blank = context.get_value_type(signature.return_type)(ir.Undefined)
        first = builder.insert_element(blank, arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), LANES)(None))

    return Vector(value)(value), generate


@intrinsic
def multiply_add(_typing: Any, a: Any, _b: Any, _c: Any) -> Any:
    """Return a·b + c in each lane, as a fused operation if the processor has one.

    The rounding therefore varies between machines, and no label may depend on it.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _call(builder, "fmuladd", a, arguments)

    return a(a, a, a), generate


@intrinsic
def _has_many_registers(_typing: Any) -> Any:
    """Return whether the registers hold four vectors of float32 with room to spare."""

    def generate(context: Any, _builder: Any, _signature: Any, _arguments: Any) -> Any:
        return context.get_constant(types.boolean, has_feature(context, "avx512f"))

    return types.boolean(), generate


@helper
def add_four_products(
    sums: tuple[Lanes, Lanes, Lanes, Lanes], pack: Any, factors: Any, first: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Add to the sums the products of a (d, LANES) pack with four columns of the (d, m) factors.

    The columns start at `first`. With few registers they go two at a time, so that no sum spills.
    """
    a, b, c, d = sums
    axes = len(factors)
    for axis in range(axes):
        values = load(pack, axis * LANES)
        a = multiply_add(values, splat(factors[axis, np.uintp(first)]), a)
        b = multiply_add(values, splat(factors[axis, np.uintp(first + 1)]), b)
        if _has_many_registers():
            c = multiply_add(values, splat(factors[axis, np.uintp(first + 2)]), c)
            d = multiply_add(values, splat(factors[axis, np.uintp(first + 3)]), d)
    for axis in range(0 if _has_many_registers() else axes):
        values = load(pack, axis * LANES)
        c = multiply_add(values, splat(factors[axis, np.uintp(first + 2)]), c)
        d = multiply_add(values, splat(factors[axis, np.uintp(first + 3)]), d)
    return a, b, c, d


@intrinsic
def root(_typing: Any, a: Any) -> Any:
    """Return the square root of each lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _call(builder, "sqrt", a, arguments)

    return a(a), generate


def _call(builder: Any, name: str, vector: Vector, arguments: Any) -> Any:
    """Emit a call to the LLVM intrinsic of this name, for this type of vector."""
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{LANES}f{vector.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def where_less(_typing: Any, a: Any, _b: Any, _then: Any, _otherwise: Any) -> Any:
    """Return `then if a < b else otherwise` in each lane. A NaN selects `otherwise`."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return a(a, a, a, a), generate


@intrinsic
def at_most(_typing: Any, a: Any, _b: Any) -> Any:
    """Return the mask of the lanes in which a <= b. A lane with a NaN is never among them."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *arguments), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, a), generate


@helper
def equal(a: Lanes, b: Lanes) -> int:
    """Return the mask of the lanes in which a == b."""
    return at_most(a, b) & at_most(b, a)


@intrinsic
def total(_typing: Any, a: Any) -> Any:
    """Return the sum of the lanes, added pairwise in a fixed order."""
    return a.dtype(a), _folding(ir.IRBuilder.fadd)


@intrinsic
def least(_typing: Any, a: Any) -> Any:
    """Return the least value among the lanes, none of which may be NaN."""
    return a.dtype(a), _folding(_lesser)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _folding(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that reduces a vector to a scalar, by combining halves repeatedly."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        width = LANES
        while width := width // 2:
            picks = (list(range(start, start + width)) for start in (0, width))
            masks = (ir.VectorType(ir.IntType(32), width)(pick) for pick in picks)
            halves = [builder.shuffle_vector(vector, vector, mask) for mask in masks]
            vector = combine(builder, *halves)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return generate


@intrinsic
def _power_of_two(_typing: Any, a: Any) -> Any:
    """Return the vector of float64s whose exponent fields are the low bits of the lanes of `a`."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        whole = ir.VectorType(ir.IntType(64), LANES)
        shifted = builder.shl(builder.bitcast(arguments[0], whole), whole([52] * LANES))
        return builder.bitcast(shifted, arguments[0].type)

    return a(a), generate


@helper
def exponential(logs: Lanes) -> Lanes:
    """Return e^x for each lane of a float64 vector whose values are at most 0.

    Results below e^-460 become 0, so that products with them avoid slow subnormal numbers.
    """
    rounded = multiply_add(logs, splat(1 / math.log(2)), splat(_EXPONENT_ROUNDER))
    doublings = rounded - splat(_EXPONENT_ROUNDER)
    series = splat(0.0)
    rest = multiply_add(doublings, splat(-math.log(2)), logs)
    for at in range(len(_EXP_SERIES)):
        series = multiply_add(series, rest, splat(_EXP_SERIES[at]))
    return where_less(splat(-460.0), logs, series * _power_of_two(rounded), splat(0.0))


@intrinsic
def lowest_lane(_typing: Any, mask: Any) -> Any:
    """Return the lowest lane in a mask that is not empty."""
    zero_is_poison = ir.IntType(1)(0)  # false

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], zero_is_poison)

    return mask(mask), generate


@intrinsic
def count_lanes(_typing: Any, mask: Any) -> Any:
    """Return the number of lanes in a mask."""
    return mask(mask), lambda _context, builder, _, arguments: builder.ctpop(arguments[0])


def _lane_by_lane(function: Callable[..., Any], build: Callable[..., Any]) -> None:
    """Overload a binary function for vectors, with the instructions that `build` emits."""

    @intrinsic
    def apply(_typing: Any, a: Any, _b: Any) -> Any:
        """Return the operation's result on each lane of two vectors."""
        return a(a, a), lambda _context, builder, _, arguments: build(builder, *arguments)

    @overload(function, jit_options={"forceinline": True})
    def _on_vectors(a, b):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Return the lesser value in each lane, or b where either is NaN."""
    raise TypeError("for kernels only")


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the greater value in each lane, or b where either is NaN."""
    raise TypeError("for kernels only")


_lane_by_lane(operator.add, ir.IRBuilder.fadd)
_lane_by_lane(operator.sub, ir.IRBuilder.fsub)
_lane_by_lane(operator.mul, ir.IRBuilder.fmul)
_lane_by_lane(operator.truediv, ir.IRBuilder.fdiv)
_lane_by_lane(minimum, _lesser)
_lane_by_lane(maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
