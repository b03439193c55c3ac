"""PyTorch's symbolic numbers, as expressions of an operator's sizes."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from tilewright.torch.translation.expressions import Refusal, binary, call, expression
from tilewright.torch.translation.indices import Index, Shape, index, maximum, minimum

_ON_INTEGERS: dict[str, Callable[[Index, Index], Index]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Pow": lambda base, exponent: math.prod([base] * int(exponent), start=index(1)),
    "Min": minimum,
    "Max": maximum,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
}


def _as_float(number: Any) -> Any:
    return binary(1.0, "*", number) if isinstance(number, int | Index) else number


# What a graph does to floats that come from sizes or from `item()`.
ON_FLOATS: dict[Any, Callable[..., Any]] = {
    operator.add: lambda a, b: binary(a, "+", b),
    operator.sub: lambda a, b: binary(a, "-", b),
    operator.mul: lambda a, b: binary(a, "*", b),
    operator.truediv: lambda a, b: binary(_as_float(a), "/", b),
    operator.pow: lambda a, b: call("pow", _as_float(a), b),
    operator.neg: lambda a: -expression(a),
    torch.sym_float: _as_float,
    torch._sym_sqrt: lambda a: call("sqrt", a),
}


class Sizes:
    def __init__(self) -> None:
        self.known: dict[Any, Index] = {}  # By SymPy's symbol.

    def integer(self, number: Any) -> Index:
        return self._converted(number.node.expr) if isinstance(number, torch.SymInt) else index(number)

    def shape(self, tensor: torch.Tensor) -> Shape:
        shape = tuple(map(self.integer, tensor.shape))
        if any(extent.varies for extent in shape):
            raise Refusal("the shape of its result depends on data")
        return shape

    def _converted(self, formula: Any) -> Index:
        if formula.is_Integer:
            return index(int(formula))
        if formula in self.known:
            return self.known[formula]
        if formula.is_Symbol:
            raise Refusal("the shape of its result depends on data")
        kind = type(formula).__name__
        if kind not in _ON_INTEGERS or (kind == "Pow" and formula.args[1].is_negative):
            raise Refusal(f"the size {formula} is not made of sums, products and quotients of integers")
        return functools.reduce(_ON_INTEGERS[kind], map(self._converted, formula.args))
