"""The processor's vectors of float32, for kernels whose sums must stay in registers.

The compiler does not keep a dozen vector sums in registers by itself, and a convolution is twice
as fast if it does. Vectors take +, -, * and /. Nothing here checks an array's bounds.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config

_CHOSEN = vars(config)["CPU_FEATURES"]  # by NUMBA_CPU_FEATURES or NUMBA_CPU_NAME=generic
LANES = 16 if "+avx512f" in (codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN) else 8
GROUP = LANES // 4  # neighbouring lanes that hold parts of one sum
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    pass


@extending.register_model(_Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes("lanes")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, count: int = LANES) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    kind = ir.VectorType(ir.FloatType(), count)
    return builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())


def _picked(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """These lanes of the two vectors, counted through both."""
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _define(function: Callable[..., Any], build: Callable[..., Any]) -> None:
    """Let kernels call `function` on two vectors."""
    extending.type_callable(function)(lambda _: lambda a, b: _lanes if a == b == _lanes else None)
    extending.lower_builtin(function, _Lanes, _Lanes)(
        lambda _, builder, __, xs: build(builder, *xs)
    )


_define(operator.add, lambda builder, a, b: builder.fadd(a, b))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments, fastmath=("reassoc",))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The values from a flat `index` on, of a contiguous float32 array."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(array.copy(dtype=types.float32, layout="C"), types.intp), code


@intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array.copy(dtype=types.float32, layout="C"), types.intp, _lanes), code


@intrinsic
def repeated(_: Any, value: Any) -> Any:
    """One value in every lane."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return _picked(builder, first, first, [0] * LANES)

    return _lanes(types.float32), code


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, added: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _llvm(builder, "fmuladd", _VECTOR, *arguments)

    return _lanes(_lanes, _lanes, _lanes), code


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the lanes."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _llvm(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), *arguments)

    return types.float32(_lanes), code


@intrinsic
def larger(_: Any, first: Any, second: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _lanes(_lanes, _lanes), code


@intrinsic
def load_group(_: Any, array: Any, index: Any) -> Any:
    """`GROUP` values from a flat `index` on, four times over."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        group = builder.load(_address(context, builder, signature, arguments, GROUP), align=4)
        return _picked(builder, group, group, [*range(GROUP)] * 4)

    return _lanes(array.copy(dtype=types.float32, layout="C"), types.intp), code


@intrinsic
def store_totals(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Eight values: the sum of each group of lanes in the two vectors."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        order = [group * GROUP + lane for lane in range(GROUP) for group in range(8)]
        sums = _picked(builder, arguments[2], arguments[3], order)
        while (half := sums.type.count // 2) >= 8:
            halves = (_picked(builder, sums, sums, range(at, at + half)) for at in (0, half))
            sums = builder.fadd(*halves)
        builder.store(sums, _address(context, builder, signature, arguments, 8), align=4)

    return types.void(array.copy(dtype=types.float32, layout="C"), types.intp, _lanes, _lanes), code


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring the values at a flat `index` into the cache. It may be out of bounds."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        at = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        values = [at, *map(ir.IntType(32), (0, 2, 1))]  # to read, into the second level, as data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0i8"), values
        )

    return types.void(array.copy(dtype=types.float32, layout="C"), types.intp), code
