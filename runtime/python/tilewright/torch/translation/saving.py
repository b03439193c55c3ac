"""What a forward graph saves for its backward graph, and what that computes again."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.partitioners import default_partition
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from tilewright.torch.translation import origins
from tilewright.torch.translation.odd_rows import pad_odd_rows
from tilewright.torch.translation.rules import rule_for

_SMALLER = 32  # Times. A bias is, and the statistics of rows.


def split_passes(joint: GraphModule, inputs: Sequence[Any], **options: Any) -> tuple[GraphModule, GraphModule]:
    pad_odd_rows(joint)
    calls = [node for node in joint.graph.nodes if node.op == "call_function"]
    # PyTorch computes nothing again in a graph with side effects, and a user's checkpoints have the last word.
    if not any(node.is_impure(impure_random=False) or "recompute" in node.meta for node in calls):
        mutated = _mutated_inputs(joint)
        for node in _cheap_to_repeat([node for node in calls if mutated.isdisjoint(node.all_input_nodes)]):
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
    return default_partition(joint, inputs, **options)


def _mutated_inputs(joint: GraphModule) -> set[Node]:
    """They have other values by the time of the backward pass."""
    (output,) = joint.graph.find_nodes(op="output")
    mutated = [result.mutated_input for result in output.meta.get("desc", ()) if hasattr(result, "mutated_input")]
    return {node for node in joint.graph.find_nodes(op="placeholder") if node.meta.get("desc") in mutated}


def _cheap_to_repeat(calls: Sequence[Node]) -> list[Node]:
    """Views; formulas of indices, so that a sweep sees its mask; and activations, whose argument is kept instead."""
    sources: dict[Node, set[Node]] = {}  # What would be saved in place of each.
    for node in calls:
        if node.target is not operator.getitem and rule_for(node.target) is None:
            continue
        own = set().union(*(sources.get(operand, {operand}) for operand in node.all_input_nodes))
        is_part = node.target is operator.getitem
        if (node.args[0] in sources) if is_part else (not own or origins.only_moves(node) or _is_activation(node, own)):
            sources[node] = own
    return list(sources)


def _is_activation(node: Node, sources: set[Node]) -> bool:
    """A function of one element of one tensor, and of much smaller ones, that need not be in memory."""
    if torch.Tag.pointwise not in node.target.tags and origins.kind_of(node) != "_to_copy":
        return False
    example, examples = node.meta["val"], [source.meta.get("val") for source in sources]
    if not all(torch.is_tensor(x) and isinstance(x.numel(), int) for x in (example, *examples)):
        return False
    large = [x for x in examples if _SMALLER * x.numel() > example.numel()]
    return len(large) <= 1 and all(x.itemsize <= example.itemsize for x in large) and not _is_needed_whole(node)


def _is_needed_whole(node: Node) -> bool:
    """By a product, by PyTorch, or as a result."""
    return any(
        _is_needed_whole(user) if origins.only_moves(user) else origins.is_product(user) or not rule_for(user.target)
        for user in node.users
    )
