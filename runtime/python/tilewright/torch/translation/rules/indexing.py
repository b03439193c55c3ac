"""Reads and writes at indices that come from tensors."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright.torch.translation.expressions import Expr, Refusal, binary, call, where
from tilewright.torch.translation.indices import Index, Shape, flattened, index, product, unflattened
from tilewright.torch.translation.rules.registry import Call, rule
from tilewright.torch.translation.rules.views import from_end
from tilewright.torch.translation.values import Element, Value, promoted, replaced, reshaped, scalar, wrapped

Place = Callable[[Sequence[Index]], Sequence[Index]]


def _gathered(c: Call, x: Value, source: Place) -> Value:
    x = c.writer.stored(x, "input")
    return Value(c.shape, c.dtype, lambda at: x.at(source(at)), 1, True, x.is_rounded)


@rule("embedding")
def _embedding(c: Call, weight: Value, indices: Value, *_: Any) -> Value:
    ids = c.writer.stored(indices, "indices")
    return _gathered(c, weight, lambda at: [index(ids.at(at[:-1])), at[-1]])


@rule("index_select.default")
def _index_select(c: Call, x: Value, dim: int, indices: Value) -> Value:
    ids, axis = c.writer.stored(indices, "indices"), x.axis(dim)
    return _gathered(c, x, lambda at: replaced(at, axis, index(ids.at(at[axis:][: ids.rank]))) if at else [])


def _along(x: Value, dim: int, indices: Value) -> Place:
    """PyTorch lets either tensor have the rank 0 where the other has the rank 1."""
    return lambda at: replaced([*at, index(0)][: x.rank], x.axis(dim), index(indices.at(at)))


@rule("gather.default")
def _gather(c: Call, x: Value, dim: int, indices: Value, sparse_grad: bool = False) -> Value:
    return _gathered(c, x, _along(x, dim, indices))


def _is_mask(x: Value | None) -> bool:
    return x is not None and x.dtype in (torch.bool, torch.uint8)


def _selection(c: Call, x: Value, indices: Sequence[Value | None]) -> tuple[Shape, Place]:
    """The shape of `x[indices]`, and where each of its elements lies in `x`."""
    if any(map(_is_mask, indices)):
        raise Refusal("the number of elements that a mask selects depends on data; use `torch.where`")
    given = {axis: c.writer.stored(ids, "indices") for axis, ids in enumerate(indices) if ids is not None}
    rank = max(ids.rank for ids in given.values())
    common = [
        next((ids.shape[axis] for ids in given.values() if ids.rank >= -axis and ids.shape[axis] != 1), index(1))
        for axis in range(-rank, 0)
    ]
    first = min(given) if max(given) - min(given) < len(given) else 0
    others = [extent for axis, extent in enumerate(x.shape) if axis not in given]

    def place(at: Sequence[Index]) -> list[Index]:
        shared, rest = at[first : first + rank], iter([*at[:first], *at[first + rank :]])
        return [
            from_end(given[axis].broadcast_at(shared), extent) if axis in given else next(rest)
            for axis, extent in enumerate(x.shape)
        ]

    return (*others[:first], *common, *others[first:]), place


@rule("index.Tensor _unsafe_index.Tensor")
def _index(c: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    selected = _gathered(c, x, _selection(c, x, indices)[1])
    operands = [x, *filter(None, indices)]
    if any(one.reads or not one.is_free for one in operands):
        return selected
    return dataclasses.replace(selected, operations=sum(one.operations for one in operands), reads=False)


def _combine(c: Call, target: Value, shape: Shape, place: Place, element: Element, how: str) -> None:
    if how == "sum" and (target.dtype.is_floating_point or target.dtype == torch.int64):
        c.writer.update(target, shape, place, element, "+=")
        return

    def combined(at: Sequence[Index]) -> Expr:
        old, new = target.at(place(at)), element(at)
        if target.dtype == torch.bool:
            return binary(old, "or" if how in ("sum", "amax") else "and", new)
        if how in ("amax", "amin"):
            return call(how[1:], old, new)
        return wrapped(old + new if how == "sum" else old * new, target.dtype)

    c.writer.update(target, shape, place, combined)


@rule("index_put _unsafe_index_put")
def _index_put(c: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False) -> Value:
    def element(at: Sequence[Index]) -> Expr:
        return promoted(values.broadcast_at([index(0)] * values.rank + list(at)), values.dtype, x.dtype)

    given = [(axis, ids) for axis, ids in enumerate(indices) if ids is not None]
    first, mask = given[0]
    trailing = x.rank - first - mask.rank
    if len(given) == 1 and _is_mask(mask) and product(values.shape[: max(values.rank - trailing, 0)]) == 1:

        def masked(at: Sequence[Index]) -> Expr:
            is_set = promoted(mask.at(at[first : first + mask.rank]), mask.dtype, torch.bool)
            return where(is_set, wrapped(x.at(at) + element(at), x.dtype) if accumulate else element(at), x.at(at))

        return c.result(masked)

    shape, place = _selection(c, x, indices)
    values = c.writer.stored(values, "values")
    target = c.writer.writable(x)
    if accumulate:
        _combine(c, target, shape, place, element, "sum")
    else:
        c.writer.update(target, shape, place, element)
    return target


@rule("index_copy.default")
def _index_copy(c: Call, x: Value, dim: int, indices: Value, source: Value) -> Value:
    """Unlike those of `index_put`, its indices are never negative, so a run of them stays one."""
    ids, axis = c.writer.stored(indices, "indices"), x.axis(dim)
    source = reshaped(c.writer.stored(source, "values"), tuple(replaced(x.shape, axis, product(ids.shape))))

    def place(at: Sequence[Index]) -> list[Index]:
        return replaced(at, axis, index(ids.at([*at[axis:], index(0)][: ids.rank])))

    target = c.writer.writable(x)
    c.writer.update(target, source.shape, place, source.at)
    return target


@rule("scatter_reduce.two")
def _scatter_reduce(
    c: Call, x: Value, dim: int, indices: Value, source: Any, reduce: str | None, include_self: bool = True
) -> Value:
    if product(indices.shape) == 0:
        return x
    indices = c.writer.stored(indices, "indices")
    shape, place = indices.shape, _along(x, dim, indices)

    def element(at: Sequence[Index]) -> Expr:
        return source.at([*at, index(0)][: source.rank]) if isinstance(source, Value) else scalar(source, x.dtype, True)

    if reduce is None and not x.reads and x.rank and shape == tuple(replaced(x.shape, x.axis(dim), index(1))):
        # One element of each row, as in the gradient of a loss: the rest need never be stored.
        def chosen(at: Sequence[Index]) -> Expr:
            row = replaced(at, x.axis(dim), index(0))
            return where(binary(at[x.axis(dim)], "==", indices.at(row)), element(row), x.at(at))

        return c.result(chosen, operations=x.operations + getattr(source, "operations", 0) + 2)

    target = c.writer.writable(x)
    if reduce is None or not include_self:
        neutral = {"sum": 0, "mean": 0, "prod": 1}.get(reduce or "")
        c.writer.update(target, shape, place, element if neutral is None else lambda _: scalar(neutral, x.dtype))
    if reduce is not None:
        _combine(c, target, shape, place, element, "sum" if reduce == "mean" else reduce)
    if reduce != "mean":
        return target
    counts = c.writer.let(Value(x.shape, torch.int64, lambda _: index(int(include_self))), "count", True)
    c.writer.update(counts, shape, place, lambda _: index(1), "+=")
    return c.result(lambda at: target.at(at) / call("max", counts.at(at), 1), operations=2)


@rule("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def _scatter(c: Call, x: Value, dim: int, indices: Value, source: Any, reduce: str | None = None) -> Value:
    return _scatter_reduce(c, x, dim, indices, source, {"add": "sum", "multiply": "prod"}.get(reduce or ""))


@rule("scatter_add.default")
def _scatter_add(c: Call, x: Value, dim: int, indices: Value, source: Value) -> Value:
    return _scatter_reduce(c, x, dim, indices, source, "sum")


@rule("masked_scatter")
def _masked_scatter(c: Call, x: Value, mask: Value, source: Value) -> Value:
    mask, source = c.writer.stored(mask, "mask"), c.writer.stored(source, "values")
    line = reshaped(Value(c.shape, mask.dtype, mask.broadcast_at), (product(c.shape),))

    def count(at: Sequence[Index]) -> Expr:
        return c.writer.reduce("sum", [at[0] + 1], lambda i: call("i64", line.at(i)))

    counts = c.writer.let(Value(line.shape, torch.int64, count), "count")

    def element(at: Sequence[Index]) -> Expr:
        position = index(counts.at([flattened(at, c.shape)])) - 1
        return where(mask.broadcast_at(at), source.at(unflattened(position, source.shape)), x.broadcast_at(at))

    return c.result(element)


@rule("_local_scalar_dense")
def _item(c: Call, x: Value) -> Expr:
    # A copy, since the tensor may be written before the number is used.
    value = c.writer.let(x).at([index(0)] * x.rank)
    return value if x.dtype.is_floating_point or x.dtype == torch.bool else index(value)
