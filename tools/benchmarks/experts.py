#!/usr/bin/env python3
"""Times the products of experts.tw, whose weights data chooses, in bf16 beside torch._grouped_mm."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from harness import runner
from harness.library import Operator, Value
from harness.rows import Case, Peer, Row, Tuning, Verdict, relative_error, within
from torch import Tensor

SOURCE = Path(__file__).with_suffix(".tw")
PEER = "_grouped_mm"


def random(*shape: int, scale: float = 1.0) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16).mul_(scale)


def ends_of(in_order: Tensor, count: int) -> Tensor:
    experts = torch.arange(count, dtype=in_order.dtype, device=in_order.device)
    return torch.searchsorted(in_order, experts, right=True, out_int32=True)


def grouped(x: Tensor, w: Tensor, ends: Tensor) -> Tensor:
    return torch._grouped_mm(x, w.mT, ends)


def sorted_and_grouped(x: Tensor, w: Tensor, expert: Tensor) -> Tensor:
    in_order, order = expert.sort()
    rows = grouped(x[order], w, ends_of(in_order, len(w)))
    return torch.empty_like(rows).index_copy_(0, order, rows)


def grouped_gradient(x: Tensor, w: Tensor, ends: Tensor, d_y: Tensor) -> tuple[Tensor, Tensor]:
    return torch._grouped_mm(d_y, w, ends), torch._grouped_mm(d_y.T, x, ends)


def eager_layer(x: Tensor, w1: Tensor, w2: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    in_order, order = ids.flatten().sort()
    ends = ends_of(in_order, len(w1))
    gate, up = grouped(x[order // ids.shape[1]], w1, ends).chunk(2, -1)
    rows = grouped(F.silu(gate) * up, w2, ends)
    unsorted = torch.empty_like(rows).index_copy_(0, order, rows).view(*ids.shape, -1)
    return (unsorted * weights.to(x.dtype)[..., None]).sum(1)


def exactly(x: Tensor, w: Tensor, expert: Tensor) -> Tensor:
    y = x.new_zeros(len(x), w.shape[1], dtype=torch.float64)
    for number, matrix in enumerate(w):
        y[expert == number] = x[expert == number].double() @ matrix.double().T
    return y


def product(form: str, m: int, e: int, k: int, n: int) -> Case:
    x, w, expert = random(m, k), random(e, n, k, scale=k**-0.5), torch.randint(e, (m,), dtype=torch.int32)
    if form != "shuffled":
        expert = expert.sort().values
    with_ends: dict[str, Value] = {"x": x, "w": w, "ends": ends_of(expert, e)}
    inputs: dict[str, Value] = with_ends if form == "ends" else {"x": x, "w": w, "expert": expert}

    def check(op: Operator) -> Verdict:
        return within(relative_error(op(**inputs)[0], exactly(x, w, expert)), x.dtype)

    return Case(inputs, check, {PEER: Peer(sorted_and_grouped) if form == "shuffled" else Peer(grouped, with_ends)})


def gradient(m: int, e: int, k: int, n: int) -> Case:
    x, w, d_y = random(m, k), random(e, n, k, scale=k**-0.5), random(m, n)
    expert = torch.randint(e, (m,), dtype=torch.int32).sort().values
    inputs: dict[str, Value] = {"x": x, "w": w, "expert": expert, "d_y": d_y}

    def check(op: Operator) -> Verdict:
        d_x, d_w = op(**inputs)
        errors = [relative_error(d_x, exactly(d_y, w.mT, expert))]
        for rows, result in ((expert == 0, d_w[0]), (expert == e - 1, d_w[-1])):
            errors.append(relative_error(result, d_y[rows].double().T @ x[rows].double()))
        return within(max(errors), x.dtype)

    return Case(inputs, check, {PEER: Peer(grouped_gradient, {"x": x, "w": w, "ends": ends_of(expert, e), "d_y": d_y})})


def layer(t: int, h: int, f: int, e: int, k: int) -> Case:
    x, w1, w2 = random(t, h), random(e, 2 * f, h, scale=h**-0.5), random(e, h, f, scale=f**-0.5)
    top, ids = torch.randn(t, e).topk(k)
    weights = top.softmax(-1)
    inputs: dict[str, Value] = {"x": x, "w1": w1, "w2": w2, "ids": ids.int(), "weights": weights}

    def check(op: Operator) -> Verdict:
        gate, up = exactly(x.repeat_interleave(k, 0), w1, ids.flatten()).chunk(2, -1)
        rows = exactly((F.silu(gate) * up).to(x.dtype), w2, ids.flatten()).view(t, k, h)
        return within(relative_error(op(**inputs)[0], (rows * weights[..., None]).sum(1)), x.dtype)

    return Case(inputs, check, {PEER: Peer(eager_layer)})


def make_rows(options: argparse.Namespace) -> list[Row]:
    def row(name: str, operator: str, build: Callable[..., Case], target: float, **sizes: int) -> Row:
        label = f"{name}/{'x'.join(map(str, sizes.values()))}"
        if options.small:
            sizes = {axis: min(size, 8 if axis == "e" else 64) for axis, size in sizes.items()}
        shape = ",".join(f"{axis}={size}" for axis, size in sizes.items())
        given = ("expert",) if name in ("sorted", "gradient") else ()
        tuning = Tuning(f"{SOURCE}:{operator}", shape, "T=bf16", given, apart="-shuffled" * (name == "shuffled"))
        return Row(label, tuning, partial(build, **sizes), {PEER: target})

    few, many, wide = (
        {"m": m, "e": e, "k": k, "n": n}
        for m, e, k, n in ((256, 128, 2048, 1536), (32768, 128, 2048, 1536), (8192, 8, 4096, 14336))
    )
    return [
        *(
            row(form, operator, partial(product, form), target, **sizes)
            for form, operator in (("sorted", "experts"), ("ends", "from_ends"))
            for sizes, target in ((few, 1.05), (many, 1.1), (wide, 1.0))
        ),
        row("shuffled", "experts", partial(product, "shuffled"), 1.0, **many),
        row("gradient", "experts.grad", gradient, 1.0, **many),
        *(
            row("moe_ffn", "moe_ffn", layer, target, t=t, h=2048, f=768, e=128, k=8)
            for t, target in ((16, 1.2), (512, 1.35), (4096, 1.9))
        ),
    ]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
