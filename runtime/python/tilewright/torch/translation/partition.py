"""Parts a graph of fixed shapes into what is left to PyTorch, and the subgraphs between."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils import _pytree as pytree

from tilewright.errors import InvalidArgument
from tilewright.torch.translation import origins
from tilewright.torch.translation.rules import rule_for
from tilewright.torch.translation.subgraph import Subgraph


def _tensors_of(node: Node) -> list[torch.Tensor]:
    return list(filter(torch.is_tensor, pytree.tree_leaves(node.meta.get("val"))))


def _is_plain(node: Node) -> bool:
    """Whether it and its operands are tensors of known shapes, on one device."""
    groups = [_tensors_of(node)[:1], *map(_tensors_of, node.all_input_nodes)]
    tensors = [tensor for group in groups for tensor in group]
    is_fixed = all(isinstance(extent, int) for tensor in tensors for extent in tensor.shape)
    return all(groups) and is_fixed and len({tensor.device for tensor in tensors}) == 1


def _is_free(node: Node) -> bool:
    """Views and fills belong to no subgraph: whatever needs one makes it."""
    if node.target is operator.getitem:
        return _is_free(node.all_input_nodes[0])
    if rule_for(node.target) is None or not _is_plain(node):
        return False
    is_view = getattr(node.target, "is_view", False) or origins.kind_of(node) == "_unsafe_view"
    return (is_view and origins.kind_of(node) != "as_strided") or not node.all_input_nodes


def _why_not(node: Node) -> str | None:
    if node.op != "call_function" or not _tensors_of(node):
        return None
    if rule_for(node.target) is None:
        return origins.why_there_is_no_rule(node)
    return "it uses several devices, or a shape or a number that depends on data"


class Partition:
    """`module` computes what the original does. `refusals` says why each node that PyTorch runs is not ours."""

    def __init__(self, original: GraphModule, settings: Mapping[str, Any]) -> None:
        self.refusals: dict[Node, str] = {}
        self._original, self._settings = original, settings
        self._graph = Graph()
        self._copies: dict[Node, Node] = {}

        run: list[Node] = []
        for node in original.graph.nodes:
            if _is_free(node) or node.target is operator.getitem:
                continue
            if node.op in ("get_attr", "placeholder"):
                self._copy(node)
            elif rule_for(node.target) and _is_plain(node):
                if run and _tensors_of(run[0])[0].device != _tensors_of(node)[0].device:
                    self._place(run)
                    run = []
                run.append(node)
            else:
                self._place(run)
                run = []
                self._leave(node, _why_not(node))
        self.module = GraphModule(original, self._graph)

    def _copy(self, node: Node) -> Node:
        if node not in self._copies:
            self._copies[node] = self._graph.node_copy(node, self._copy)
        return self._copies[node]

    def _leave(self, node: Node, reason: str | None) -> None:
        self._copy(node)
        self.refusals |= {node: reason} if reason else {}

    def _place(self, run: Sequence[Node]) -> None:
        if not run:
            return
        nodes, inputs, results = self._boundary(run)
        if not inputs or not results:
            for node in run:
                self._leave(node, None)
            return
        try:
            subgraph = Subgraph(nodes, inputs, results, self._settings)
        except origins.Untranslatable as error:
            refused = {node: reason for node, reason in error.refusals.items() if node in run}
            if refused or len(run) == 1:
                node, reason = next(iter(refused.items()), (run[0], next(iter(error.refusals.values()))))
                self._place(run[: run.index(node)])
                self._leave(node, reason)
                self._place(run[run.index(node) + 1 :])
            else:
                self._halve(run)
        except InvalidArgument as error:
            if len(run) == 1:
                self._leave(run[0], str(error).splitlines()[0].rpartition("error: ")[2])
            else:
                self._halve(run)
        else:
            name = f"subgraph_{len(self._copies)}"
            self._original.add_module(name, subgraph)
            call = self._graph.call_module(name, tuple(map(self._copy, inputs)))
            for place, node in enumerate(results):
                self._copies[node] = self._graph.call_function(operator.getitem, (call, place))

    def _halve(self, run: Sequence[Node]) -> None:
        """Finds the node that an error without a place is about."""
        self._place(run[: len(run) // 2])
        self._place(run[len(run) // 2 :])

    def _boundary(self, run: Sequence[Node]) -> tuple[list[Node], list[Node], list[Node]]:
        """A subgraph's nodes in order, with the free ones that it needs; its inputs; and its results."""
        own = dict.fromkeys(
            one for node in run for one in (node, *(user for user in node.users if user.target is operator.getitem))
        )
        nodes: dict[Node, None] = {}
        inputs: dict[Node, None] = {}

        def include(node: Node) -> None:
            if node not in own and not _is_free(node):
                inputs[node] = None
            elif node not in nodes:
                for source in node.all_input_nodes:
                    include(source)
                nodes[node] = None

        def escapes(node: Node) -> bool:
            return any(escapes(user) if _is_free(user) else user not in own for user in node.users)

        for node in own:
            include(node)
        return list(nodes), list(inputs), list(filter(escapes, own))
