"""Attention and its gradient, spelled so that the compiler never stores the scores."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tilewright.torch.translation.expressions import TRUE, Expr, Refusal, binary, call, where
from tilewright.torch.translation.indices import Index, index
from tilewright.torch.translation.rules.reductions import Axes
from tilewright.torch.translation.rules.registry import Call, rule
from tilewright.torch.translation.values import Element, Value, rounded


class _Attention:
    """`rows` is the shape of the result, without its last axis."""

    def __init__(
        self,
        c: Call,
        rows: Sequence[Index],
        operands: Sequence[Value],
        mask: Value | None,
        is_causal: bool,
        scale: float | None,
        is_grouped: bool = True,
    ) -> None:
        self._c, self._rows, self._is_causal, self._is_grouped = c, tuple(rows), is_causal, is_grouped
        self.q, self.k, self.v = map(self.operand, operands, "qkv")
        self._mask = mask and c.writer.stored(mask, "mask")
        self.scale = call("rsqrt", self.q.shape[-1]) if scale is None else scale
        self.scores = self.square("scores", self._score)

    def operand(self, x: Value, role: str) -> Value:
        return rounded(self._c.writer.stored(x, role, rounds=True))

    def square(self, role: str, element: Element) -> Value:
        """A `let` with an element for each query and key."""
        return self._c.writer.let(Value((*self._rows, self.k.shape[-2]), self.q.dtype, element), role)

    def of_key(self, x: Value, at: Sequence[Index], row: Index, column: Index) -> Expr:
        batch = list(at[:-2])
        if self._is_grouped:
            batch[-1] //= self._rows[-2] // x.shape[-3]
        return x.broadcast_at([*batch, row, column])

    def product(self, of_query: Value, of_key: Value, at: Sequence[Index]) -> Expr:
        return self._c.writer.reduce(
            "sum",
            of_query.shape[-1:],
            lambda r: of_query.broadcast_at([*at[:-1], *r]) * self.of_key(of_key, at, at[-1], *r),
        )

    def if_seen(self, at: Sequence[Index], value: Expr, otherwise: float) -> Expr:
        if self._mask is not None and self._mask.dtype == torch.bool:
            value = where(self._mask.broadcast_at(at), value, otherwise)
        return where(binary(at[-1], "<=", at[-2]), value, otherwise) if self._is_causal else value

    def unless_blind(self, at: Sequence[Index], peak: Value, value: Expr) -> Expr:
        """PyTorch gives zeros for a query that may see no key."""
        first = [*at[:-1], index(0)]
        if self._mask is None or self._mask.broadcast_at(first) is TRUE:
            return value
        return where(binary(peak.at(first), "==", -math.inf), 0.0, value)

    def results(self) -> tuple[Element, Element]:
        """The weighted values, and the logarithm of each query's total weight."""
        z, keys = self.scores, Axes(self._c, self.scores, -1)
        peak = keys.statistic("peak", lambda at: keys.reduce("max", at, z.at))
        p = self.square("weights", lambda at: call("exp", z.at(at) - peak.at(at)))

        def value(at: Sequence[Index]) -> Expr:
            y = keys.reduce("sum", at, lambda i: p.at(i) * self.of_key(self.v, at, i[-1], at[-1]))
            return self.unless_blind(at, peak, y / keys.reduce("sum", at, p.at))

        def log_total(row: Sequence[Index]) -> Expr:
            at = [*row, index(0)]
            return self.unless_blind(at, peak, peak.at(at) + call("log", keys.reduce("sum", at, p.at)))

        return value, log_total

    def _score(self, at: Sequence[Index]) -> Expr:
        z = self.product(self.q, self.k, at) * self.scale
        if self._mask is not None and self._mask.dtype != torch.bool:
            z += self._mask.broadcast_at(at)
        return self.if_seen(at, z, -math.inf)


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
    return c.result(
        _Attention(c, c.shape[:-1], (query, key, value), attn_mask, is_causal, scale, enable_gqa).results()[0]
    )


@rule("tilewright_training::attention")
def _for_training(
    c: Call, q: Value, k: Value, v: Value, mask: Value | None, is_causal: bool, scale: float, _: Any
) -> list[Value]:
    value, log_total = _Attention(c, q.shape[:-1], (q, k, v), mask, is_causal, scale).results()
    return [c.result(value), c.result(log_total, 1)]


@rule("tilewright_training::attention_backward")
def _gradient(
    c: Call,
    d_y: Value,
    y: Value,
    log_total: Value,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    is_causal: bool,
    scale: float,
) -> list[Value]:
    d_y, y = rounded(c.writer.stored(d_y, "d_y", rounds=True)), c.writer.stored(y, "y")
    rows = Axes(c, y, -1)
    mean = rows.statistic("mean", lambda at: rows.reduce("sum", at, lambda i: d_y.at(i) * y.at(i)))
    a = _Attention(c, q.shape[:-1], (q, k, v), mask, is_causal, scale)
    p = a.square("weights", lambda at: call("exp", a.scores.at(at) - log_total.at(at[:-1])))
    d_z = a.square("d_scores", lambda at: p.at(at) * (a.product(d_y, a.v, at) - mean.at(at)) * scale)

    def d_q(at: Sequence[Index]) -> Expr:
        def term(j: Sequence[Index]) -> Expr:
            pair = [*at[:-1], *j]
            return a.if_seen(pair, d_z.at(pair), 0.0) * a.of_key(a.k, at, j[0], at[-1])

        return c.writer.reduce("sum", k.shape[-2:-1], term)

    def over_queries(weights: Value, x: Value) -> Element:
        group = q.shape[1] // k.shape[1]

        def term(at: Sequence[Index], head: Index, i: Index) -> Expr:
            pair = [at[0], head, i, at[2]]
            return a.if_seen(pair, weights.at(pair), 0.0) * x.at([at[0], head, i, at[3]])

        def of_head(at: Sequence[Index], head: Index) -> Expr:
            return c.writer.reduce("sum", q.shape[2:3], lambda i: term(at, head, *i))

        return lambda at: c.writer.reduce("sum", [group], lambda e: of_head(at, at[1] * group + e[0]))

    gradients = {"d_q": d_q, "d_k": over_queries(d_z, a.q), "d_v": over_queries(p, d_y)}
    return [a.operand(c.result(element, place), role) for place, (role, element) in enumerate(gradients.items())]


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
