#!/usr/bin/env python3
"""Times scans, a selective scan and norms over few long rows, from scans.tw, beside PyTorch."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from harness import runner
from harness.rows import Case, Peer, Row, Tuning, against_f64, eager_and_compiled
from torch import Tensor
from torch.nn import functional

SOURCE = Path(__file__).with_name("scans.tw")

Inputs = dict[str, Tensor]


def running_sum(x: Tensor) -> Tensor:
    return x.cumsum(1)


def running_sum_down(x: Tensor) -> Tensor:
    return x.cumsum(0)


def running_sum_back(x: Tensor) -> Tensor:
    return x.flip(1).cumsum(1).flip(1)


def running_product(x: Tensor) -> Tensor:
    return x.cumprod(1)


def running_max(x: Tensor) -> Tensor:
    return x.cummax(1).values


def running_log_sum_exp(x: Tensor) -> Tensor:
    return x.logcumsumexp(1)


def long_softmax(x: Tensor) -> Tensor:
    return x.softmax(1)


def mamba_scan(u: Tensor, dt: Tensor, **weights: Tensor) -> Tensor:
    """PyTorch has no such operator, so this takes a turn at a time."""
    state = weights["A"].new_zeros(*u.shape[:2], weights["A"].shape[1])
    turns = []
    for t in range(u.shape[2]):
        step = dt[:, :, t, None]
        state = torch.exp(step * weights["A"]) * state + step * weights["B"][:, None, :, t] * u[:, :, t, None]
        turns.append((state * weights["C"][:, None, :, t]).sum(-1))
    return torch.stack(turns, -1) + weights["D"][:, None] * u


def image_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[1:], gain, bias)


def eight_group_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return functional.group_norm(x, 8, gain, bias)


def batch_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, gain, bias, training=True)


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16)


def matrix(m: int, n: int) -> Inputs:
    return {"x": normal(m, n)}


def factors(m: int, n: int) -> Inputs:
    return {"x": 1 + normal(m, n) / 100}


def sequences(b: int, d: int, length: int, n: int) -> Inputs:
    weights = {"A": -torch.rand(d, n), "B": normal(b, n, length), "C": normal(b, n, length), "D": torch.randn(d)}
    return {"u": normal(b, d, length), "dt": normal(b, d, length).abs(), **weights}


def images_with_pixel_weights(*shape: int) -> Inputs:
    return {"x": normal(*shape), "gain": normal(*shape[1:]), "bias": normal(*shape[1:])}


def images(*shape: int) -> Inputs:
    return {"x": normal(*shape), "gain": normal(shape[1]), "bias": normal(shape[1])}


# The function, its inputs, and the names and values of its sizes.
ROWS: list[tuple[Callable[..., Tensor], Callable[..., Inputs], str, tuple[int, ...]]] = [
    (running_sum, matrix, "mn", (1024, 32768)),
    (running_sum, matrix, "mn", (65536, 512)),
    (running_sum, matrix, "mn", (4, 2**23)),
    (running_sum_down, matrix, "mn", (4096, 8192)),
    (running_sum_back, matrix, "mn", (1024, 32768)),
    (running_product, factors, "mn", (1024, 32768)),
    (running_max, matrix, "mn", (1024, 32768)),
    (running_log_sum_exp, matrix, "mn", (1024, 32768)),
    (mamba_scan, sequences, "bdln", (8, 2048, 2048, 16)),
    (mamba_scan, sequences, "bdln", (1, 1536, 4096, 16)),
    (image_norm, images_with_pixel_weights, "bchw", (8, 64, 256, 256)),
    (eight_group_norm, images, "bchw", (2, 64, 512, 512)),
    (batch_norm, images, "bchw", (16, 16, 384, 384)),
    (long_softmax, matrix, "mn", (8, 2**22)),
]


def case(function: Callable[..., Tensor], make_inputs: Callable[..., Inputs], sizes: tuple[int, ...]) -> Case:
    inputs = make_inputs(*sizes)
    # Compiling thousands of turns takes too long, so one pass over the same tensors stands beside the selective scan.
    one_pass = {"one pass": Peer(lambda u, dt, **_: u * dt)}
    return Case(
        inputs, against_f64(function, inputs), one_pass if function is mamba_scan else eager_and_compiled(function)
    )


def make_rows(options: argparse.Namespace) -> list[Row]:
    rows = []
    for function, make_inputs, names, full in ROWS:
        sizes = tuple(min(size, 16) for size in full) if options.small else full
        shape = ",".join(f"{name}={size}" for name, size in zip(names, sizes, strict=True))
        is_selective = function is mamba_scan
        tuning = Tuning(f"{SOURCE}:{function.__name__}", shape)
        name = f"{function.__name__}/{'x'.join(map(str, full))}"
        targets = {} if is_selective else {"eager": 1.0, "torch.compile": 1.0}
        rows.append(Row(name, tuning, partial(case, function, make_inputs, sizes), targets, warms_up=not is_selective))
    return rows


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
