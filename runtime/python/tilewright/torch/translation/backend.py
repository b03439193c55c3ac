"""What `torch.compile` gets for each of its graphs, forward or backward."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule, Interpreter, traceback
from torch.fx.experimental.proxy_tensor import make_fx

from tilewright.errors import SlowPathWarning
from tilewright.torch.translation import origins
from tilewright.torch.translation.decompositions import decompositions
from tilewright.torch.translation.partition import Partition
from tilewright.torch.translation.saving import split_passes
from tilewright.torch.translation.training import take_attention

_BUDGET_OF_A_PASS = 40  # Seconds. The two then take about as long as one model.
_said: set[tuple[Any, str]] = set()


def compile_graph(module: GraphModule, examples: Sequence[Any], settings: Mapping[str, Any]) -> Callable[..., Any]:
    take_attention(module)
    of_a_pass = functools.partial(_lazily, {**settings, "budget": settings["budget"] or _BUDGET_OF_A_PASS})
    return aot_autograd(
        inference_compiler=functools.partial(_lazily, settings),
        fw_compiler=of_a_pass,
        bw_compiler=of_a_pass,
        partition_fn=split_passes,
        # A loss then saves its logits, and not a result in f32.
        decompositions=decompositions() | get_decompositions([torch.ops.aten._log_softmax]),
    )(module, examples)


def _lazily(settings: Mapping[str, Any], module: GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
    """The work waits for the first call, which has real tensors to check with, and real sizes."""
    inputs = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
    numbers = (n for x in inputs for n in (x.shape if torch.is_tensor(x) else [x]))
    is_dynamic = any(isinstance(number, torch.SymInt) for number in numbers)
    by_sizes: dict[Any, GraphModule] = {}

    def run(*args: Any) -> Any:
        key = tuple((x.shape, x.stride()) if torch.is_tensor(x) else x for x in args) if is_dynamic else None
        if key not in by_sizes:
            partition = Partition(_with_fixed_sizes(module, args) if is_dynamic else module, settings)
            _say_once(partition.refusals)
            by_sizes[key] = partition.module
        return by_sizes[key](*args)

    return make_boxed_func(run)


def _with_fixed_sizes(module: GraphModule, args: Sequence[Any]) -> GraphModule:
    with traceback.preserve_node_meta():
        return make_fx(Interpreter(module).run, tracing_mode="fake", _allow_non_fake_inputs=True)(*args)


def _say_once(refusals: Mapping[torch.fx.Node, str]) -> None:
    new = {node: reason for node, reason in refusals.items() if (node.target, reason) not in _said}
    _said.update((node.target, reason) for node, reason in new.items())
    if new:
        warnings.warn(f"Tilewright leaves these to PyTorch:\n{origins.listing(new)}", SlowPathWarning, stacklevel=1)
