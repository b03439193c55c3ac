#!/usr/bin/env python3
"""Times products in f32, TF32 and f64, with their operands in each layout, beside cuBLAS."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

import torch
from harness import runner
from harness.rows import TYPES, Case, Peer, Row, Tuning, against_f64
from torch import Tensor

# The axes of each operator's inputs, and its product in PyTorch.
FORMS: dict[str, tuple[str, str, Callable[[Tensor, Tensor], Tensor]]] = {
    "matmul_nk": ("mk", "nk", lambda x, w: x @ w.T),
    "matmul": ("mk", "kn", lambda x, w: x @ w),
    "transposed": ("km", "kn", lambda x, w: x.T @ w),
}
TARGETS = {"f32": 0.9, "tf32": 0.95, "f64": 0.85}
PROBLEMS = [
    *((form, (4096, 4096, 4096)) for form in FORMS),
    ("matmul_nk", (1000, 1000, 1000)),
    ("matmul_nk", (32, 4096, 4096)),
    ("matmul", (256, 65536, 256)),
]


def rounded_to_tf32(x: Tensor) -> Tensor:
    bits = x.float().view(torch.int32)
    return ((bits + 0xFFF + (bits >> 13 & 1)) & -0x2000).view(torch.float32).to(x.dtype)


def product(precision: str, form: str, sizes: dict[str, int]) -> Case:
    *axes, multiply = FORMS[form]
    dtype = TYPES[precision.removeprefix("t")]
    x, w = (torch.randn([sizes[axis] for axis in own], dtype=dtype) for own in axes)
    inputs = {"x": x, "w": w / sizes["k"] ** 0.5}

    def in_cublas(x: Tensor, w: Tensor) -> Tensor:
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        return multiply(x, w)

    def reference(x: Tensor, w: Tensor) -> Tensor:
        return multiply(rounded_to_tf32(x), rounded_to_tf32(w)) if precision == "tf32" else multiply(x, w)

    return Case(inputs, against_f64(reference, inputs), {"cuBLAS": Peer(in_cublas)})


def make_rows(options: argparse.Namespace) -> list[Row]:
    def row(precision: str, form: str, lengths: tuple[int, int, int]) -> Row:
        sizes = {axis: max(size // 64, 1) if options.small else size for axis, size in zip("mkn", lengths, strict=True)}
        name = f"tf32_{form}" if precision == "tf32" else form
        operator = name if name.startswith("matmul") else f"{Path(__file__).with_suffix('.tw')}:{name}"
        shape = ",".join(f"{axis}={size}" for axis, size in sizes.items())
        return Row(
            f"{precision}/{form}/{'x'.join(map(str, lengths))}",
            Tuning(operator, shape, f"T={precision.removeprefix('t')}"),
            functools.partial(product, precision, form, sizes),
            {"cuBLAS": TARGETS[precision]},
        )

    return [row(precision, form, lengths) for precision in TARGETS for form, lengths in PROBLEMS]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
