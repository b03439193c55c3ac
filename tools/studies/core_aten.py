#!/usr/bin/env python3
"""Counts the Core ATen operators whose translation agrees with PyTorch on its own OpInfo samples.

Each OpInfo sample is run in PyTorch, and the calls that it makes of the operator are recorded. A few of those are
translated and run by the reference interpreter, or tuned for `host`. A name passes if all of its calls agree; a refusal
counts against it. It needs PyTorch, and `expecttest` for PyTorch's samples.
"""

import argparse
import contextlib
import itertools
import random
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import tilewright
import tilewright.torch as twt
from tilewright.torch.translation.decompositions import decompositions
from tilewright.torch.translation.graph import Input, write_operator

# The OpInfo that reaches an operator, where their names differ by more than a prefix or `_backward`.
REACHED_BY = {
    "_cdist_forward": "cdist",
    "_fft_c2r": "fft.irfft",
    "_fft_r2c": "fft.rfft",
    "_local_scalar_dense": "item",
    "_pdist_forward": "nn.functional.pdist",
    "_to_copy": "to",
    "col2im": "nn.functional.unfold",
    "convolution": "nn.functional.conv2d nn.functional.conv_transpose2d nn.functional.conv1d",
    "embedding_dense": "nn.functional.embedding",
    "index": "__getitem__",
    "max_pool2d_with_indices": "nn.functional.max_pool2d",
    "max_pool3d_with_indices": "nn.functional.max_pool3d",
    "native_dropout": "nn.functional.dropout",
    "native_group_norm": "nn.functional.group_norm",
    "upsample_bilinear2d": "nn.functional.upsample_bilinear",
    "upsample_nearest2d": "nn.functional.upsample_nearest",
    **{f"{kind}_pad{rank}d": "nn.functional.pad" for kind in ("reflection", "replication") for rank in (1, 2, 3)},
}
# Their elements are undefined, so only shapes and types are compared.
UNINITIALISED = ("empty", "empty_strided")
MOST_ELEMENTS, MOST_SAMPLES = 20_000, 40
TOLERANCE = 1e-4


class Call(NamedTuple):
    operator: Any
    args: Any
    kwargs: Any

    @property
    def tensors(self) -> list[torch.Tensor]:
        return list(filter(torch.is_tensor, pytree.tree_leaves((self.args, self.kwargs))))

    def __str__(self) -> str:
        shown = pytree.tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}", (self.args, self.kwargs))
        return f"{self.operator}{shown}"

    def run(self, *tensors: torch.Tensor) -> list[Any]:
        left = iter(tensors)
        args, kwargs = pytree.tree_map_only(torch.Tensor, lambda _: next(left), (self.args, self.kwargs))
        results = self.operator(*args, **kwargs)
        if self.operator is torch.ops.aten.topk.default:
            # PyTorch leaves the order of ties open, so the indices are judged by what they select.
            results = results[0], args[0].gather(args[2] if len(args) > 2 else -1, results[1])
        return [x for x in pytree.tree_leaves(results) if x is not None]


def core_names() -> list[str]:
    declarations = (Path(torch.__file__).parents[1] / "torchgen/packaged/ATen/native/native_functions.yaml").read_text()
    entries = declarations.split("\n- func: ")[1:]
    tagged = (e for e in entries if any(line.startswith("  tags:") and "core" in line for line in e.splitlines()))
    return sorted({entry.partition("(")[0].partition(".")[0] for entry in tagged})


class Recorder(TorchDispatchMode):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.calls: list[Call] = []

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator.overloadpacket.__name__ == self.name and torch.Tag.core in operator.tags:
            copies = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (args, kwargs or {}))
            self.calls.append(Call(operator, *copies))
        return operator(*args, **(kwargs or {}))


def run_sample(info: Any, sample: Any, with_gradient: bool) -> None:
    results = info(sample.input, *sample.args, **sample.kwargs)
    for result in pytree.tree_leaves(results) if with_gradient else []:
        if torch.is_tensor(result) and result.requires_grad:
            result.backward(torch.randn_like(result), retain_graph=True)


def calls_of(name: str, dtype: torch.dtype) -> list[Call]:
    stem = name.removesuffix("_backward")
    wanted = REACHED_BY.get(stem, f"{stem} {stem.lstrip('_')} nn.functional.{stem.lstrip('_')}").split()
    recorder = Recorder(name)
    for info in op_db:
        if info.name not in wanted or not info.supports_dtype(dtype, "cpu"):
            continue
        # Operators that PyTorch composes of others are seen only without autograd, and gradients only with it.
        for with_gradient in (False, True) if dtype.is_floating_point else (False,):
            if with_gradient and (recorder.calls and stem == name or not info.supports_autograd):
                continue
            samples = list(itertools.islice(info.sample_inputs("cpu", dtype, requires_grad=with_gradient), 300))
            for sample in random.Random(0).sample(samples, min(len(samples), MOST_SAMPLES)):
                with contextlib.suppress(RuntimeError), torch.inference_mode(not with_gradient), recorder:
                    run_sample(info, sample, with_gradient)
            if not recorder.calls and not with_gradient:
                for sample in samples[:MOST_SAMPLES]:
                    with contextlib.suppress(RuntimeError), recorder:
                        run_sample(info, sample, False)
    calls = [Call(c.operator, *pytree.tree_map_only(torch.Tensor, torch.clone, c[1:])) for c in recorder.calls]
    return [call for call in calls if all(0 < x.numel() <= MOST_ELEMENTS for x in call.tensors)]


def chosen_calls(name: str, count: int) -> Iterator[Call]:
    """`count` of f32, and a third as many of i32, each from as many overloads as there are."""
    for dtype, most in ((torch.float32, count), (torch.int32, -(-count // 3))):
        by_overload: dict[Any, dict[str, Call]] = {}
        for call in calls_of(name, dtype):
            by_overload.setdefault(call.operator, {})[str(call)] = call
        shuffled = [random.Random(1).sample(list(calls.values()), len(calls)) for calls in by_overload.values()]
        yield from itertools.islice(filter(None, itertools.chain(*itertools.zip_longest(*shuffled))), most)


def by_interpreter(call: Call) -> list[Any]:
    """Traces directly, since `torch.export` takes many times as long."""
    traced = make_fx(torch.func.functionalize(call.run), decompositions(), "fake")(*call.tensors)
    nodes = traced.graph.find_nodes(op="placeholder")
    constants = traced.graph.find_nodes(op="get_attr")
    inputs = [Input(f"x{place}", [node]) for place, node in enumerate([*nodes, *constants])]
    source = write_operator(
        "sample", list(traced.graph.nodes), inputs, traced.graph.find_nodes(op="output")[0].args[0], {}
    ).source
    results = tilewright.Reference(source)(*call.tensors, *(getattr(traced, node.target) for node in constants))
    return list(map(torch.as_tensor, results if isinstance(results, tuple) else [results]))


def fault_in(call: Call, on_host: bool) -> str | None:
    try:
        if on_host:
            with tempfile.TemporaryDirectory() as folder:
                settings: dict[str, Any] = {"db": f"{folder}/sample.db", "space": 0, "budget": 1, "quiet": True}
                twt.compile(lambda *x: call.run(*x), tuple(call.tensors), tolerance=TOLERANCE, **settings)
            return None
        for ours, theirs in zip(by_interpreter(call), call.run(*(x.clone() for x in call.tensors)), strict=True):
            if call.operator.overloadpacket.__name__ in UNINITIALISED:
                theirs = torch.zeros_like(theirs)
            is_single = torch.is_tensor(theirs) and theirs.dtype == torch.float32
            limits = {"rtol": TOLERANCE, "atol": TOLERANCE / 10} if is_single else {}
            torch.testing.assert_close(
                ours if torch.is_tensor(theirs) else ours.item(), theirs, equal_nan=True, **limits
            )
    except Exception as error:  # noqa: BLE001
        return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default all")
    parser.add_argument("--samples", type=int, default=3, help="of f32, for each name")
    parser.add_argument("--host", type=int, default=0, metavar="N", help="also tunes one call of every Nth name")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    names, passed, on_host, count = options.names or core_names(), [], {}, 0
    for name in names:
        torch.manual_seed(0)
        calls = list(chosen_calls(name, options.samples))
        count += len(calls)
        faults = [f"{call}: {fault}" for call in calls if (fault := fault_in(call, False))]
        if faults or not calls:
            print(f"{name}: {len(faults)} of {len(calls)} fail. {faults[0] if faults else 'No sample.'}", flush=True)
            continue
        passed.append(name)
        if options.host and len(passed) % options.host == 0 and calls[0].tensors:
            on_host[name] = fault_in(calls[0], True)
            print(f"{name} on host: {on_host[name] or 'passes'}", flush=True)
    print(f"By the interpreter, {len(passed)} of {len(names)} names pass, on {count} calls.")
    print(f"On host, {list(on_host.values()).count(None)} of the {len(on_host)} that were tried pass.")


if __name__ == "__main__":
    main()
