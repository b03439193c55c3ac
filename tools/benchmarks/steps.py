#!/usr/bin/env python3
"""Times the small kernels of a model's step beside eager PyTorch and torch.compile."""

import argparse
from functools import partial

import torch
from harness import runner
from harness.library import Operator, Value
from harness.rows import Case, Row, Tuning, Verdict, eager_and_compiled, relative_error, within
from torch import Tensor

QUERY_HEADS, KEY_HEADS, WIDTH, PAGE = 32, 8, 128, 16


def norm_and_turn(x: Tensor, weight: Tensor, angles: Tensor, eps: float) -> Tensor:
    first, second = torch.nn.functional.rms_norm(x, x.shape[-1:], weight, eps).chunk(2, -1)
    cos, sin = angles[:, None].chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def qknorm_rope_append(
    q: Tensor, k: Tensor, v: Tensor, qw: Tensor, kw: Tensor, pos: Tensor, slot: Tensor, cs: Tensor, eps: float,
    kc: Tensor, vc: Tensor,
) -> Tensor:  # fmt: skip
    kc.flatten(0, 1)[slot] = norm_and_turn(k, kw, cs[pos], eps)
    vc.flatten(0, 1)[slot] = v
    return norm_and_turn(q, qw, cs[pos], eps)


def case(tokens: int, pages: int) -> Case:
    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=torch.bfloat16)

    angles = 6 * torch.rand(pages * PAGE, WIDTH // 2)
    tensors = {
        "q": normal(tokens, QUERY_HEADS, WIDTH),
        "k": normal(tokens, KEY_HEADS, WIDTH),
        "v": normal(tokens, KEY_HEADS, WIDTH),
        "qw": normal(WIDTH),
        "kw": normal(WIDTH),
        "pos": torch.arange(tokens, dtype=torch.int32),
        "slot": torch.randperm(pages * PAGE, dtype=torch.int32)[:tokens].clone(),
        "cs": torch.cat([angles.cos(), angles.sin()], -1),
        "kc": torch.zeros(pages, PAGE, KEY_HEADS, WIDTH, dtype=torch.bfloat16),
        "vc": torch.zeros(pages, PAGE, KEY_HEADS, WIDTH, dtype=torch.bfloat16),
    }
    inputs: dict[str, Value] = {**tensors, "eps": 1e-6}

    def check(op: Operator) -> Verdict:
        wide = {name: value.double() if value.is_floating_point() else value for name, value in tensors.items()}
        queries = qknorm_rope_append(**wide, eps=1e-6)
        errors = map(relative_error, op(**inputs), (wide["kc"], wide["vc"], queries))
        return within(max(errors), torch.bfloat16)

    return Case(inputs, check, eager_and_compiled(qknorm_rope_append))


def make_rows(options: argparse.Namespace) -> list[Row]:
    def row(tokens: int) -> Row:
        name = f"qknorm_rope_append/{tokens}"
        tokens, pages = (min(tokens, 20), 2) if options.small else (tokens, 512)
        shape = f"t={tokens},hq={QUERY_HEADS},hk={KEY_HEADS},d={WIDTH},maxpos={pages * PAGE},pages={pages},ps={PAGE}"
        tuning = Tuning("qknorm_rope_append", shape, "T=bf16")
        return Row(name, tuning, partial(case, tokens, pages), {"eager": 1.0, "torch.compile": 1.0})

    return [row(tokens) for tokens in (16, 512, 4096)]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
