#!/usr/bin/env python3
"""Times top-k, sorts and a router, from ranking.tw, beside PyTorch."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from harness import runner
from harness.library import Operator, Value
from harness.rows import TYPES, Case, Peer, Row, Tuning, Verdict, relative_error, within
from torch import Tensor

SOURCE = Path(__file__).with_name("ranking.tw")

Ranker = Callable[[Tensor, int], tuple[Tensor, Tensor]]


def top_k(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    return torch.topk(x, k)


def sort(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    values, indices = torch.sort(x, descending=True, stable=True)
    return values[:, :k], indices[:, :k]


def router(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    top, indices = torch.topk(torch.softmax(x, -1, dtype=torch.float32), k)
    return top / top.sum(-1, keepdim=True), indices


# The function, the type, m, n, k, and the least speed over PyTorch's.
ROWS: list[tuple[Ranker, str, int, int, int, float]] = [
    (top_k, "f32", 32, 151936, 50, 2.0),
    (top_k, "bf16", 1, 151936, 50, 1.0),
    (top_k, "f32", 4096, 4096, 32, 1.0),
    (top_k, "f32", 32, 131072, 2048, 1.0),
    (router, "bf16", 16, 128, 8, 1.0),
    (router, "bf16", 4096, 128, 8, 1.0),
    (sort, "f32", 16384, 128, 128, 1.0),
    (sort, "f32", 1024, 4096, 4096, 1.0),
    (sort, "f32", 32, 151936, 151936, 1.0),
]


def case(function: Ranker, dtype: torch.dtype, m: int, n: int, k: int) -> Case:
    x = torch.randn(m, n, dtype=dtype)
    inputs: dict[str, Value] = {"x": x} if function is sort else {"x": x, "k": k}

    def check(op: Operator) -> Verdict:
        values, indices = op(**inputs)
        # Only a stable sort says which of two equal terms comes first.
        sorted_values, sorted_indices = sort(x, k)
        if not torch.equal(indices, sorted_indices):
            return Verdict(False, "the indices differ")
        if function is router:
            return within(relative_error(values, torch.softmax(sorted_values.double(), -1)), values.dtype)
        is_equal = torch.equal(values, sorted_values)
        return Verdict(is_equal, "bit for bit" if is_equal else "the values differ")

    return Case(inputs, check, {"eager": Peer(lambda x: function(x, k), {"x": x})})


def make_rows(options: argparse.Namespace) -> list[Row]:
    def row(function: Ranker, type_name: str, m: int, n: int, k: int, target: float) -> Row:
        name = f"{function.__name__}/{m}x{n}" + ("" if function is sort else f"/{k}")
        if options.small:
            m, n, k = min(m, 3), min(n, 300), min(k, 300)
        shape = f"m={m},n={n}" + ("" if function is sort else f",k={k}")
        tuning = Tuning(f"{SOURCE}:{function.__name__}", shape, f"T={type_name}")
        return Row(name, tuning, partial(case, function, TYPES[type_name], m, n, k), {"eager": target})

    return [row(*each) for each in ROWS]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
