"""A workload's inputs, peers and check."""

import argparse
import functools
from typing import Any

import torch
from harness.library import Operator
from harness.rows import Case, Verdict, eager_and_compiled, relative_error, within
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from workloads.sources import signature_of
from workloads.workload import Function, Workload

# An operator of several roundings may be this many times as far off as eager PyTorch.
_ERROR_SLACK = 2


def as_list(results: Any) -> list[Tensor]:
    return list(results) if isinstance(results, tuple | list) else [results]


def gradients(function: Function, count: int, *tensors: Tensor) -> tuple[Tensor, ...]:
    """The first `count` tensors are the function's inputs, and the others the gradients of its results."""
    with torch.enable_grad():
        inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors[:count]]
        return torch.autograd.grad(as_list(function(*inputs)), [x for x in inputs if x.requires_grad], tensors[count:])


def function_and_inputs(workload: Workload, tensors: list[Tensor]) -> tuple[Function, list[Tensor]]:
    if not workload.is_gradient:
        return workload.function, tensors
    seeds = [torch.randn_like(y, memory_format=torch.contiguous_format) for y in as_list(workload.function(*tensors))]
    return functools.partial(gradients, workload.function, len(tensors)), [*tensors, *seeds]


def without_unused_work(function: Function, tensors: list[Tensor]) -> Function:
    """Like our gradient, the peers' runs only as much of the forward pass as it needs."""
    graph = make_fx(lambda *x: function(*x), tracing_mode="fake")(*tensors)
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph


def with_fresh_results(function: Function, tensors: list[Tensor]) -> Function:
    """We write every result, so the peers must copy one that would be a view of an input."""
    inputs = {x.untyped_storage().data_ptr() for x in tensors}
    are_views = [y.untyped_storage().data_ptr() in inputs for y in as_list(function(*tensors))]
    if not any(are_views):
        return function

    def copying(*arguments: Tensor) -> list[Tensor]:
        results = zip(as_list(function(*arguments)), are_views, strict=True)
        return [y.clone(memory_format=torch.contiguous_format) if is_view else y for y, is_view in results]

    return copying


def _check(function: Function, inputs: dict[str, Tensor], op: Operator) -> Verdict:
    with torch.backends.cudnn.flags(enabled=True, benchmark=False):
        wide = as_list(function(*(x.double() if x.is_floating_point() else x for x in inputs.values())))
    verdicts = []
    for ours, eager, exact in zip(op(**inputs), as_list(function(*inputs.values())), wide, strict=True):
        if not ours.is_floating_point():
            verdicts.append(Verdict(torch.equal(ours, exact), "exact"))
            continue
        error, theirs = relative_error(ours, exact.double()), relative_error(eager, exact.double())
        verdict = within(error, ours.dtype, f" (eager {theirs:.1e})")
        verdicts.append(Verdict(verdict.is_right or error < _ERROR_SLACK * theirs, verdict.text))
    return next((verdict for verdict in verdicts if not verdict.is_right), verdicts[0])


def case_of(workload: Workload, options: argparse.Namespace) -> Case:
    signature = signature_of(workload, options)
    names = [*signature.inputs, *(f"d_{name}" for name in signature.outputs if workload.is_gradient)]
    function, tensors = function_and_inputs(workload, workload.tensors(options.small))
    inputs = dict(zip(names, tensors, strict=True))
    timed = with_fresh_results(without_unused_work(function, tensors) if workload.is_gradient else function, tensors)
    eager, compiled = eager_and_compiled(lambda **named: timed(*named.values())).values()
    return Case(inputs, functools.partial(_check, function, inputs), {"torch": eager, "torch.compile": compiled})
