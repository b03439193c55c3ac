#!/usr/bin/env python3
"""Times products in f32, TF32 and f64, with their operands in each layout, beside cuBLAS."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

import torch
from harness import runner
from harness.library import Operator
from harness.rows import TYPES, Case, Peer, Row, Tuning, Verdict, against_f64, relative_error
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
    bits = x.view(torch.int32)
    return ((bits + 0xFFF + (bits >> 13 & 1)) & -0x2000).view(torch.float32)


def product(precision: str, form: str, sizes: dict[str, int]) -> Case:
    *axes, multiply = FORMS[form]
    dtype = TYPES[precision.removeprefix("t")]
    x, w = (torch.randn([sizes[axis] for axis in own], dtype=dtype) for own in axes)
    inputs = {"x": x, "w": w / sizes["k"] ** 0.5}

    def in_cublas(x: Tensor, w: Tensor) -> Tensor:
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        return multiply(x, w)

    def check_tf32(op: Operator) -> Verdict:
        # Tensor cores cut their sums off, which costs more than f32's rounding. Operands cut off would cost over 5e-4.
        (y,) = op(**inputs)
        error = relative_error(y, multiply(*(rounded_to_tf32(operand).double() for operand in inputs.values())))
        return Verdict(error < 2e-4, f"error {error:.1e}")

    return Case(
        inputs, check_tf32 if precision == "tf32" else against_f64(multiply, inputs), {"cuBLAS": Peer(in_cublas)}
    )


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
