"""An operator's sizes and output shapes, over integers that torch.compile may have made symbolic."""

import operator
from collections.abc import Mapping
from typing import Any

import torch

from tilewright._native import ELEMENT_TYPES
from tilewright.errors import InvalidArgument
from tilewright.frameworks import DTYPE_NAMES
from tilewright.stored_operator import Extent, Operator, Parameter

DTYPES: list[torch.dtype] = [getattr(torch, name) for name in DTYPE_NAMES]
_PACKED = ("i4", "u4")


def element_type_of(dtype: torch.dtype) -> int:
    if dtype not in DTYPES:
        raise InvalidArgument(f"Tilewright has no type for {dtype}")
    return DTYPES.index(dtype)


def exact_axes(parameter: Parameter, element_type: str) -> tuple[Extent, ...]:
    """Those whose extent a tensor shows as it is: not the last of a 4-bit tensor, which counts pairs."""
    return parameter.shape[:-1] if element_type in _PACKED else parameter.shape


def _evaluate(extent: Extent, sizes: Mapping[str, Any]) -> Any:
    if not isinstance(extent, tuple):
        return sizes[extent] if isinstance(extent, str) else extent
    operation, left, right = extent
    function = getattr(torch, f"sym_{operation}") if operation in ("min", "max") else getattr(operator, operation)
    return function(_evaluate(left, sizes), _evaluate(right, sizes))


def _example(extent: Any) -> int:
    """The value that a symbol has in the call being traced. Reading it adds no guard."""
    hint = extent.node.hint if isinstance(extent, torch.SymInt) else extent
    return int(extent if hint is None else hint)


class Binding:
    """`values` holds the inputs by name, and the sizes that the caller stated. None stands for one left out."""

    def __init__(self, op: Operator, values: Mapping[str, Any]) -> None:
        tensors = [None if p.role == "scalar" else values.get(p.name) for p in op.parameters]
        given_types = [None if tensor is None else element_type_of(tensor.dtype) for tensor in tensors]
        self.types = {p.name: chosen for p, chosen in zip(op.parameters, op._choose_types(given_types), strict=True)}
        self.sizes = {name: values[name] for name in op.sizes if values.get(name) is not None}
        self.given = [(p, tensor) for p, tensor in zip(op.parameters, tensors, strict=True) if tensor is not None]

        for parameter, tensor in self.given:
            plain_axes = exact_axes(parameter, ELEMENT_TYPES[self.types[parameter.name]])
            for extent, actual in zip(plain_axes, tensor.shape, strict=False):
                if isinstance(extent, str):
                    self.sizes.setdefault(extent, actual)
        if len(self.sizes) < len(op.sizes):
            # The others become constants, and `check` then guards the axes that they were solved from.
            shapes = [None if tensor is None else list(map(_example, tensor.shape)) for tensor in tensors]
            solved = op._solve_sizes(given_types, shapes, {name: _example(size) for name, size in self.sizes.items()})
            self.sizes = dict(zip(op.sizes, solved, strict=True)) | self.sizes

    def shape(self, parameter: Parameter) -> list[Any]:
        shape = [_evaluate(extent, self.sizes) for extent in parameter.shape]
        if shape and ELEMENT_TYPES[self.types[parameter.name]] in _PACKED:
            shape[-1] = (shape[-1] + 1) // 2
        return shape

    def check(self) -> None:
        for parameter, tensor in self.given:
            message = f"the shape of {parameter.name} does not fit {parameter.declaration} and the other arguments"
            torch._check(tensor.dim() == len(parameter.shape), message.__str__)
            for actual, expected in zip(tensor.shape, self.shape(parameter), strict=True):
                torch._check(actual == expected, message.__str__)

    def empty(self, parameter: Parameter) -> torch.Tensor:
        like: torch.Tensor = self.given[0][1]
        return like.new_empty(self.shape(parameter), dtype=DTYPES[self.types[parameter.name]])
