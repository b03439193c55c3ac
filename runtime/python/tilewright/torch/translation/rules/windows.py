"""Convolutions and pooling, over any number of trailing axes."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from tilewright.torch.translation.expressions import Expr, all_of, call, where
from tilewright.torch.translation.indices import (
    Index,
    Shape,
    equal,
    flattened,
    index,
    maximum,
    minimum,
    product,
    unflattened,
)
from tilewright.torch.translation.rules.layers import allows_tf32, operands
from tilewright.torch.translation.rules.registry import Call, rule
from tilewright.torch.translation.values import Element, Value, rounded, scalar, wrapped


def _each(value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * rank if len(values) == 1 else values


class _Window:
    def __init__(self, rank: int, extents: Any, stride: Any, padding: Any, dilation: Any = 1) -> None:
        self.rank, self.extents = rank, [index(extent) for extent in _each(extents, rank)]
        self.stride, self.padding, self.dilation = (_each(x, rank) for x in (stride or extents, padding, dilation))

    def source(self, at: Sequence[Index], taps: Sequence[Index]) -> list[Index]:
        steps = zip(at[-self.rank :], taps, self.stride, self.padding, self.dilation, strict=True)
        return [i * stride + tap * dilation - padding for i, tap, stride, padding, dilation in steps]

    def results(self, at: Sequence[Index], taps: Sequence[Index]) -> tuple[list[Index], list[Expr]]:
        """The place of the window that has `at` for these taps, and the conditions under which there is one."""
        shifts = self.source([index(0)] * self.rank, taps)
        spread = [(i - shift, stride) for i, shift, stride in zip(at[-self.rank :], shifts, self.stride, strict=True)]
        return [i // stride for i, stride in spread], [equal(i % stride, 0) for i, stride in spread]

    def read(self, x: Value, at: Sequence[Index], fill: float = 0) -> Expr:
        return x.padded_at(at, range(x.rank - self.rank, x.rank), fill)


def _is_in_tf32(c: Call, weight: Value, groups: Any) -> bool:
    """A depthwise convolution gains nothing from tensor cores."""
    return weight.shape[0] != groups and (groups == 1 or weight.shape[1] != 1) and allows_tf32(c, torch.backends.cudnn)


def _convolved(c: Call, x: Value, weight: Value, window: _Window, transposed: bool, groups: Any) -> Element:
    x, weight = operands(c, x, weight, _is_in_tf32(c, weight, groups))
    depth = x.shape[1] // groups
    width = weight.shape[1] if transposed else weight.shape[0] // groups

    def term(at: Sequence[Index], inner: Sequence[Index]) -> Expr:
        channel, taps = at[1] // width * depth + inner[0], inner[1:]
        if not transposed:
            return window.read(x, [at[0], channel, *window.source(at, taps)]) * weight.at([at[1], *inner])
        places, hits = window.results(at, taps)
        value = window.read(x, [at[0], channel, *places])
        return where(all_of(hits), value, scalar(0, x.dtype)) * weight.at([channel, at[1] % width, *taps])

    return lambda at: c.writer.reduce("sum", [depth, *window.extents], functools.partial(term, at))


@rule("convolution")
def _convolution(c: Call, x: Value, weight: Value, bias: Value | None, *settings: Any) -> Value:
    stride, padding, dilation, transposed, _, groups = settings
    window = _Window(x.rank - 2, weight.shape[2:], stride, padding, dilation)
    total = _convolved(c, x, weight, window, transposed, groups)
    return c.result(lambda at: wrapped(total(at) if bias is None else total(at) + bias.at([at[1]]), c.dtype))


@rule("convolution_backward")
def _convolution_gradients(c: Call, gradient: Value, x: Value, weight: Value, *settings: Any) -> list[Value | None]:
    _, stride, padding, dilation, transposed, _, groups, wanted = settings
    window = _Window(x.rank - 2, weight.shape[2:], stride, padding, dilation)
    gradient, x = operands(c, gradient, x, _is_in_tf32(c, weight, groups))
    coarse, fine = (x, gradient) if transposed else (gradient, x)

    def of_weight(at: Sequence[Index]) -> Expr:
        channel = at[0] // (weight.shape[0] // groups) * weight.shape[1] + at[1]
        return c.writer.reduce(
            "sum",
            [coarse.shape[0], *coarse.shape[2:]],
            lambda i: coarse.at([i[0], at[0], *i[1:]]) * window.read(fine, [i[0], channel, *window.source(i, at[2:])]),
        )

    def of_bias(at: Sequence[Index]) -> Expr:
        extents = [gradient.shape[0], *gradient.shape[2:]]
        return c.writer.reduce("sum", extents, lambda i: gradient.at([i[0], at[0], *i[1:]]))

    elements = _convolved(c, gradient, weight, window, not transposed, groups), of_weight, of_bias
    return [c.result(element, place) if wanted[place] else None for place, element in enumerate(elements)]


def _max_pool(
    rank: int, c: Call, x: Value, size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil: bool = False
) -> list[Value]:
    x, window = rounded(c.writer.stored(x, "input")), _Window(rank, size, stride, padding, dilation)
    lowest = -math.inf if x.dtype.is_floating_point else torch.iinfo(x.dtype).min

    def best(kind: str, at: Sequence[Index]) -> Expr:
        return c.writer.reduce(
            kind, window.extents, lambda taps: window.read(x, [*at[:-rank], *window.source(at, taps)], lowest)
        )

    tap = c.writer.let(c.result(functools.partial(best, "argmax"), 1), "tap")

    def position(at: Sequence[Index]) -> Expr:
        # Where all are the lowest value, the first tap may lie in the padding.
        found = window.source(at, unflattened(index(tap.at(at)), window.extents))
        return flattened([maximum(i, 0) for i in found], x.shape[-rank:])

    return [c.result(functools.partial(best, "max")), c.result(position, 1)]


def _zeros(c: Call) -> Value:
    return c.writer.let(c.result(lambda _: scalar(0, c.dtype)), is_writable=True)


def _max_pool_gradient(rank: int, c: Call, gradient: Value, x: Value, *settings: Any) -> Value:
    size, stride, padding, dilation, _, positions = settings
    window = _Window(rank, size, stride, padding, dilation)
    gradient, positions = c.writer.stored(gradient, "input"), c.writer.stored(positions, "positions")

    def term(at: Sequence[Index], taps: Sequence[Index]) -> Expr:
        places, hits = window.results(at, taps)
        box = [*at[:-rank], *places]
        has_won = equal(
            index(positions.padded_at(box, range(x.rank - rank, x.rank), 0)), flattened(at[-rank:], x.shape[-rank:])
        )
        return where(all_of([*hits, has_won]), window.read(gradient, box), scalar(0, gradient.dtype))

    return c.result(lambda at: c.writer.reduce("sum", window.extents, functools.partial(term, at)))


class _Average:
    """Where each result's box starts, how far it reaches, and what its sum is divided by."""

    def __init__(
        self,
        rank: int,
        shape: Shape,
        size: Any,
        stride: Any = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self.window, self._extents = _Window(rank, size, stride, padding), shape[-rank:]
        self._counts_padding, self._divisor = count_include_pad, divisor_override

    def starts(self, at: Sequence[Index]) -> list[Index]:
        return self.window.source(at, [index(0)] * self.window.rank)

    def divisor(self, at: Sequence[Index]) -> Index:
        margins = self.window.padding if self._counts_padding else [0] * self.window.rank
        boxes = zip(self.starts(at), self.window.extents, self._extents, margins, strict=True)
        lengths = (minimum(start + size, end + margin) - maximum(start, -margin) for start, size, end, margin in boxes)
        return index(self._divisor) if self._divisor else product(lengths)


def _average_pool(rank: int, c: Call, x: Value, *settings: Any) -> Value:
    x, pool = c.writer.stored(x, "input"), _Average(rank, x.shape, *settings)

    def term(at: Sequence[Index], taps: Sequence[Index]) -> Expr:
        return pool.window.read(x, [*at[:-rank], *pool.window.source(at, taps)])

    def element(at: Sequence[Index]) -> Expr:
        total = c.writer.reduce("sum", pool.window.extents, functools.partial(term, at))
        return total / pool.divisor(at) if c.dtype.is_floating_point else call("quotient", total, pool.divisor(at))

    return c.result(element)


def _average_pool_gradient(rank: int, c: Call, gradient: Value, x: Value, *settings: Any) -> Value:
    target, pool = _zeros(c), _Average(rank, x.shape, *settings)
    c.writer.update(
        target,
        [*gradient.shape, *pool.window.extents],
        lambda at: [*at[: -2 * rank], *pool.window.source(at[:-rank], at[-rank:])],
        lambda at: gradient.at(at[:-rank]) / pool.divisor(at[:-rank]),
        "+=",
    )
    return target


def _adaptive_boxes(at: Sequence[Index], fine: Shape, coarse: Shape, rank: int) -> tuple[list[Index], list[Index]]:
    """The start and the length on each axis."""
    axes = list(zip(at[-rank:], fine[-rank:], coarse[-rank:], strict=True))
    starts = [i * n // m for i, n, m in axes]
    return starts, [((i + 1) * n + m - 1) // m - start for (i, n, m), start in zip(axes, starts, strict=True)]


def _adaptive_pool(rank: int, c: Call, x: Value, size: Any) -> Value:
    x = c.writer.stored(x, "input")

    def element(at: Sequence[Index]) -> Expr:
        starts, lengths = _adaptive_boxes(at, x.shape, c.shape, rank)
        total = c.writer.reduce("sum", lengths, lambda taps: x.at([*at[:-rank], *map(Index.__add__, starts, taps)]))
        return total / product(lengths)

    return c.result(element)


def _adaptive_pool_gradient(rank: int, c: Call, gradient: Value, x: Value) -> Value:
    gradient = c.writer.stored(gradient, "input")

    def share(at: Sequence[Index]) -> Expr:
        return gradient.at(at) / product(_adaptive_boxes(at, x.shape, gradient.shape, rank)[1])

    def element(at: Sequence[Index]) -> Expr:
        # The boxes that hold an element are those that it would pool itself.
        starts, lengths = _adaptive_boxes(at, gradient.shape, x.shape, rank)
        return c.writer.reduce("sum", lengths, lambda taps: share([*at[:-rank], *map(Index.__add__, starts, taps)]))

    return c.result(element)


for _rank in (2, 3):
    rule(f"max_pool{_rank}d_with_indices")(functools.partial(_max_pool, _rank))
    rule(f"max_pool{_rank}d_with_indices_backward")(functools.partial(_max_pool_gradient, _rank))
    rule(f"avg_pool{_rank}d")(functools.partial(_average_pool, _rank))
    rule(f"avg_pool{_rank}d_backward")(functools.partial(_average_pool_gradient, _rank))
    rule(f"_adaptive_avg_pool{_rank}d")(functools.partial(_adaptive_pool, _rank))
    rule(f"_adaptive_avg_pool{_rank}d_backward")(functools.partial(_adaptive_pool_gradient, _rank))
