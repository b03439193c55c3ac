"""Operators on single elements, and those that make a tensor from nothing."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright.torch.translation import functions
from tilewright.torch.translation.expressions import (
    FALSE,
    TRUE,
    UNARY,
    Expr,
    Refusal,
    all_of,
    binary,
    call,
    expression,
    negation,
    where,
)
from tilewright.torch.translation.indices import Index, equal, index, less, product
from tilewright.torch.translation.rules.registry import Call, rule
from tilewright.torch.translation.values import (
    LONG,
    Value,
    is_short_float,
    promoted,
    rounded,
    scalar,
    type_name,
    wrapped,
)


def pointwise(
    c: Call,
    formula: Callable[..., Expr],
    *operands: Any,
    types: Sequence[torch.dtype] | None = None,
    operations: int = 1,
    rounds: bool = False,
) -> Value:
    """Operands are broadcast, and converted to their `types`, by default the result's."""

    def prepared(x: Any) -> Any:
        if not isinstance(x, Value):
            return x
        is_repeated = operations > 1 or product(x.shape) != product(c.shape)
        x = c.writer.stored(x, "input") if is_repeated else x
        return rounded(x) if rounds else x

    def operand_at(x: Any, dtype: torch.dtype, at: Sequence[Index]) -> Expr:
        return promoted(x.broadcast_at(at), x.dtype, dtype) if isinstance(x, Value) else scalar(x, dtype, rounds)

    pairs = list(zip(map(prepared, operands), types or [c.dtype] * len(operands), strict=True))
    tensors = [x for x, _ in pairs if isinstance(x, Value)]
    return Value(
        c.shape,
        c.dtype,
        lambda at: formula(*(operand_at(x, dtype, at) for x, dtype in pairs)),
        operations + sum(x.operations for x in tensors),
        any(x.reads for x in tensors),
    )


def _function(name: str, c: Call, *operands: Any) -> Value:
    # A `fn` is written out with its argument at each use, so nesting them would multiply their lengths.
    operations = LONG + 1 if name in _ANGLES else 2 if name in functions.NAMES else 1
    if name in _ANGLES and is_short_float(c.dtype):
        name = f"short_{name}"
    return pointwise(c, functools.partial(call, name), *operands, operations=operations)


_ANGLES = ("asin", "acos", "atan", "atan2")
_OTHERS = "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan sinh cosh tanh asinh acosh atanh sigmoid erf silu"
for _name in (*_ANGLES, *_OTHERS.split()):
    rule(_name)(functools.partial(_function, _name))


def _to_whole(name: str, c: Call, x: Value) -> Value:
    return pointwise(c, functools.partial(call, name), x, rounds=True) if x.dtype.is_floating_point else x


for _name in ("floor", "ceil", "trunc", "round.default"):
    rule(_name)(functools.partial(_to_whole, _name.partition(".")[0]))


def _comparison(symbol: str, x: Expr, y: Expr) -> Expr:
    """True or false where the ranges of indices decide it."""
    if isinstance(x, Index) and isinstance(y, Index):
        test = equal(x, y) if symbol in ("==", "!=") else less(x, y) if symbol in ("<", ">=") else less(y, x)
        if test is TRUE or test is FALSE:
            return test if symbol in ("==", "<", ">") else negation(test)
    return binary(x, symbol, y)


def _compare(symbol: str, c: Call, a: Any, b: Any) -> Value:
    plain = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}
    common = torch.result_type(*(plain.get(type(x), x) for x in c.examples))
    common = torch.int64 if common == torch.bool else common
    return pointwise(c, functools.partial(_comparison, symbol), a, b, types=[common] * 2, rounds=True)


for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    rule(_name)(functools.partial(_compare, _symbol))


def _combine(on_integers: str, on_booleans: str, c: Call, a: Any, b: Any) -> Value:
    symbol = on_booleans if c.dtype == torch.bool else on_integers
    for x, other in ((a, b), (b, a)):
        if symbol == "and" and isinstance(x, Value) and x.formula is TRUE and getattr(other, "dtype", None) == c.dtype:
            return _copy(c, x, c.writer.stored(other, "input"))
    return pointwise(c, lambda x, y: all_of([x, y]) if symbol == "and" else binary(x, symbol, y), a, b)


for _name, _symbols in {"and": ("&", "and"), "or": ("|", "or"), "xor": ("^", "^")}.items():
    rule(f"bitwise_{_name} logical_{_name}")(functools.partial(_combine, *_symbols))


@rule("bitwise_not logical_not")
def _invert(c: Call, x: Value) -> Value:
    if c.dtype == torch.bool:
        return pointwise(c, negation, x)
    return pointwise(c, lambda a: wrapped(Expr(f"~{a.within(UNARY + 1)}", UNARY), c.dtype), x)


@rule("bitwise_left_shift __lshift__")
def _shift_left(c: Call, a: Any, b: Any) -> Value:
    return pointwise(c, lambda x, y: wrapped(binary(x, "<<", y), c.dtype), a, b)


@rule("bitwise_right_shift __rshift__")
def _shift_right(c: Call, a: Any, b: Any) -> Value:
    return pointwise(c, lambda x, y: binary(x, ">>", y), a, b)


def scaled(value: Expr, factor: Any, dtype: torch.dtype) -> Expr:
    return value if factor == 1 else value * scalar(factor, dtype)


@rule("add.Tensor add.Scalar")
def _add(c: Call, a: Any, b: Any, alpha: Any = 1) -> Value:
    return pointwise(c, lambda x, y: wrapped(x + scaled(y, alpha, c.dtype), c.dtype), a, b)


@rule("sub.Tensor sub.Scalar")
def _subtract(c: Call, a: Any, b: Any, alpha: Any = 1) -> Value:
    return pointwise(c, lambda x, y: wrapped(x - scaled(y, alpha, c.dtype), c.dtype), a, b)


@rule("mul.Tensor mul.Scalar")
def _multiply(c: Call, a: Any, b: Any) -> Value:
    if isinstance(a, Value) and a.dtype == c.dtype and b == 1:
        return a
    return pointwise(c, lambda x, y: wrapped(x * y, c.dtype), a, b)


@rule("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode")
def _divide(c: Call, a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None or (rounding_mode == "floor" and not c.dtype.is_floating_point):
        return pointwise(c, lambda x, y: x / y, a, b)
    if rounding_mode == "floor":
        return _function("floor_quotient", c, a, b)
    if c.dtype.is_floating_point:
        return pointwise(c, lambda x, y: call("trunc", x / y), a, b, operations=2)
    return _function("quotient", c, a, b)


@rule("remainder")
def _remainder(c: Call, a: Any, b: Any) -> Value:
    return pointwise(c, lambda x, y: x % y, a, b, rounds=True)


rule("fmod")(functools.partial(_function, "fmod"))


@rule("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def _power(c: Call, base: Any, exponent: Any) -> Value:
    if isinstance(exponent, int | float) and exponent == 1:
        return pointwise(c, lambda x: x, base, operations=0)
    if isinstance(exponent, int | float) and exponent in (2, 3):
        name = "square" if exponent == 2 else "cube"
        return pointwise(c, lambda x: wrapped(call(name, x), c.dtype), base, operations=2)
    if c.dtype.is_floating_point:
        if isinstance(exponent, float) and abs(exponent) == 0.5:
            return _function("sqrt" if exponent > 0 else "rsqrt", c, base)
        return _function("pow", c, base, exponent)

    def power(x: Expr, y: Expr) -> Expr:
        # Of negative exponents, only those of 1 and -1 leave anything.
        turns = where(binary(y, "<", 0), y % 2, y)
        whole = wrapped(c.writer.reduce("prod", [index(turns)], lambda _: x), c.dtype)
        return where(binary(binary(y, "<", 0), "and", binary(call("abs", x), "!=", 1)), 0, whole)

    return pointwise(c, power, base, exponent, operations=LONG + 1)


@rule("neg.default")
def _negate(c: Call, x: Value) -> Value:
    return pointwise(c, lambda a: wrapped(-a, c.dtype), x)


@rule("abs")
def _absolute(c: Call, x: Value) -> Value:
    return pointwise(c, lambda a: wrapped(call("abs", a), c.dtype), x)


@rule("sign")
def _sign(c: Call, x: Value) -> Value:
    if x.dtype == torch.bool:
        return x
    return pointwise(c, lambda a: promoted(call("sign", a), torch.int64, c.dtype), x, operations=2)


@rule("reciprocal")
def _reciprocal(c: Call, x: Value) -> Value:
    return pointwise(c, lambda a: 1.0 / a, x)


@rule("isnan")
def _is_nan(c: Call, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return _filled(c, False)
    return pointwise(c, functools.partial(call, "isnan"), x, types=[x.dtype])


@rule("isinf")
def _is_infinite(c: Call, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return _filled(c, False)
    return pointwise(c, lambda a: binary(call("abs", a), "==", math.inf), x, types=[x.dtype], rounds=True)


def _extreme(name: str, c: Call, a: Any, b: Any) -> Value:
    if c.dtype == torch.bool:
        return _combine("", "or" if name == "max" else "and", c, a, b)
    return _function(name, c, a, b)


rule("maximum")(functools.partial(_extreme, "max"))
rule("minimum")(functools.partial(_extreme, "min"))


@rule("clamp")
def _clamp(c: Call, x: Value, min: Any = None, max: Any = None) -> Value:
    ends = {name: end for name, end in (("max", min), ("min", max)) if end is not None}

    def clamped(value: Expr, *limits: Expr) -> Expr:
        for name, limit in zip(ends, limits, strict=True):
            value = call(name, value, limit)
        return value

    return pointwise(c, clamped, x, *ends.values())


@rule("hardtanh")
def _hard_tanh(c: Call, x: Value, min_val: Any = -1, max_val: Any = 1) -> Value:
    return _clamp(c, x, min_val, max_val)


@rule("relu")
def _relu(c: Call, x: Value) -> Value:
    return _function("max", c, x, 0)


@rule("leaky_relu")
def _leaky_relu(c: Call, x: Value, negative_slope: float = 0.01) -> Value:
    return _function("leaky_relu", c, x, negative_slope)


@rule("elu")
def _elu(c: Call, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    return _function("elu", c, x, alpha, scale, input_scale)


@rule("gelu")
def _gelu(c: Call, x: Value, approximate: str = "none") -> Value:
    return _function("gelu" if approximate == "none" else "gelu_tanh", c, x)


@rule("where.self")
def _where(c: Call, condition: Value, a: Value, b: Value) -> Value:
    if condition.formula is TRUE and (a.shape, a.dtype) == (c.shape, c.dtype):
        return a
    return pointwise(c, where, condition, a, b, types=[torch.bool, c.dtype, c.dtype])


@rule("_to_copy prims::convert_element_type")
def convert(c: Call, x: Value, *_: Any, **options: Any) -> Value:
    if options.get("device") is not None and torch.device(options["device"]).type != c.examples[0].device.type:
        raise Refusal("it moves a tensor to another device")
    if x.dtype == c.dtype:
        return x
    if is_short_float(c.dtype):
        name = type_name(c.dtype)
        return Value(x.shape, c.dtype, lambda at: call(name, x.at(at)), x.operations + 1, x.reads, True)
    source = x if c.dtype.is_floating_point else rounded(x)
    return Value(x.shape, c.dtype, lambda at: promoted(source.at(at), x.dtype, c.dtype), x.operations, x.reads)


@rule("copy.default")
def _copy(c: Call, _: Value, source: Value, non_blocking: bool = False) -> Value:
    x = convert(c, source)
    return x if x.shape == c.shape else Value(c.shape, c.dtype, x.broadcast_at, x.operations, x.reads, x.is_rounded)


@rule("scalar_tensor")
def _filled(c: Call, value: Any, **_: Any) -> Value:
    element = scalar(value, c.dtype, rounds=True)
    return Value(c.shape, c.dtype, lambda _: element, 0, False, True)


@rule("full.default full_like fill.Scalar")
def _full(c: Call, _: Any, value: Any, **options: Any) -> Value:
    return _filled(c, value)


@rule("empty.memory_format empty_strided empty_permuted")
def _empty(c: Call, *_: Any, **options: Any) -> Value:
    return _filled(c, 0)


@rule("arange.start_step")
def _arange(c: Call, start: Any, end: Any, step: Any = 1, **_: Any) -> Value:
    def element(at: Sequence[Index]) -> Expr:
        value = expression(at[0] * step + start)
        return (
            promoted(value, torch.int64, c.dtype) if c.dtype.is_floating_point and isinstance(value, Index) else value
        )

    if not c.dtype.is_floating_point:
        start, step = (int(number) if isinstance(number, float) else number for number in (start, step))
    return Value(c.shape, c.dtype, element, 0, False)


@rule("prims::iota")
def _iota(c: Call, length: Any, start: Any, step: Any, **_: Any) -> Value:
    return _arange(c, start, None, step)
