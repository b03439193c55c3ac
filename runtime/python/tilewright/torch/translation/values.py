"""A tensor as a function from indices to an expression, and conversions between element types."""

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from tilewright.element_types import element_type_of
from tilewright.errors import InvalidArgument
from tilewright.torch.translation.expressions import FALSE, TRUE, Expr, Refusal, all_of, binary, call, expression, where
from tilewright.torch.translation.indices import Index, Shape, flattened, index, inside, product, unflattened, variable

Element = Callable[[Sequence[Index]], Expr]

# An expression of more operations than this gets a `let`, and so does any reduction.
LONG = 8


@dataclass(frozen=True, eq=False)
class Value:
    shape: Shape
    dtype: torch.dtype
    at: Element
    operations: int = 1  # Roughly those of one element. A read has none.
    reads: bool = True  # Whether it depends on any tensor but single integers, such as the length of a cache.
    is_rounded: bool = False  # Whether it holds no more bits than its type.
    name: str | None = None  # Of the tensor that it is.
    checked_axes: tuple[int, ...] = ()  # Those on which an index out of range gives 0.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_free(self) -> bool:
        """Whether it is as well written out at each use."""
        return self.operations <= (0 if self.reads else LONG)

    @property
    def formula(self) -> Expr | None:
        """Any one element of a tensor that reads nothing."""
        return None if self.reads else self.at([variable(f"@{axis}", n) for axis, n in enumerate(self.shape)])

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)

    def view(self, shape: Sequence[Index], source: Callable[[Sequence[Index]], Sequence[Index]]) -> "Value":
        return Value(
            tuple(shape), self.dtype, lambda at: self.at(source(at)), self.operations, self.reads, self.is_rounded
        )

    def broadcast_at(self, at: Sequence[Index]) -> Expr:
        own = at[len(at) - self.rank :]
        return self.at([index(0) if extent == 1 else i for i, extent in zip(own, self.shape, strict=True)])

    def padded_at(self, at: Sequence[Index], axes: Sequence[int], fill: float = 0) -> Expr:
        """The indices on `axes` may be out of range."""
        open_axes = [axis for axis in axes if fill != 0 or axis not in self.checked_axes]
        is_inside = all_of(inside(at[axis], self.shape[axis]) for axis in open_axes)
        return where(is_inside, self.at(at), scalar(fill, self.dtype, rounds=True))


def simplified(x: Value) -> Value:
    """However it was computed, a constant or a linear function of the indices costs nothing to write out."""
    formula = x.formula
    if formula is TRUE or formula is FALSE:
        return replace(x, at=lambda _: formula, operations=0)
    if not isinstance(formula, Index) or "[" in formula.text:
        return x
    origin = [index(0)] * x.rank
    start = index(x.at(origin))
    steps = [index(x.at(replaced(origin, axis, index(1)))) - start for axis in range(x.rank)]
    linear = replace(x, at=lambda at: sum(map(operator.mul, at, steps), start), operations=0)
    return linear if linear.formula == formula else x


def replaced(at: Sequence[Index], axis: int, value: Index) -> list[Index]:
    """A tensor of rank 0 accepts the axis 0, as in PyTorch."""
    return [value if place == axis else i for place, i in enumerate(at)]


def reshaped(x: Value, shape: Shape) -> Value:
    if shape == x.shape:
        return x
    if product(shape) == 0:
        return x.view(shape, lambda _: [index(0)] * x.rank)
    # The shortest runs of axes that hold the same elements on both sides.
    old, new = ([axis for axis, extent in enumerate(side) if extent != 1] for side in (x.shape, shape))
    groups = []
    while old and new:
        runs = sorted(itertools.product(range(1, len(old) + 1), range(1, len(new) + 1)), key=sum)
        matches = (
            (a, b) for a, b in runs if product(x.shape[i] for i in old[:a]) == product(shape[i] for i in new[:b])
        )
        a, b = next(matches, runs[-1])
        groups.append((old[:a], new[:b]))
        old, new = old[a:], new[b:]

    def source(at: Sequence[Index]) -> list[Index]:
        found: dict[int, Index] = {}
        for own, seen in groups:
            position = flattened([at[axis] for axis in seen], [shape[axis] for axis in seen])
            found.update(zip(own, unflattened(position, [x.shape[axis] for axis in own]), strict=True))
        return [found.get(axis, index(0)) for axis in range(x.rank)]

    return x.view(shape, source)


def type_name(dtype: torch.dtype) -> str:
    try:
        name = element_type_of(dtype)
    except InvalidArgument:
        name = None
    if name is None or name == "f4e2m1":
        raise Refusal(f"there is no type for {dtype}")
    return name


def is_short_float(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize < 4


def wrapped(value: Expr, dtype: torch.dtype) -> Expr:
    """PyTorch's integers wrap around, where ours would grow to 64 bits and then saturate."""
    if dtype.is_floating_point or dtype == torch.int64:
        return value
    if dtype == torch.bool:
        return binary(value, "!=", 0)
    return call("wrap_signed" if dtype.is_signed else "wrap_unsigned", value, 8 * dtype.itemsize)


def promoted(value: Expr, source: torch.dtype, target: torch.dtype) -> Expr:
    """A short float is left as the f32 that it is computed in."""
    if source == target:
        return value
    if target == torch.bool:
        return binary(value, "!=", 0)
    if target.is_floating_point:
        if target == torch.float64:
            return call("f64", value)
        return value if source.is_floating_point and source != torch.float64 else call("f32", value)
    if source == torch.bool:
        return index(value is TRUE) if value is TRUE or value is FALSE else call("i64", value)
    if source.is_floating_point:
        return wrapped(call("i64", value), target)
    return value if torch.promote_types(source, target) == target else wrapped(value, target)


def rounded(x: Value) -> Value:
    """With the bits that PyTorch would have stored, for uses that a small difference can tip."""
    if x.is_rounded or not is_short_float(x.dtype):
        return x
    return Value(x.shape, x.dtype, lambda at: call(type_name(x.dtype), x.at(at)), x.operations, x.reads, True)


def scalar(value: Any, dtype: torch.dtype, rounds: bool = False) -> Expr:
    """A Python number or a symbolic one, where it meets `dtype`."""
    if isinstance(value, Index) and dtype.is_floating_point:
        return promoted(value, torch.int64, dtype)
    if isinstance(value, Expr):
        return value
    if isinstance(value, complex):
        raise Refusal("there are no complex numbers")
    if dtype == torch.bool:
        return expression(bool(value))
    if not dtype.is_floating_point:
        return expression(int(value)) if abs(value) >= 2**31 else index(int(value))
    if rounds and is_short_float(dtype):
        value = torch.tensor(float(value), device="cpu").to(dtype).item()
    return expression(float(value))
