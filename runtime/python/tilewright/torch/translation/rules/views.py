"""Operators that only move elements. They are arithmetic on indices, and get no statement of their own."""

import itertools
from collections.abc import Sequence
from typing import Any

from tilewright.torch.translation.expressions import FALSE, TRUE, Expr, Refusal, all_of, where
from tilewright.torch.translation.indices import (
    Index,
    equal,
    index,
    inside,
    less,
    maximum,
    minimum,
    product,
    surely_less,
    unflattened,
)
from tilewright.torch.translation.rules.registry import Call, rule
from tilewright.torch.translation.values import Value, promoted, replaced, reshaped


def from_end(position: Any, extent: Index) -> Index:
    """A negative position counts from the end."""
    at = index(position)
    is_negative = less(at, 0)
    if is_negative is TRUE or is_negative is FALSE:
        return at + extent if is_negative is TRUE else at
    return index(Expr(f"from_end({at}, {extent})"))


@rule("alias clone detach lift_fresh lift_fresh_copy")
def _same(c: Call, x: Value, **_: Any) -> Value:
    return x


@rule("view.default _unsafe_view squeeze.default squeeze.dim squeeze.dims unsqueeze")
def _reshape(c: Call, x: Value, *_: Any) -> Value:
    return reshaped(c.writer.stored(x, "input"), c.shape)


@rule("permute")
def _permute(c: Call, x: Value, dims: Sequence[int]) -> Value:
    axes = [x.axis(dim) for dim in dims]
    return c.writer.stored(x, "input").view(c.shape, lambda at: [at[axes.index(axis)] for axis in range(x.rank)])


@rule("expand")
def _expand(c: Call, x: Value, size: Any, implicit: bool = False) -> Value:
    if c.shape == x.shape:
        return x
    x = c.writer.stored(x, "input")
    return Value(c.shape, c.dtype, x.broadcast_at, x.operations, x.reads, x.is_rounded)


@rule("prims::broadcast_in_dim")
def _broadcast(c: Call, x: Value, shape: Any, axes: Sequence[int]) -> Value:
    spread = tuple(x.shape[axes.index(axis)] if axis in axes else index(1) for axis in range(len(shape)))
    return _expand(c, reshaped(x, spread), shape)


@rule("repeat")
def _repeat(c: Call, x: Value, repeats: Any) -> Value:
    def source(at: Sequence[Index]) -> list[Index]:
        return [i % extent for i, extent in zip(at[len(at) - x.rank :], x.shape, strict=True)]

    return c.writer.stored(x, "input").view(c.shape, source)


@rule("flip")
def _flip(c: Call, x: Value, dims: Sequence[int]) -> Value:
    axes = {x.axis(dim) for dim in dims}
    return x.view(c.shape, lambda at: [x.shape[a] - 1 - i if a in axes else i for a, i in enumerate(at)])


def _slice_start(start: Any, extent: Index) -> Index:
    return minimum(maximum(from_end(0 if start is None else start, extent), 0), extent)


@rule("slice.Tensor")
def _slice(c: Call, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Value:
    axis = x.axis(dim)
    first = _slice_start(start, x.shape[axis])
    if c.shape == x.shape:
        return x
    return x.view(c.shape, lambda at: replaced(at, axis, at[axis] * step + first))


@rule("select.int")
def _select(c: Call, x: Value, dim: int, position: Any) -> Value:
    axis = x.axis(dim)
    return x.view(c.shape, lambda at: [*at[:axis], from_end(position, x.shape[axis]), *at[axis:]])


@rule("split_with_sizes")
def _split(c: Call, x: Value, split_sizes: Sequence[Any], dim: int = 0) -> list[Value]:
    x, axis = c.writer.stored(x, "input"), x.axis(dim)

    def piece(first: Index, extent: Any) -> Value:
        return x.view(replaced(x.shape, axis, index(extent)), lambda at: replaced(at, axis, at[axis] + first))

    return list(map(piece, itertools.accumulate(split_sizes, initial=index(0)), split_sizes))


@rule("diagonal.default")
def _diagonal(c: Call, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    shifts = {x.axis(dim1): max(-offset, 0), x.axis(dim2): max(offset, 0)}

    def source(at: Sequence[Index]) -> list[Index]:
        others = iter(at)
        return [at[-1] + shifts[axis] if axis in shifts else next(others) for axis in range(x.rank)]

    return x.view(c.shape, source)


@rule("unfold")
def _unfold(c: Call, x: Value, dimension: int, size: int, step: int) -> Value:
    axis = x.axis(dimension)
    return c.writer.stored(x, "input").view(c.shape, lambda at: replaced(at[:-1], axis, at[axis] * step + at[-1]))


@rule("as_strided")
def _as_strided(c: Call, x: Value, size: Any, stride: Sequence[Any], storage_offset: Any = None) -> Value:
    def position(at: Sequence[Index]) -> Index:
        return sum((i * step for i, step in zip(at, stride, strict=True)), index(storage_offset or 0))

    example = c.examples[0]
    order = sorted(range(x.rank), key=lambda axis: -example.stride(axis))
    is_dense = example.permute(order).is_contiguous() and example.storage_offset() == 0
    if not is_dense or not surely_less(position([extent - 1 for extent in c.shape]), product(x.shape)):
        raise Refusal("it may reach memory outside its operand; use views such as `reshape` and `unfold`")

    def source(at: Sequence[Index]) -> list[Index]:
        in_memory = unflattened(position(at), [x.shape[axis] for axis in order])
        return [in_memory[order.index(axis)] for axis in range(x.rank)]

    return c.writer.stored(x, "input").view(c.shape, source)


@rule("cat.default")
def _concatenate(c: Call, tensors: Sequence[Value], dim: int = 0) -> Value:
    axis = dim % len(c.shape)
    pieces = [x for x in tensors if x.rank == len(c.shape) and x.shape[axis] != 0] or tensors[:1]
    starts = list(itertools.accumulate((x.shape[axis] for x in pieces), initial=index(0)))
    reads = any(x.reads for x in pieces)

    def element(at: Sequence[Index], first: int, last: int) -> Expr:
        if first == last:
            x = pieces[first]
            return promoted(x.at(replaced(at, axis, at[axis] - starts[first])), x.dtype, c.dtype)
        middle = (first + last + 1) // 2
        before, after = element(at, first, middle - 1), element(at, middle, last)
        # A range with its predecessor put in front is still a range.
        is_range = isinstance(after, Index) and not reads and starts[middle] - starts[first] == 1
        if is_range and element(replaced(at, axis, starts[first]), middle, last) == before:
            return after
        return where(less(at[axis], starts[middle]), before, after)

    operations = sum(x.operations + 1 for x in pieces)
    return Value(c.shape, c.dtype, lambda at: element(at, 0, len(pieces) - 1), operations, reads)


@rule("constant_pad_nd")
def _pad(c: Call, x: Value, pad: Sequence[Any], value: Any = 0) -> Value:
    before = {x.rank - 1 - place: amount for place, amount in enumerate(pad[::2])}

    def element(at: Sequence[Index]) -> Expr:
        return x.padded_at([i - before.get(axis, 0) for axis, i in enumerate(at)], list(before), value)

    return c.result(element, operations=x.operations + 1)


def _overlaid(c: Call, x: Value, source: Value, axis: int, first: Index, step: Any) -> Value:
    if source.shape == x.shape and source.dtype == x.dtype:
        return source

    def new_element(at: Sequence[Index]) -> Expr:
        return promoted(source.at(at), source.dtype, x.dtype)

    if x.name in c.writer.updatable:
        target = c.writer.writable(x)
        c.writer.update(target, source.shape, lambda at: replaced(at, axis, at[axis] * step + first), new_element)
        return target

    def element(at: Sequence[Index]) -> Expr:
        offset = at[axis] - first
        is_new = all_of([inside(offset, source.shape[axis] * step), equal(offset % step, 0)])
        return where(is_new, new_element(replaced(at, axis, offset // step)), x.at(at))

    return c.result(element, operations=x.operations + source.operations + 2)


@rule("slice_scatter")
def _slice_scatter(
    c: Call, x: Value, source: Value, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Value:
    return _overlaid(c, x, source, x.axis(dim), _slice_start(start, x.shape[dim]), step)


@rule("select_scatter")
def _select_scatter(c: Call, x: Value, source: Value, dim: int, position: Any) -> Value:
    source = reshaped(source, tuple(replaced(x.shape, x.axis(dim), index(1))))
    return _overlaid(c, x, source, x.axis(dim), from_end(position, x.shape[dim]), 1)
