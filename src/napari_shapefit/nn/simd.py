"""The processor's vectors of float32, for kernels whose sums must stay in registers.

The compiler does not keep a dozen vector sums in registers by itself, and a convolution is twice
as fast if it does. Nothing here checks an array's bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    pass


@extending.register_model(_Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes("lanes")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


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
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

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
