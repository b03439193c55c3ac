"""Sums, extremes, statistics and orders along axes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright.torch.translation.expressions import FALSE, Expr, binary, call, where
from tilewright.torch.translation.indices import Index, index, maximum, product
from tilewright.torch.translation.rules.registry import Call, rule
from tilewright.torch.translation.values import Element, Value, promoted, replaced, reshaped, rounded, wrapped


class Axes:
    """Those that a reduction removes. No `dims` means all."""

    def __init__(self, c: Call, x: Value, dims: int | Sequence[int] | None) -> None:
        chosen = [dims] if isinstance(dims, int) else dims or range(x.rank)
        self.axes = sorted({x.axis(dim) for dim in chosen}) if x.rank else []
        self.extents = [x.shape[axis] for axis in self.axes]
        self.count = product(self.extents)
        self._writer, self._x = c.writer, x

    def reduce(self, kind: str, at: Sequence[Index], term: Element, place: Index | None = None) -> Expr:
        """`at` indexes the result, with or without the reduced axes."""

        def full(inner: Sequence[Index]) -> list[Index]:
            kept = iter(at if len(at) < self._x.rank else (i for axis, i in enumerate(at) if axis not in self.axes))
            return [inner[self.axes.index(axis)] if axis in self.axes else next(kept) for axis in range(self._x.rank)]

        return self._writer.reduce(kind, self.extents, lambda inner: term(full(inner)), place)

    def statistic(self, role: str, element: Element) -> Value:
        """A `let` with one element for each row. It takes the indices of any element of that row."""
        shape = tuple(index(1) if axis in self.axes else extent for axis, extent in enumerate(self._x.shape))
        return self._writer.let(Value(shape, self._x.dtype, element), role)

    def mean(self, at: Sequence[Index], term: Element) -> Expr:
        return self.reduce("sum", at, term) / self.count


def _as(x: Value, dtype: torch.dtype) -> Element:
    return lambda at: promoted(x.at(at), x.dtype, dtype)


def _total(kind: str, c: Call, x: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
    axes = Axes(c, x, dim)
    return c.result(lambda at: wrapped(axes.reduce(kind, at, _as(x, c.dtype)), c.dtype))


rule("sum.default sum.dim_IntList prims::sum")(functools.partial(_total, "sum"))
rule("prod.default prod.dim_int")(functools.partial(_total, "prod"))


@rule("mean.default mean.dim")
def _mean(c: Call, x: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
    return c.result(lambda at: Axes(c, x, dim).mean(at, _as(x, c.dtype)))


def _extreme(kind: str, c: Call, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return c.result(lambda at: Axes(c, x, dim).reduce(kind, at, x.at))


def _position(kind: str, c: Call, x: Value, dim: Any = None, keepdim: bool = False, place: int = 0) -> Value:
    term = _as(x, torch.int64) if x.dtype == torch.bool else rounded(x).at
    return c.result(lambda at: Axes(c, x, dim).reduce(f"arg{kind}", at, term), place)


def _extreme_and_position(kind: str, c: Call, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    x = c.writer.stored(x, "input")
    return [_extreme(kind, c, x, dim), _position(kind, c, x, dim, place=1)]


for _kind in ("max", "min"):
    rule(f"a{_kind} {_kind}.default")(functools.partial(_extreme, _kind))
    rule(f"arg{_kind}")(functools.partial(_position, _kind))
    rule(f"{_kind}.dim")(functools.partial(_extreme_and_position, _kind))


@rule("any.default any.dim any.dims")
def _any(c: Call, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    truth = _as(x, torch.bool)
    found = truth if dim in ([], ()) else lambda at: Axes(c, x, dim).reduce("max", at, truth)
    return c.result(lambda at: promoted(found(at), torch.bool, c.dtype))


@rule("var_mean.correction")
def _variance_and_mean(c: Call, x: Value, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    x = c.writer.stored(x, "input")
    axes = Axes(c, x, dim)
    mean = axes.statistic("mean", lambda at: axes.mean(at, x.at))
    lost = 1 if correction is None else correction
    freedom = maximum(axes.count - int(lost), 0) if lost == int(lost) else call("max", axes.count - lost, 0.0)
    variance = c.result(lambda at: axes.reduce("sum", at, lambda i: call("square", x.at(i) - mean.at(i))) / freedom)
    return variance, reshaped(mean, c.shape)


@rule("var.correction")
def _variance(c: Call, *arguments: Any, **named: Any) -> Value:
    return _variance_and_mean(c, *arguments, **named)[0]


@rule("linalg_vector_norm")
def _norm(c: Call, x: Value, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
    axes = Axes(c, x, dim)
    return c.result(lambda at: _p_norm(ord, lambda kind, term: axes.reduce(kind, at, term), _as(x, c.dtype)))


def _p_norm(p: float, reduce: Callable[[str, Element], Expr], term: Element) -> Expr:
    if p == 0:
        return reduce("sum", lambda at: where(binary(term(at), "!=", 0), 1.0, 0.0))
    if p == 2:
        return call("sqrt", reduce("sum", lambda at: call("square", term(at))))
    if p == 1 or math.isinf(p):
        return reduce("sum" if p == 1 else "max" if p > 0 else "min", lambda at: call("abs", term(at)))
    return call("pow", reduce("sum", lambda at: call("pow", call("abs", term(at)), float(p))), 1 / p)


@rule("_cdist_forward")
def _distances(c: Call, a: Value, b: Value, p: float, compute_mode: Any = None) -> Value:
    a, b = c.writer.stored(a, "left"), c.writer.stored(b, "right")

    def element(at: Sequence[Index]) -> Expr:
        def difference(inner: Sequence[Index]) -> Expr:
            return a.broadcast_at([*at[:-1], *inner]) - b.broadcast_at([*at[:-2], at[-1], *inner])

        return _p_norm(p, lambda kind, term: c.writer.reduce(kind, a.shape[-1:], term), difference)

    return c.result(element)


def _so_far(kind: str, c: Call, axis: int, term: Element) -> Element:
    def element(at: Sequence[Index]) -> Expr:
        return c.writer.reduce(kind, [at[axis] + 1 if at else index(1)], lambda i: term(replaced(at, axis, i[0])))

    return element


def _running(kind: str, c: Call, x: Value, dim: int, dtype: Any = None) -> Value:
    if x.formula is FALSE and c.dtype == torch.int64:
        return Value(c.shape, c.dtype, lambda _: index(0), 0, False)
    x = c.writer.stored(x, "input")
    total = _so_far(kind, c, x.axis(dim), _as(x, c.dtype))
    return c.result(lambda at: wrapped(total(at), c.dtype))


def _running_extreme(kind: str, c: Call, x: Value, dim: int) -> list[Value]:
    x = rounded(c.writer.stored(x, "input"))
    axis = x.axis(dim)
    extreme = c.writer.let(Value(x.shape, x.dtype, _so_far(kind, c, axis, x.at)), "extreme")

    def place_if_extreme(at: Sequence[Index]) -> Expr:
        """Of equal terms, and of NaNs, the last counts."""
        is_extreme = binary(binary(x.at(at), "==", extreme.at(at)), "or", binary(x.at(at), "!=", x.at(at)))
        return where(is_extreme, at[axis], 0) if at else index(0)

    return [c.result(extreme.at), c.result(_so_far("max", c, axis, place_if_extreme), 1)]


@rule("logcumsumexp.default _logcumsumexp.default")
def _running_log_sum_exp(c: Call, x: Value, dim: int) -> Value:
    x = c.writer.stored(x, "input")
    axis = x.axis(dim)
    peak = c.writer.let(Value(x.shape, x.dtype, _so_far("max", c, axis, x.at)), "peak")

    def element(at: Sequence[Index]) -> Expr:
        total = _so_far("sum", c, axis, lambda i: call("exp", x.at(i) - peak.at(at)))(at)
        return where(binary(call("abs", peak.at(at)), "==", math.inf), peak.at(at), peak.at(at) + call("log", total))

    return c.result(element)


rule("cummax.default")(functools.partial(_running_extreme, "max"))
rule("cummin.default")(functools.partial(_running_extreme, "min"))
rule("cumsum.default")(functools.partial(_running, "sum"))
rule("cumprod.default")(functools.partial(_running, "prod"))


@rule("topk")
def _top(c: Call, x: Value, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Value]:
    x = rounded(c.writer.stored(x, "input"))
    axes, axis = Axes(c, x, dim), x.axis(dim)
    key = _as(x, torch.int64) if x.dtype == torch.bool else x.at
    last = axes.count - 1

    def position(at: Sequence[Index]) -> Expr:
        place = at[axis] if at else index(0)
        if largest or not x.dtype.is_floating_point:
            return axes.reduce("argmax" if largest else "argmin", at, key, place)
        # PyTorch puts NaN last in ascending order, and `argmin` puts it first.
        if axes.count != k:
            return axes.reduce("argmin", at, lambda i: where(call("isnan", key(i)), math.inf, key(i)), place)
        return last - axes.reduce(
            "argmax", at, lambda i: key(replaced(i, axis, last - i[axis])) if i else key(i), last - place
        )

    if largest and x.dtype != torch.bool:
        return [c.result(lambda at: axes.reduce("max", at, key, at[axis] if at else None)), c.result(position, 1)]
    positions = c.writer.let(c.result(position, 1), "order")
    return [c.result(lambda at: x.at(replaced(at, axis, index(positions.at(at)))), operations=1), positions]


@rule("sort.default sort.stable")
def _sort(c: Call, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None) -> list[Value]:
    return _top(c, x, Axes(c, x, dim).count, dim, descending)
