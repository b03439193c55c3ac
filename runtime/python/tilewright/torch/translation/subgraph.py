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
from tilewright.torch.translation.rows import rows_of
from tilewright.torch.translation.tuning import tuned

aten = torch.ops.aten
Step = tuple[Any, list[int]]  # A view, and its argument.
_ALIGNMENT = 16


class _Layout:
    """How the operator sees a tensor: with its axes in the order of memory, its rows merged, and no unit axis."""

    def __init__(self, example: torch.Tensor, merged: Callable[[Sequence[int]], Sequence[int]]) -> None:
        axes = list(range(example.dim()))
        is_plain = example.is_contiguous() or 0 in example.stride()
        self._order = axes if is_plain else sorted(axes, key=lambda axis: -example.stride(axis))
        self._ordered = [example.shape[axis] for axis in self._order]
        self.shape = [extent for extent in merged(self._ordered) if extent != 1]
        self._inverse = [self._order.index(axis) for axis in axes]
        self._is_turned, self._is_reshaped = self._order != axes, self.shape != self._ordered

    def steps_in(self) -> list[Step]:
        return [(aten.permute.default, self._order)] * self._is_turned + [
            (aten.view.default, self.shape)
        ] * self._is_reshaped

    def steps_out(self) -> list[Step]:
        return [(aten.view.default, self._ordered)] * self._is_reshaped + [
            (aten.permute.default, self._inverse)
        ] * self._is_turned

    def given(self, x: torch.Tensor) -> torch.Tensor:
        x = (x.permute(self._order) if self._is_turned else x).contiguous()
        x = x.clone() if x.data_ptr() % _ALIGNMENT else x
        return x.view(self.shape) if self._is_reshaped else x

    def taken(self, y: torch.Tensor) -> torch.Tensor:
        y = y.view(self._ordered) if self._is_reshaped else y
        return y.permute(self._inverse) if self._is_turned else y


class Subgraph(torch.nn.Module):
    """All tensors are contiguous to the operator, and the results have the strides that the graph counts on.
    Equal subgraphs have equal texts, and so are tuned once.
    """

    def __init__(
        self, nodes: Sequence[Node], inputs: Sequence[Node], results: Sequence[Node], settings: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self._settings = settings
        rows = rows_of(nodes)
        self._input_layouts = [_Layout(node.meta["val"], rows.as_matrix) for node in inputs]
        layouts = {node: _Layout(node.meta["val"], rows.merged) for node in results}
        self._result_layouts = list(layouts.values())
        self._run: Callable[..., Any] | None = None
        graph, copies, given = Graph(), {}, {}

        def viewed(node: Node, steps: Sequence[Step]) -> Node:
            for target, argument in steps:
                example = node.meta["val"]
                if target is aten.view.default and not example.is_contiguous():
                    node = graph.call_function(aten.clone.default, (node,), {"memory_format": torch.contiguous_format})
                    node.meta = {"val": (example := example.contiguous())}
                node = graph.call_function(target, (node, argument))
                node.meta = {"val": target(example, argument)}
            return node

        parameters: list[Input] = []
        for node, layout in zip(inputs, self._input_layouts, strict=True):
            parameter = graph.placeholder(f"x{len(parameters)}")
            parameter.meta = {"val": node.meta["val"].new_empty(layout.shape)}
            parameters.append(Input(parameter.name, [parameter]))
        for node, layout, parameter in zip(inputs, self._input_layouts, parameters, strict=True):
            copies[node] = viewed(parameter.nodes[0], layout.steps_out())
        for node in nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {"val": node.meta.get("val")}
            if node in layouts:
                given[node] = viewed(copies[node], layouts[node].steps_in())
        outputs = [given[node] for node in results]
        graph.output(outputs)
        self._original = GraphModule(torch.nn.Module(), graph)

        try:
            text = write_operator("graph", list(graph.nodes), parameters, outputs, {}, rows)
        except Untranslatable as error:
            originals = {copy: node for node, copy in copies.items()}
            raise Untranslatable({originals.get(node, node): why for node, why in error.refusals.items()}) from None
        self._name = f"graph_{hashlib.sha256(text.source.encode()).hexdigest()[:16]}"
        self._text = dataclasses.replace(text, source=text.source.replace("op graph(", f"op {self._name}(", 1))
        Reference(self._text.source)  # Raises for the language's limits.

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        inputs = [layout.given(x) for x, layout in zip(tensors, self._input_layouts, strict=True)]
        if self._run is None:
            self._run = self._checked(self._stored(inputs) or self._tuned(inputs), inputs)
        results = self._run(*inputs)
        results = [results] if torch.is_tensor(results) else results
        return [layout.taken(y) for y, layout in zip(results, self._result_layouts, strict=True)]

    def _stored(self, inputs: Sequence[torch.Tensor]) -> Operator | None:
        with contextlib.suppress(NotFound, NotTuned):
            operator = Database(self._settings["db"]).operator(self._name, target=self._settings["target"])
            operator.select(*inputs)
            return operator
        return None

    def _tuned(self, inputs: Sequence[torch.Tensor]) -> Operator:
        examples = {f"x{i}": x for i, x in enumerate(inputs)}
        return tuned(self._name, self._text, {}, examples, self._settings, model_options=["--contiguous"])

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
