#!/usr/bin/env python3
"""Times f16 products of other shapes and forms than a Llama's, beside PyTorch's quickest call of cuBLAS for each."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from harness import runner
from harness.rows import Case, Peer, Row, Tuning, against_f64
from torch import Tensor

Function = Callable[..., Tensor]


def bias_gelu(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(F.linear(x, w, bias), approximate="tanh")


def in_one_kernel(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return torch._addmm_activation(bias, x, w.T, use_gelu=True)


# Each operator's inputs with their axes, and the PyTorch functions that equal it.
FORMS: dict[str, tuple[dict[str, str], list[Function]]] = {
    "matmul": ({"x": "mk", "w": "kn"}, [lambda x, w: x @ w]),
    "batched": ({"x": "bmk", "w": "bkn"}, [lambda x, w: x @ w]),
    "scores": ({"x": "bmk", "w": "bnk"}, [lambda x, w: x @ w.mT]),
    "weight_gradient": ({"x": "km", "w": "kn"}, [lambda x, w: x.T @ w]),
    "bias_gelu": ({"x": "mk", "w": "nk", "bias": "n"}, [bias_gelu, in_one_kernel]),
    "add_residual": (
        {"x": "mk", "w": "nk", "residual": "mn"},
        [lambda x, w, residual: F.linear(x, w) + residual, lambda x, w, residual: torch.addmm(residual, x, w.T)],
    ),
}
PROBLEMS = [
    ("matmul", {"m": 256, "k": 768, "n": 768}),
    ("matmul", {"m": 1000, "k": 1000, "n": 1000}),
    ("matmul", {"m": 2048, "k": 2048, "n": 2048}),
    ("matmul", {"m": 65536, "k": 256, "n": 128}),
    ("matmul", {"m": 256, "k": 65536, "n": 256}),
    ("matmul", {"m": 1024, "k": 768, "n": 50257}),
    ("batched", {"b": 32, "m": 1024, "k": 1024, "n": 128}),
    ("batched", {"b": 512, "m": 64, "k": 64, "n": 64}),
    ("scores", {"b": 32, "m": 1024, "k": 128, "n": 1024}),
    ("weight_gradient", {"m": 1024, "k": 8192, "n": 4096}),
    ("bias_gelu", {"m": 4096, "k": 1024, "n": 4096}),
    ("add_residual", {"m": 4096, "k": 4096, "n": 1024}),
]


def product(name: str, sizes: dict[str, int]) -> Case:
    axes, functions = FORMS[name]
    inputs = {tensor: torch.randn([sizes[axis] for axis in own]).half() for tensor, own in axes.items()}
    inputs["w"] /= sizes["k"] ** 0.5
    peers = {f"PyTorch {number}": Peer(function) for number, function in enumerate(functions, 1)}
    return Case(inputs, against_f64(functions[0], inputs), peers)


def make_rows(options: argparse.Namespace) -> list[Row]:
    def row(name: str, sizes: dict[str, int]) -> Row:
        label = f"{name}/{'x'.join(map(str, sizes.values()))}"
        if options.small:
            sizes = {axis: max(size // 64, 1) for axis, size in sizes.items()}
        operator = name if name == "matmul" else f"{Path(__file__).with_suffix('.tw')}:{name}"
        shape = ",".join(f"{axis}={size}" for axis, size in sizes.items())
        return Row(label, Tuning(operator, shape, "T=f16"), functools.partial(product, name, sizes), {"PyTorch": 1.0})

    return [row(name, sizes) for name, sizes in PROBLEMS]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
