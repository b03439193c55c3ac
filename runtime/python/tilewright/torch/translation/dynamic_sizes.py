"""Reads the sizes of a call, and holds them to what PyTorch assumed of them while it traced."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Graph, Node

from tilewright.errors import InvalidArgument


def symbols_of(node: Node) -> list[tuple[int, Any]]:
    """Each with its axis."""
    extents = enumerate(node.meta["val"].shape)
    return [(axis, s) for axis, n in extents if isinstance(n, torch.SymInt) for s in n.node.expr.free_symbols]


class DynamicSizes:
    def __init__(self, inputs: Mapping[str, Node], names: Mapping[Any, str], graph: Graph) -> None:
        self._names = names
        self._places: dict[Any, tuple[str, int, int, int]] = {}  # A parameter, and its axis of `a * size + b`.
        self._accepted: set[tuple[int, ...]] = set()
        conditions = set()
        for parameter, node in inputs.items():
            for axis, symbol in symbols_of(node):
                extent = node.meta["val"].shape[axis].node
                conditions |= {extent.shape_env.replace(guard.expr) for guard in extent.shape_env.guards}
                a, b = extent.expr.coeff(symbol), extent.expr.subs(symbol, 0)
                if extent.expr == symbol or (symbol not in self._places and a.is_Integer and a != 0 and b.is_Integer):
                    self._places[symbol] = parameter, axis, int(a), int(b)
        for assertion in graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default):
            truths = (source.meta.get("val") for source in assertion.all_input_nodes)
            conditions |= {truth.node.expr for truth in truths if isinstance(truth, torch.SymBool)}
        self._conditions = [one for one in conditions if one.free_symbols and one.free_symbols <= self._places.keys()]
        self._hidden = [symbol for symbol, place in self._places.items() if place[2:] != (1, 0)]

    def keywords_for(self, inputs: Mapping[str, torch.Tensor]) -> dict[str, int]:
        """The sizes that no axis shows plainly. The operator itself reports a wrong rank."""
        if not (self._conditions or self._hidden) or any(inputs[p[0]].dim() <= p[1] for p in self._places.values()):
            return {}
        sizes = {symbol: (inputs[name].shape[axis] - b) // a for symbol, (name, axis, a, b) in self._places.items()}
        if tuple(sizes.values()) not in self._accepted:
            for condition in self._conditions:
                if not condition.subs(sizes):
                    shown = ", ".join(f"{self._names[s]}={sizes[s]}" for s in condition.free_symbols)
                    named = condition.subs({s: type(s)(self._names[s]) for s in sizes})
                    raise InvalidArgument(f"the model was traced assuming {named}, but here {shown}; compile it again")
            self._accepted.add(tuple(sizes.values()))
        return {self._names[symbol]: sizes[symbol] for symbol in self._hidden}
