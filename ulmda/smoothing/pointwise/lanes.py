"""Eight series in one machine vector, for numba.

A recursion in time cannot be vectorised along time, and LLVM does not find the parallelism
across series through small matrix products. `traced` therefore runs a formula once, at compile
time, on symbols that emit vector instructions. Formulas stay ordinary numpy, their loops unroll,
and their zeros cost nothing. LLVM maps the vectors onto whatever the processor has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_jitable, register_model

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _LanesType()
_instruction: Callable[..., Any] = intrinsic  # Its own type forgets that the context is implicit.


class Lanes:
    """One number, or one truth value, for each of WIDTH series, while a formula is traced."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def _emit(self, operation: str, left: Any, right: Any) -> Any:
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            return NotImplemented
        emit = getattr(self.builder, operation)
        return Lanes(self.builder, emit(_value(left), _value(right), flags=["contract"]))

    def __add__(self, other: Any) -> Any:
        return self if _is(other, 0) else self._emit("fadd", self, other)

    def __sub__(self, other: Any) -> Any:
        return self if _is(other, 0) else self._emit("fsub", self, other)

    def __rsub__(self, other: Any) -> Any:
        return self._emit("fsub", other, self)

    def __mul__(self, other: Any) -> Any:
        return 0 if _is(other, 0) else self if _is(other, 1) else self._emit("fmul", self, other)

    def __truediv__(self, other: Any) -> Any:
        return self._emit("fdiv", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return self._emit("fdiv", other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def compare(self, relation: str, other: Any) -> "Lanes":
        """False wherever either side is NaN."""
        return Lanes(self.builder, self.builder.fcmp_ordered(relation, self.value, _value(other)))

    def __lt__(self, other: Any) -> "Lanes":
        return self.compare("<", other)

    def __gt__(self, other: Any) -> "Lanes":
        return self.compare(">", other)

    def __abs__(self) -> "Lanes":
        return self.apply("fabs")

    def apply(self, name: str) -> "Lanes":
        """One of LLVM's functions of one number, such as `sqrt`."""
        signature = ir.FunctionType(_VECTOR, [_VECTOR])
        title = f"llvm.{name}.v{WIDTH}f64"
        function = cgutils.get_or_insert_function(self.builder.module, signature, title)
        return Lanes(self.builder, self.builder.call(function, [self.value]))

    def choose(self, yes: Any, no: Any) -> "Lanes":
        return Lanes(self.builder, self.builder.select(self.value, _value(yes), _value(no)))

    def at_least(self, floor: Any) -> "Lanes":
        return (self < floor).choose(floor, self)

    def any(self) -> ir.Value:
        bits = self.builder.bitcast(self.value, ir.IntType(WIDTH))
        return self.builder.icmp_unsigned("!=", bits, bits.type(0))


def traced(formula: Callable[..., Any]) -> Any:
    """Make a formula callable from compiled code, where it is always inlined.

    Numbers reach it as `Lanes` and tuples as object arrays. It returns `Lanes`, numbers, the
    result of `any`, or sequences of these.
    """

    def run(builder: ir.IRBuilder, kinds: Any, values: Any) -> Any:
        return formula(*(_symbols(builder, kind, value) for kind, value in zip(kinds, values)))

    def typer(_: Any, *kinds: Any) -> Any:
        sketch = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "sketch")
        blanks = [ir.Constant(_machine_type(kind), None) for kind in kinds]
        result = _numba_type(run(ir.IRBuilder(sketch.append_basic_block()), kinds, blanks))

        def generate(context: Any, builder: ir.IRBuilder, _: Any, packed: Any) -> ir.Value:
            values = cgutils.unpack_tuple(builder, packed[0])
            return _pack(context, builder, run(builder, kinds, values))

        return result(types.StarArgTuple.from_types(kinds)), generate

    return _instruction(typer)


@register_jitable
def aligned(rows: int, columns: int) -> np.ndarray:
    """An empty matrix whose vectors do not straddle cache lines."""
    memory = np.empty(rows * columns + WIDTH)
    start = -np.int64(memory.ctypes.data // 8) % WIDTH
    return memory[start : start + rows * columns].reshape(rows, columns)


@traced
def lanes(number: Any) -> Any:
    """The same number in every lane."""
    return number


@_instruction
def load(_: Any, array: Any, index: Any, like: Any) -> Any:
    """The lanes, or the tuple of them, that lie in memory from the float64 `array[index]` on."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature, values), align=8)

    return like(array, index, like), generate


@_instruction
def store(_: Any, array: Any, index: Any, content: Any) -> Any:
    """The reverse of `load`. Single lanes may also go into float32."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        numbers = values[2]
        if array.dtype == types.float32:
            numbers = builder.fptrunc(numbers, ir.VectorType(ir.FloatType(), WIDTH))
        address = _address(context, builder, signature, (*values[:2], numbers))
        builder.store(numbers, address, align=4)

    return types.void(array, index, content), generate


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    index = cgutils.unpack_tuple(builder, values[1])
    pointer = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(pointer, values[2].type.as_pointer())


def _is(term: Any, number: int) -> bool:
    return isinstance(term, int | float) and term == number


def _value(term: Any) -> ir.Value:
    return term.value if isinstance(term, Lanes) else ir.Constant(_VECTOR, [float(term)] * WIDTH)


def _machine_type(kind: Any) -> ir.Type:
    if isinstance(kind, types.UniTuple):
        return ir.ArrayType(_machine_type(kind.dtype), kind.count)
    return _VECTOR if kind == _LANES else ir.DoubleType()


def _symbols(builder: ir.IRBuilder, kind: Any, value: ir.Value) -> Any:
    if isinstance(kind, types.UniTuple):
        parts = cgutils.unpack_tuple(builder, value, kind.count)
        return np.array([_symbols(builder, kind.dtype, part) for part in parts])
    if kind != _LANES:
        first = builder.insert_element(ir.Constant(_VECTOR, None), value, ir.IntType(32)(0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None)
        value = builder.shuffle_vector(first, first, everywhere)
    return Lanes(builder, value)


def _numba_type(result: Any) -> Any:
    if isinstance(result, tuple | list | np.ndarray):
        return types.Tuple([_numba_type(part) for part in result])
    return types.boolean if isinstance(result, ir.Value) else _LANES


def _pack(context: Any, builder: ir.IRBuilder, result: Any) -> ir.Value:
    if isinstance(result, tuple | list | np.ndarray):
        parts = [_pack(context, builder, part) for part in result]
        return context.make_tuple(builder, _numba_type(result), parts)
    return result if isinstance(result, ir.Value) else _value(result)
