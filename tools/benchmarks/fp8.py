#!/usr/bin/env python3
"""Times FP8 products with scales for a tensor, a row or a block, beside torch._scaled_mm."""

import argparse
import functools

import torch
from harness import runner
from harness.library import Operator
from harness.rows import Case, Peer, Row, Tuning, Verdict, relative_error, within
from torch import Tensor

K, N, BLOCK = 7168, 4096, 128
OPERATORS = {"tensor": "scaled_matmul", "row": "row_scaled_matmul", "block": "block_scaled_matmul"}
# At m = 16, 128 and 4096.
TARGETS = {"tensor": (1.3, 1.05, 1.0), "row": (1.0, 1.0, 1.0), "block": (1.4, 1.3, 1.0)}


def scaled_mm(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
    # With fewer than two axes, a scale is for a tensor or for each row.
    if x_scale.dim() == 1:
        x_scale, w_scale = x_scale[:, None], w_scale[:, None]
    return torch._scaled_mm(x, w.T, x_scale, w_scale.t(), out_dtype=torch.bfloat16)


def dequantised(values: Tensor, scale: Tensor) -> Tensor:
    scale = scale[:, None] if scale.dim() == 1 else scale
    for axis, extent in enumerate(scale.shape):
        scale = scale.repeat_interleave(values.shape[axis] // extent, axis)
    return values.double() * scale


def product(scaling: str, m: int, k: int, n: int) -> Case:
    shapes = {"tensor": ((), ()), "row": ((m,), (n,)), "block": ((m, k // BLOCK), (n // BLOCK, k // BLOCK))}
    x, w = (torch.randn(rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
    x_scale, w_scale = (torch.rand(shape) + 0.5 for shape in shapes[scaling])
    inputs = {"x": x, "w": w, "x_scale": x_scale, "w_scale": w_scale}

    def check(op: Operator) -> Verdict:
        (y,) = op(**inputs)
        return within(relative_error(y, dequantised(x, x_scale) @ dequantised(w, w_scale).T), y.dtype)

    # cuBLAS takes the activations' block scales only with m contiguous.
    theirs = inputs | {"x_scale": x_scale.t().contiguous().t()}
    return Case(inputs, check, {"_scaled_mm": Peer(scaled_mm, theirs)} if x.is_cuda else {})


def make_rows(options: argparse.Namespace) -> list[Row]:
    def row(scaling: str, m: int, target: float) -> Row:
        sizes = (max(m // 256, 1), 2 * BLOCK, BLOCK) if options.small else (m, K, N)
        tuning = Tuning(OPERATORS[scaling], "m={},k={},n={}".format(*sizes), "T=bf16")
        return Row(f"{scaling}/{m}", tuning, functools.partial(product, scaling, *sizes), {"_scaled_mm": target})

    return [row(name, m, least) for name in OPERATORS for m, least in zip((16, 128, 4096), TARGETS[name], strict=True)]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
