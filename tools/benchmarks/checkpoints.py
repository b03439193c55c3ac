#!/usr/bin/env python3
"""Times products with quantised weights as checkpoints store them, beside cuBLAS with 16-bit weights."""

import argparse
import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from harness import runner
from harness.rows import TYPES, Case, Peer, Row, Tuning, against_f64
from torch import Tensor

GROUP = 128
IN_ORDER = list(range(8))
AWQ_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]

# Our weight inputs, and the [k, n] matrix that they stand for.
Weights = tuple[dict[str, Tensor], Tensor]


def packed(rows: int, columns: int, nibbles: list[int] = IN_ORDER) -> tuple[Tensor, Tensor]:
    """Random words along the last axis, and their codes."""
    words = torch.randint(-(2**31), 2**31, (rows, columns // 8), dtype=torch.int32)
    return words, (words[..., None] >> 4 * torch.tensor(nibbles) & 15).flatten(1).float()


def group_scales(k: int, n: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """With each row's group."""
    return ((torch.rand(k // GROUP, n) + 0.5) / (7 * k**0.5)).to(dtype), torch.arange(k) // GROUP


def gptq(k: int, n: int, dtype: torch.dtype, order: str = "") -> Weights:
    (words, codes), (qzeros, zeros), (scales, groups) = packed(n, k), packed(k // GROUP, n), group_scales(k, n, dtype)
    shuffle = torch.randperm(k)
    groups = groups[shuffle] if order == "stored" else groups
    qweight, matrix = words.T.contiguous(), (codes.T - zeros[groups] - 1) * scales[groups]
    sides = {"qzeros": qzeros, "scales": scales}
    if order == "sorted":
        return {"sorted": qweight, **sides, "order": shuffle.int()}, matrix[shuffle.argsort()]
    return {"qweight": qweight, **sides} | ({"g_idx": groups.int()} if order else {}), matrix


def awq(k: int, n: int, dtype: torch.dtype) -> Weights:
    (qweight, codes), (qzeros, zeros) = packed(k, n, AWQ_NIBBLES), packed(k // GROUP, n, AWQ_NIBBLES)
    scales, groups = group_scales(k, n, dtype)
    return {"qweight": qweight, "qzeros": qzeros, "scales": scales}, (codes - zeros[groups]) * scales[groups]


def compressed(k: int, n: int, dtype: torch.dtype) -> Weights:
    (words, codes), (scales, groups) = packed(n, k), group_scales(k, n, dtype)
    return {"weight_packed": words, "weight_scale": scales.T.contiguous()}, (codes.T - 8) * scales[groups]


def mxfp4(k: int, n: int, _: torch.dtype) -> Weights:
    words, codes = packed(n, k)
    scales = torch.randint(117, 122, (n, k // 32), dtype=torch.uint8)
    values = torch.tensor(E2M1 + [-value for value in E2M1])[codes.long()]
    matrix = values * torch.exp2(scales.float() - 127).repeat_interleave(32, 1)
    return {"blocks": words.view(torch.uint8).view(n, k // 32, 16), "scales": scales}, matrix.T


def fp8_blocks(k: int, n: int, _: torch.dtype) -> Weights:
    weight = (torch.randn(n, k) * 64).clamp(-448, 448).to(torch.float8_e4m3fn)
    scales = (torch.rand(n // GROUP, k // GROUP) + 0.5) / (64 * k**0.5)
    matrix = weight.float() * scales.repeat_interleave(GROUP, 0).repeat_interleave(GROUP, 1)
    return {"weight": weight.view(torch.uint8), "weight_scale_inv": scales}, matrix.T


Maker = Callable[[int, int, torch.dtype], Weights]

# Each format's operator, activations and weights, and its least speed over cuBLAS at m = 16.
FORMATS: dict[str, tuple[str, str, Maker, float]] = {
    "gptq": ("gptq_linear", "f16", gptq, 2.7),
    "gptq-sorted": ("gptq_sorted_linear", "f16", functools.partial(gptq, order="sorted"), 2.4),
    "gptq-act-order": ("gptq_act_order_linear", "f16", functools.partial(gptq, order="stored"), 1.0),
    "awq": ("awq_linear", "f16", awq, 2.7),
    "compressed": ("compressed_int4_linear", "f16", compressed, 2.7),
    "mxfp4": ("mxfp4_linear", "bf16", mxfp4, 2.7),
    "fp8-blocks": ("fp8_block_linear", "bf16", fp8_blocks, 1.7),
}


def product(make: Maker, dtype: torch.dtype, m: int, k: int, n: int) -> Case:
    weights, matrix = make(k, n, dtype)
    x, dense = torch.randn(m, k, dtype=dtype), matrix.to(dtype).contiguous()
    library = "cuBLAS" if x.is_cuda else "PyTorch"
    peers = {
        f"{library} [k, n]": Peer(lambda x, w: x @ w, {"x": x, "w": dense}),
        f"{library} [n, k]": Peer(lambda x, w: F.linear(x, w), {"x": x, "w": dense.T.contiguous()}),
    }
    inputs = {"x": x, **weights}
    return Case(inputs, against_f64(lambda x, **_: x @ matrix.double(), inputs), peers)


def make_rows(options: argparse.Namespace) -> list[Row]:
    k, n = (256, 128) if options.small else (4096, 14336)

    def row(name: str, m: int) -> Row:
        operator, kind, make, target = FORMATS[name]
        groups = f",g={k // GROUP}" if name == "gptq-act-order" else ""
        tuning = Tuning(operator, f"m={m},k={k},n={n}{groups}", f"T={kind}")
        build = functools.partial(product, make, TYPES[kind], m, k, n)
        return Row(f"{name}/m={m}", tuning, build, {"cuBLAS": target} if m == 16 else {})

    return [row(name, m) for name in FORMATS for m in (1, 16, 128, 2048)]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
