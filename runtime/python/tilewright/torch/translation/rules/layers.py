"""Products, norms and attention, kept whole and spelled as the built-in operators are."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from tilewright.torch.translation.expressions import TRUE, Expr, Refusal, binary, call, where
from tilewright.torch.translation.indices import Index, index
from tilewright.torch.translation.rules.pointwise import scaled
from tilewright.torch.translation.rules.reductions import Axes
from tilewright.torch.translation.rules.registry import Call, rule
from tilewright.torch.translation.values import Element, Value, rounded, wrapped


def operands(c: Call, a: Value, b: Value) -> tuple[Value, Value]:
    """Tensor cores need one of the two to have 16 bits."""
    a, b = c.writer.stored(a, "left", rounds=True), c.writer.stored(b, "right", rounds=True)
    return a, b if a.is_rounded else rounded(b)


def _product(c: Call, a: Value, b: Value) -> Element:
    a, b = operands(c, a, b)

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


@rule("scaled_dot_product_attention")
def _attention(
    c: Call,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    if dropout_p != 0:
        raise Refusal("it has dropout, which needs PyTorch's random numbers; call `eval()`, or pass dropout_p=0")
    q, k, v = (rounded(c.writer.stored(x, role, rounds=True)) for x, role in ((query, "q"), (key, "k"), (value, "v")))
    mask = attn_mask and c.writer.stored(attn_mask, "mask")

    def of_key(x: Value, at: Sequence[Index], row: Index, column: Index) -> Expr:
        batch = list(at[:-2])
        if enable_gqa:
            batch[-1] //= c.shape[-3] // x.shape[-3]
        return x.broadcast_at([*batch, row, column])

    def score(at: Sequence[Index]) -> Expr:
        z = c.writer.reduce("sum", q.shape[-1:], lambda r: q.broadcast_at([*at[:-1], *r]) * of_key(k, at, at[-1], *r))
        z *= call("rsqrt", q.shape[-1]) if scale is None else scale
        if mask is not None:
            z = where(mask.broadcast_at(at), z, -math.inf) if mask.dtype == torch.bool else z + mask.broadcast_at(at)
        return where(binary(at[-1], "<=", at[-2]), z, -math.inf) if is_causal else z

    z = c.writer.let(Value((*c.shape[:-1], k.shape[-2]), c.dtype, score), "scores")
    keys = Axes(c, z, -1)
    peak = keys.statistic("peak", lambda at: keys.reduce("max", at, z.at))
    p = c.writer.let(Value(z.shape, c.dtype, lambda at: call("exp", z.at(at) - peak.at(at))), "weights")

    def element(at: Sequence[Index]) -> Expr:
        y = keys.reduce("sum", at, lambda i: p.at(i) * of_key(v, at, i[-1], at[-1])) / keys.reduce("sum", at, p.at)
        # PyTorch gives zeros for a query that may see no key.
        if mask is None or mask.broadcast_at([*at[:-1], index(0)]) is TRUE:
            return y
        return where(binary(peak.at([*at[:-1], index(0)]), "==", -math.inf), 0.0, y)

    return c.result(element)


# `torch.compile` has already chosen among PyTorch's kernels. Their other results serve only their own gradients.


@rule("_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention.default")
def _flash_attention(c: Call, q: Value, k: Value, v: Value, *settings: Any, **named: Any) -> list[Value | None]:
    dropout_p, is_causal = (*settings, False, False)[:2]
    if is_causal and c.examples[0].is_cuda and q.shape[-2] != k.shape[-2]:
        raise Refusal("its causal mask is aligned with the last key")
    y = _attention(c, q, k, v, named.get("attn_mask"), dropout_p, is_causal, named.get("scale"), enable_gqa=True)
    return [y, *[None] * (len(c.results) - 1)]


@rule("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def _biased_attention(
    c: Call, q: Value, k: Value, v: Value, bias: Value | None, _: bool, *settings: Any, scale: float | None = None
) -> list[Value | None]:
    dropout_p, is_causal = (*settings, False, False)[:2]
    return [_attention(c, q, k, v, bias, dropout_p, is_causal, scale, True), *[None] * (len(c.results) - 1)]
