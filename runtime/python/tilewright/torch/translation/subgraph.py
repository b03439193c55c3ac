"""Some nodes of a larger graph, as one stored operator or model."""

import contextlib
import dataclasses
import hashlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from tilewright.database import Database
from tilewright.errors import NotFound, NotTuned, SlowPathWarning
from tilewright.interpreter import Reference
from tilewright.stored_operator import Operator
from tilewright.torch.translation.comparison import difference, nudged, tolerance_for
from tilewright.torch.translation.graph import Input, write_operator
from tilewright.torch.translation.origins import Untranslatable
from tilewright.torch.translation.tuning import tuned


def _memory_order(node: Node) -> list[int]:
    example = node.meta["val"]
    axes = list(range(example.dim()))
    return axes if example.is_contiguous() or 0 in example.stride() else sorted(axes, key=lambda a: -example.stride(a))


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


class Subgraph(torch.nn.Module):
    """The operator sees each tensor with its axes in the order of memory, so all are contiguous to it, and the results
    have the strides that the rest of the graph counts on. Equal subgraphs have equal texts, and so are tuned once.
    """

    def __init__(
        self, nodes: Sequence[Node], inputs: Sequence[Node], results: Sequence[Node], settings: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self._settings = settings
        self._input_orders = list(map(_memory_order, inputs))
        self._result_orders = [_inverse(_memory_order(node)) for node in results]
        self._run: Callable[..., Any] | None = None
        graph, copies = Graph(), {}

        def permuted(node: Node, order: list[int]) -> Node:
            if order == sorted(order):
                return node
            view = graph.call_function(torch.ops.aten.permute.default, (node, order))
            view.meta = {"val": node.meta["val"].permute(order)}
            return view

        parameters: list[Input] = []
        for node, order in zip(inputs, self._input_orders, strict=True):
            parameter = graph.placeholder(f"x{len(parameters)}")
            parameter.meta = {"val": node.meta["val"].permute(order)}
            parameters.append(Input(parameter.name, [parameter]))
        for node, order, parameter in zip(inputs, self._input_orders, parameters, strict=True):
            copies[node] = permuted(parameter.nodes[0], _inverse(order))
        for node in nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {"val": node.meta.get("val")}
        outputs = [permuted(copies[node], _memory_order(node)) for node in results]
        graph.output(outputs)
        self._original = GraphModule(torch.nn.Module(), graph)

        try:
            text = write_operator("graph", list(graph.nodes), parameters, outputs, {})
        except Untranslatable as error:
            originals = {copy: node for node, copy in copies.items()}
            raise Untranslatable({originals.get(node, node): why for node, why in error.refusals.items()}) from None
        self._name = f"graph_{hashlib.sha256(text.source.encode()).hexdigest()[:16]}"
        self._text = dataclasses.replace(text, source=text.source.replace("op graph(", f"op {self._name}(", 1))
        Reference(self._text.source)  # Raises for the language's limits.

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        inputs = [x.permute(order).contiguous() for x, order in zip(tensors, self._input_orders, strict=True)]
        if self._run is None:
            self._run = self._checked(self._stored(inputs) or self._tuned(inputs), inputs)
        results = self._run(*inputs)
        results = [results] if torch.is_tensor(results) else results
        return [y.permute(order) for y, order in zip(results, self._result_orders, strict=True)]

    def _stored(self, inputs: Sequence[torch.Tensor]) -> Operator | None:
        with contextlib.suppress(NotFound, NotTuned):
            operator = Database(self._settings["db"]).operator(self._name, target=self._settings["target"])
            operator.select(*inputs)
            return operator
        return None

    def _tuned(self, inputs: Sequence[torch.Tensor]) -> Operator:
        return tuned(self._name, self._text, {}, {f"x{i}": x for i, x in enumerate(inputs)}, self._settings)

    def _checked(self, operator: Operator, inputs: Sequence[torch.Tensor]) -> Callable[..., Any]:
        ours, theirs = operator(*inputs), self._original(*inputs)
        tolerance = tolerance_for([*inputs, *theirs])
        nearby = self._original(*map(nudged, inputs))
        results = zip(ours if isinstance(ours, tuple) else [ours], theirs, nearby, strict=True)
        found = next(filter(None, (difference(a, b, tolerance, c) for a, b, c in results)), None)
        if found is None:
            return operator
        message = f"Tilewright leaves {self._name} to PyTorch, since a result of its first call disagrees: {found}"
        warnings.warn(message, SlowPathWarning, stacklevel=1)
        return lambda *tensors: [y.contiguous() for y in self._original(*tensors)]
