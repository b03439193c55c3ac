#!/usr/bin/env python3
"""Times stored matmul winners beside cuBLAS, which always gets 16-bit weights in the better of its two layouts."""

import argparse
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from harness import runner
from harness.library import Operator
from harness.rows import TYPES, Case, Peer, Row, Tuning, Verdict, against_f64, relative_error, within

GROUP = 128
DECODE_BATCHES = 128
# The least speed over cuBLAS for a Llama-7B down projection, by m and by the weights' type.
TARGETS = {
    1: {"f16": 1.10, "int8": 1.95, "int4": 3.0},
    16: {"f16": 1.10, "int8": 1.95, "int4": 3.0},
    64: {"f16": 1.12, "int8": 1.8, "int4": 2.0},
    128: {"f16": 1.08, "int8": 1.45, "int4": 1.4},
    256: {"f16": 1.0, "int8": 1.15, "int4": 1.05},
    1024: {"f16": 1.0, "int8": 0.95, "int4": 0.85},
    4096: {"f16": 1.0, "int8": 0.95, "int4": 0.85},
}
OPERATORS = {"f16": "matmul", "bf16": "matmul", "int8": "quant_matmul", "int4": "int4_matmul"}
# (k, n) of each projection.
LLAMAS = {
    "llama8b": {"qkv": (4096, 6144), "o": (4096, 4096), "gate_up": (4096, 28672), "down": (14336, 4096)},
    "llama70b": {"qkv": (8192, 10240), "o": (8192, 8192), "gate_up": (8192, 57344), "down": (28672, 8192)},
}


def activation_type(kind: str) -> str:
    return "bf16" if kind == "bf16" else "f16"


def make_weights(kind: str, transposed: bool, k: int, n: int) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    """Our weight inputs, and the [k, n] matrix that they stand for, exactly."""
    dtype = TYPES[activation_type(kind)]

    def stored(matrix: torch.Tensor) -> torch.Tensor:
        return matrix.T.contiguous() if transposed else matrix

    if kind == "int8":
        w = torch.randint(-127, 128, (k, n), dtype=torch.int8)
        scale = ((torch.rand(n) + 0.5) / (74 * k**0.5)).to(dtype)
        return {"w": stored(w), "scale": scale}, w.float() * scale.float()
    if kind == "int4":
        w = torch.randint(-8, 8, (k, n), dtype=torch.int8)
        scale = ((torch.rand(k // GROUP, n) + 0.5) / (5 * k**0.5)).to(dtype)
        nibbles = stored(w).view(torch.uint8) & 15
        packed = nibbles[:, 0::2] | nibbles[:, 1::2] << 4
        return {"w": packed, "scale": stored(scale)}, w.float() * scale.float().repeat_interleave(GROUP, 0)
    w = (torch.randn(k, n) / k**0.5).to(dtype)
    return {"w": stored(w)}, w


def product(kind: str, transposed: bool, m: int, k: int, n: int) -> Case:
    weights, matrix = make_weights(kind, transposed, k, n)
    x = torch.randn(m, k, dtype=TYPES[activation_type(kind)])
    dense = matrix.to(x.dtype)
    inputs = {"x": x, **weights}
    library = "cuBLAS" if x.is_cuda else "PyTorch"
    peers = {
        f"{library} [k, n]": Peer(lambda x, w: x @ w, {"x": x, "w": dense}),
        f"{library} [n, k]": Peer(lambda x, w: F.linear(x, w), {"x": x, "w": dense.T.contiguous()}),
    }
    return Case(inputs, against_f64(lambda x, **_: x @ matrix.double(), inputs), peers)


def column_slice(tuning: Tuning, size: int) -> Case:
    """The middle third of a matrix, as splitting a fused qkv gives."""
    x = torch.randn(size, 3 * size, dtype=torch.bfloat16)[:, size : 2 * size]
    inputs = {"x": x, **make_weights("bf16", False, size, size)[0]}
    peers = {
        "ours, dense": Peer(tuning, inputs | {"x": x.contiguous()}),
        "cuBLAS" if x.is_cuda else "PyTorch": Peer(lambda x, w: x @ w),
    }
    return Case(inputs, against_f64(lambda x, w: x @ w, inputs), peers)


def accuracy(kind: str, transposed: bool, k: int, n: int) -> Case:
    weights, matrix = make_weights(kind, transposed, k, n)
    x = torch.randn(DECODE_BATCHES, k, dtype=TYPES[activation_type(kind)])

    def check(op: Operator) -> Verdict:
        reference = x.double() @ matrix.double()
        errors = torch.empty(DECODE_BATCHES)
        for m in range(1, DECODE_BATCHES + 1):
            # Other rows each time: an output left in recycled memory must not pass for a result.
            rows = torch.randperm(DECODE_BATCHES, device=x.device)[:m]
            errors[m - 1] = relative_error(op(x=x[rows], **weights)[0], reference[rows])
        return within(float(errors.max()), x.dtype, f" at worst, at m = {int(errors.argmax()) + 1}")

    return Case({"x": x, **weights}, check)


def gate_up(x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return F.silu(x @ gate) * (x @ up)


def gate_up_nk(x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return F.silu(F.linear(x, gate)) * F.linear(x, up)


def fused(transposed: bool, m: int, k: int, n: int) -> Case:
    plain = {"x": torch.randn(m, k).half()} | {name: (torch.randn(k, n) / k**0.5).half() for name in ("gate", "up")}
    turned = plain | {name: plain[name].T.contiguous() for name in ("gate", "up")}
    peers = {
        f"{name} {layout}": Peer(function, inputs, mode)
        for name, mode in (("eager", None), ("torch.compile", "max-autotune-no-cudagraphs"))
        for layout, function, inputs in (("[k, n]", gate_up, plain), ("[n, k]", gate_up_nk, turned))
    }
    function, inputs = (gate_up_nk, turned) if transposed else (gate_up, plain)
    return Case(inputs, against_f64(function, inputs), peers)


def make_rows(options: argparse.Namespace) -> list[Row]:
    def scaled(extent: int) -> int:
        return max(extent // 32 // GROUP, 1) * GROUP if options.small else extent

    def tuning(kind: str, transposed: bool, batches: str, k: int, n: int) -> Tuning:
        name = OPERATORS[kind] + ("_nk" if transposed else "")
        return Tuning(name, f"m={batches},k={k},n={n}", f"T={activation_type(kind)}")

    def row(name: str, kind: str, transposed: bool, sizes: tuple[int, int, int], up_to: int, target: float) -> Row:
        m, k, n = sizes[0], scaled(sizes[1]), scaled(sizes[2])
        batches = f"1..{up_to}" if m <= up_to and not options.each_size else str(m)
        build = functools.partial(product, kind, transposed, m, k, n)
        group = f"Llama 3 projections, {'[n, k]' if transposed else '[k, n]'}" if name.startswith("llama") else ""
        return Row(name, tuning(kind, transposed, batches, k, n), build, {"cuBLAS": target}, group)

    def in_layout(transposed: bool) -> Iterator[Row]:
        mark = "-nk" if transposed else ""
        k, n = scaled(11008), scaled(4096)
        for kind in OPERATORS:
            for m, targets in TARGETS.items():
                name = f"{kind}{mark}/m={m}"
                yield row(name, kind, transposed, (m, 11008, 4096), DECODE_BATCHES, targets.get(kind, 1.0))
            every_batch = tuning(kind, transposed, f"1..{DECODE_BATCHES}", k, n)
            yield Row(f"{kind}{mark}/accuracy", every_batch, functools.partial(accuracy, kind, transposed, k, n))
        for model, projections in LLAMAS.items():
            for (projection, sizes), m in itertools.product(projections.items(), (1, 32, 128, 512)):
                yield row(f"{model}{mark}/{projection}/m={m}", "f16", transposed, (m, *sizes), 512, 0.95)
        k, n = n, k
        operator = f"{Path(__file__).with_name('gate_up.tw')}:gate_up{'_nk' if transposed else ''}"
        build = functools.partial(fused, transposed, 16, k, n)
        yield Row(f"fused{mark}/m=16", Tuning(operator, f"m=16,k={k},n={n}", "T=f16"), build, {"torch.compile": 1.15})

    squares = [row(f"square/{size}", "bf16", False, (scaled(size), size, size), 0, 1.0) for size in (4096, 8192)]
    dense = squares[0].tuning
    sliced = Row("slice/4096", dense, functools.partial(column_slice, dense, scaled(4096)), {"ours, dense": 0.95})
    return [*in_layout(False), *squares, sliced, *in_layout(True)]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
