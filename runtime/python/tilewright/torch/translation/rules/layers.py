"""Products and norms, kept whole and spelled as the built-in operators are."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from tilewright.torch.translation.expressions import Expr, binary, call, where
from tilewright.torch.translation.indices import Index
from tilewright.torch.translation.rules.pointwise import scaled
from tilewright.torch.translation.rules.reductions import Axes
from tilewright.torch.translation.rules.registry import Call, rule
from tilewright.torch.translation.values import Element, Value, rounded, wrapped


def allows_tf32(c: Call, flags: Any) -> bool:
    """Whether PyTorch would round this call's operands. `flags` is the module of its library in `torch.backends`."""
    if c.examples[0].dtype != torch.float32 or not c.examples[0].is_cuda:
        return False
    # Once `fp32_precision` is set, the older flag may refuse to be read.
    precision = getattr(getattr(flags, "conv", flags), "fp32_precision", None)
    return bool(flags.allow_tf32) if precision is None else bool(precision == "tf32")


def _in_tf32(x: Value) -> Value:
    return Value(x.shape, x.dtype, lambda at: call("tf32", x.at(at)), x.operations, checked_axes=x.checked_axes)


def operands(c: Call, a: Value, b: Value, in_tf32: bool = False) -> tuple[Value, Value]:
    """Tensor cores need one of the two to have 16 bits, or both to be rounded to TF32."""
    a, b = c.writer.stored(a, "left", rounds=True), c.writer.stored(b, "right", rounds=True)
    if in_tf32:
        return _in_tf32(a), _in_tf32(b)
    return a, b if a.is_rounded else rounded(b)


def _product(c: Call, a: Value, b: Value) -> Element:
    # A product with a vector gains nothing from tensor cores.
    has_matrices = min(a.rank, b.rank) > 1 and any(size != 1 for size in a.shape[:-1]) and b.shape[-1] != 1
    a, b = operands(c, a, b, has_matrices and allows_tf32(c, torch.backends.cuda.matmul))

    def element(at: Sequence[Index]) -> Expr:
        split = len(at) - (a.rank > 1) - (b.rank > 1)
        batch, row, column = at[:split], at[split : split + (a.rank > 1)], at[split + (a.rank > 1) :]
        return c.writer.reduce(
            "sum", a.shape[-1:], lambda r: a.broadcast_at([*batch, *row, *r]) * b.broadcast_at([*batch, *r, *column])
        )

    return element


@rule("mm.default bmm.default matmul _int_mm")
def _matmul(c: Call, a: Value, b: Value) -> Value:
    element = _product(c, a, b)
    return c.result(lambda at: wrapped(element(at), c.dtype))


@rule("addmm.default baddbmm.default")
def _add_product(c: Call, bias: Value, a: Value, b: Value, beta: Any = 1, alpha: Any = 1) -> Value:
    product = _product(c, a, b)

    def element(at: Sequence[Index]) -> Expr:
        total = scaled(product(at), alpha, c.dtype)
        return wrapped(total if beta == 0 else total + scaled(bias.broadcast_at(at), beta, c.dtype), c.dtype)

    return c.result(element)


@rule("linear")
def _linear(c: Call, x: Value, weight: Value, bias: Value | None = None) -> Value:
    weight = c.writer.stored(weight, "weight", rounds=True)
    turned = weight.view(weight.shape[::-1], lambda at: at[::-1])
    return _matmul(c, x, turned) if bias is None else _add_product(c, bias, x, turned)


def _affine(value: Expr, at: Sequence[Index], weight: Value | None, bias: Value | None) -> Expr:
    value = value if weight is None else value * weight.broadcast_at(at)
    return value if bias is None else value + bias.broadcast_at(at)


@rule("native_layer_norm")
def _layer_norm(c: Call, x: Value, shape: Sequence[Any], weight: Value | None, bias: Value | None, eps: float) -> Any:
    x = c.writer.stored(x, "input")
    axes = Axes(c, x, range(-len(shape), 0))
    mean = axes.statistic("mean", lambda at: axes.mean(at, x.at))
    scale = axes.statistic(
        "scale", lambda at: call("rsqrt", axes.mean(at, lambda i: call("square", x.at(i) - mean.at(i))) + eps)
    )
    y = c.result(lambda at: _affine((x.at(at) - mean.at(at)) * scale.at(at), at, weight, bias))
    return y, c.result(mean.at, 1, 0), c.result(scale.at, 2, 0)


@rule("rms_norm")
def _rms_norm(c: Call, x: Value, shape: Sequence[Any], weight: Value | None = None, eps: float | None = None) -> Value:
    x = c.writer.stored(x, "input")
    axes = Axes(c, x, range(-len(shape), 0))
    least = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps if eps is None else eps
    scale = axes.statistic("scale", lambda at: call("rsqrt", axes.mean(at, lambda i: call("square", x.at(i))) + least))
    return c.result(lambda at: _affine(x.at(at) * scale.at(at), at, weight, None))


def _softmax(form: str, c: Call, x: Value, dim: int, _: Any = None) -> Value:
    x = c.writer.stored(x, "input")
    axes = Axes(c, x, dim)
    peak = axes.statistic("peak", lambda at: axes.reduce("max", at, x.at))
    total = axes.statistic("total", lambda at: axes.reduce("sum", at, lambda i: call("exp", x.at(i) - peak.at(i))))

    def element(at: Sequence[Index]) -> Expr:
        if form == "log":
            return x.at(at) - peak.at(at) - call("log", total.at(at))
        weight = call("exp", x.at(at) - peak.at(at)) / total.at(at)
        return where(binary(peak.at(at), "==", -math.inf), 0.0, weight) if form == "safe" else weight

    return c.result(element)


rule("_softmax")(functools.partial(_softmax, "plain"))
rule("_log_softmax")(functools.partial(_softmax, "log"))
rule("_safe_softmax")(functools.partial(_softmax, "safe"))
