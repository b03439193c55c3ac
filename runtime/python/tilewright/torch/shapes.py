"""An operator's sizes and output shapes, over integers that torch.compile may have made symbolic."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from tilewright._native import ELEMENT_TYPES
from tilewright.element_types import PACKED, element_type_of, torch_dtype
from tilewright.stored_operator import Extent, Operator, Parameter

DTYPES: list[torch.dtype] = [torch_dtype(torch, name) for name in ELEMENT_TYPES]


def exact_axes(parameter: Parameter, element_type: str) -> tuple[Extent, ...]:
    """Those whose extent a tensor shows as it is: not the last of a 4-bit tensor, which counts pairs."""
    return parameter.shape[:-1] if element_type in PACKED else parameter.shape


def _evaluate(extent: Extent, sizes: Mapping[str, Any]) -> Any:
    if not isinstance(extent, tuple):
        return sizes[extent] if isinstance(extent, str) else extent
    operation, left, right = extent
    function = getattr(torch, f"sym_{operation}") if operation in ("min", "max") else getattr(operator, operation)
    return function(_evaluate(left, sizes), _evaluate(right, sizes))


def _names(extent: Extent) -> set[str]:
    if isinstance(extent, tuple):
        return _names(extent[1]) | _names(extent[2])
    return {extent} if isinstance(extent, str) else set()


def _invert(extent: Extent, value: Any, sizes: Mapping[str, Any]) -> dict[str, Any]:
    """The one unknown size, where only sums and products lead to it."""
    if not isinstance(extent, tuple):
        return {extent: value} if isinstance(extent, str) and extent not in sizes else {}
    operation, left, right = extent
    is_left_known, is_right_known = (_names(side) <= sizes.keys() for side in (left, right))
    if is_left_known == is_right_known:
        return {}
    unknown, known = (right, _evaluate(left, sizes)) if is_left_known else (left, _evaluate(right, sizes))
    if operation == "add":
        return _invert(unknown, value - known, sizes)
    if operation == "sub":
        return _invert(unknown, known - value if is_left_known else value + known, sizes)
    return _invert(unknown, value // known, sizes) if operation == "mul" and known != 0 else {}


class Binding:
    """Takes the inputs by name, and the sizes that the caller stated. None stands for one left out."""

    def __init__(self, op: Operator, inputs: Mapping[str, Any], stated: Mapping[str, Any]) -> None:
        tensors = [None if p.role == "scalar" else inputs.get(p.name) for p in op.parameters]
        types = [None if tensor is None else ELEMENT_TYPES.index(element_type_of(tensor.dtype)) for tensor in tensors]
        self.types = {p.name: chosen for p, chosen in zip(op.parameters, op._choose_types(types), strict=True)}
        self.sizes = {name: value for name, value in stated.items() if value is not None}
        self.given = [(p, tensor) for p, tensor in zip(op.parameters, tensors, strict=True) if tensor is not None]

        axes = sorted(self._exact_axes(), key=lambda axis: isinstance(axis[0], tuple))
        solved = -1
        while solved < len(self.sizes) < len(op.sizes):
            solved = len(self.sizes)
            for extent, actual in axes:
                self.sizes |= _invert(extent, actual, self.sizes)
        if len(self.sizes) < len(op.sizes):
            self._solve_as_constants(op, types, tensors)

    def _exact_axes(self) -> Iterator[tuple[Extent, Any]]:
        for parameter, tensor in self.given:
            yield from zip(exact_axes(parameter, ELEMENT_TYPES[self.types[parameter.name]]), tensor.shape, strict=False)

    def _solve_as_constants(self, op: Operator, types: list[int | None], tensors: list[Any]) -> None:
        """`int` ties a compiled graph to a symbol's value, so the runtime is shown only what it needs."""
        shapes: list[list[int | None]] = []
        needed: set[str] = set()
        for parameter, tensor in zip(op.parameters, tensors, strict=True):
            shapes.append([None] * len(parameter.shape))
            for axis, extent in enumerate(() if tensor is None else parameter.shape[: tensor.dim()]):
                if not _names(extent) <= self.sizes.keys():
                    shapes[-1][axis] = int(tensor.shape[axis])
                    needed |= _names(extent)
        known = {name: int(size) if name in needed else 0 for name, size in self.sizes.items()}
        self.sizes = dict(zip(op.sizes, op._solve_sizes(types, shapes, known), strict=True)) | self.sizes

    def shape(self, parameter: Parameter) -> list[Any]:
        shape = [_evaluate(extent, self.sizes) for extent in parameter.shape]
        if shape and ELEMENT_TYPES[self.types[parameter.name]] in PACKED:
            shape[-1] = (shape[-1] + 1) // 2
        return shape

    def check(self) -> None:
        # Despite its name, `torch._check` is in PyTorch's manual. Unlike `if`, it takes sizes that depend on data.
        for parameter, tensor in self.given:
            message = f"the shape of {parameter.name} does not fit {parameter.declaration} and the other arguments"
            torch._check(tensor.dim() == len(parameter.shape), message.__str__)
            for actual, expected in zip(tensor.shape, self.shape(parameter), strict=True):
                torch._check(actual == expected, message.__str__)

    def empty(self, parameter: Parameter) -> torch.Tensor:
        like: torch.Tensor = self.given[0][1]
        return like.new_empty(self.shape(parameter), dtype=DTYPES[self.types[parameter.name]])
