"""A rule takes a `Call` and the operator's arguments, and gives its results. Each tensor is a `Value`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from tilewright.torch.translation.indices import Shape
from tilewright.torch.translation.values import LONG, Element, Value
from tilewright.torch.translation.writer import Writer

Rule = TypeVar("Rule", bound=Callable[..., Any])
_RULES: dict[str, Callable[..., Any]] = {}


@dataclass
class Call:
    writer: Writer
    examples: tuple[Any, ...]  # The arguments as PyTorch traced them.
    results: list[tuple[Shape, torch.dtype] | None]

    @property
    def shape(self) -> Shape:
        return self._result(0)[0]

    @property
    def dtype(self) -> torch.dtype:
        return self._result(0)[1]

    def result(self, element: Element, place: int = 0, operations: int = LONG + 1) -> Value:
        return Value(*self._result(place), element, operations)

    def _result(self, place: int) -> tuple[Shape, torch.dtype]:
        result = self.results[place]
        assert result is not None
        return result


def rule(names: str) -> Callable[[Rule], Rule]:
    """A name is ATen's unless it has a namespace, and stands for all overloads unless it names one."""

    def register(function: Rule) -> Rule:
        _RULES.update({name if "::" in name else f"aten::{name}": function for name in names.split()})
        return function

    return register


def rule_for(target: Any) -> Callable[..., Any] | None:
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return None
    name = target._schema.name
    return _RULES.get(f"{name}.{target._overloadname}") or _RULES.get(name)
