#!/usr/bin/env python3
"""Times the layers of layers.tw, none of them built in, beside eager PyTorch and torch.compile."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from harness import runner
from harness.rows import TYPES, Case, Row, Tuning, against_f64, eager_and_compiled
from torch import Tensor


def int8_linear(x: Tensor, w: Tensor, row: Tensor, column: Tensor) -> Tensor:
    return (torch._int_mm(x, w.T) * row[:, None] * column).to(
        torch.float16 if row.dtype == torch.float32 else row.dtype
    )


def f32_linear(x: Tensor, w: Tensor) -> Tensor:
    return x @ w


def small_products(x: Tensor, w: Tensor) -> Tensor:
    return (x[..., None] * w[:, None]).sum(2)


def convolution(x: Tensor, kernel: Tensor) -> Tensor:
    return F.conv2d(x.permute(0, 3, 1, 2), kernel.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q[None], k[None], v[None])[0]


def batch_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.batch_norm(x, None, None, weight, training=True)


def group_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.group_norm(x, len(weight) // 8, weight)


def scale_groups(x: Tensor) -> Tensor:
    groups = x.view(len(x), -1, 128)
    return (groups / groups.abs().amax(-1, keepdim=True)).view_as(x)


def prefix_sum(x: Tensor) -> Tensor:
    return x.cumsum(-1)


def cross_entropy(x: Tensor, label: Tensor) -> Tensor:
    return F.cross_entropy(x.to(torch.promote_types(x.dtype, torch.float32)), label, reduction="none")


# Each operator's peer, and its inputs' types and axes. An axis is a size's name or a digit.
FORMS: dict[str, tuple[Callable[..., Tensor], dict[str, str]]] = {
    "int8_linear": (int8_linear, {"x": "i8 mk", "w": "i8 nk", "row": "scale m", "column": "scale n"}),
    "f32_linear": (f32_linear, {"x": "f32 mk", "w": "f32 kn"}),
    "small_products": (small_products, {"x": "f32 b44", "w": "f32 b44"}),
    "convolution": (convolution, {"x": "f16 bhwc", "kernel": "f16 o33c"}),
    "self_attention": (attention, {"q": "f16 hsd", "k": "f16 hsd", "v": "f16 hsd"}),
    "batch_norm": (batch_norm, {"x": "f16 bchw", "weight": "f32 c"}),
    "batch_norm_1d": (batch_norm, {"x": "f16 mc", "weight": "f32 c"}),
    "group_norm": (group_norm, {"x": "f16 bchw", "weight": "f16 c"}),
    "scale_groups": (scale_groups, {"x": "f16 mn"}),
    "prefix_sum": (prefix_sum, {"x": "f32 mn"}),
    "cross_entropy": (cross_entropy, {"x": "bf16 mn", "label": "label m"}),
}
PROBLEMS = [
    *(("int8_linear", {"m": m, "k": 4096, "n": 4096}) for m in (32, 512, 4096)),
    ("f32_linear", {"m": 2048, "k": 2048, "n": 2048}),
    ("small_products", {"b": 262144}),
    ("convolution", {"b": 8, "h": 56, "w": 56, "c": 64, "o": 64}),
    ("self_attention", {"h": 16, "s": 1024, "d": 64}),
    ("batch_norm", {"b": 32, "c": 256, "h": 56, "w": 56}),
    ("batch_norm_1d", {"m": 65536, "c": 256}),
    ("group_norm", {"b": 16, "c": 256, "h": 64, "w": 64}),
    ("scale_groups", {"m": 4096, "n": 4096}),
    ("prefix_sum", {"m": 4096, "n": 4096}),
    ("cross_entropy", {"m": 1024, "n": 50257}),
]


def random_input(description: str, sizes: dict[str, int]) -> Tensor:
    kind, axes = description.split()
    shape = [int(axis) if axis.isdigit() else sizes[axis] for axis in axes]
    if kind == "i8":
        return torch.randint(-127, 128, shape, dtype=torch.int8)
    if kind == "label":
        return torch.randint(sizes["n"], shape)
    return torch.rand(shape) / 127 if kind == "scale" else torch.randn(shape, dtype=TYPES[kind])


def layer(name: str, sizes: dict[str, int]) -> Case:
    function, descriptions = FORMS[name]
    inputs = {tensor: random_input(description, sizes) for tensor, description in descriptions.items()}
    return Case(inputs, against_f64(function, inputs), eager_and_compiled(function))


def make_rows(options: argparse.Namespace) -> list[Row]:
    def row(name: str, sizes: dict[str, int]) -> Row:
        label = f"{name}/{'x'.join(map(str, sizes.values()))}"
        if options.small:
            sizes = {axis: min(size, 128 if axis == "n" else 24) for axis, size in sizes.items()}
        shape = ",".join(f"{axis}={size}" for axis, size in sizes.items())
        tuning = Tuning(f"{Path(__file__).with_suffix('.tw')}:{name}", shape)
        targets = {"eager": 1.0, "torch.compile": 1.0}
        return Row(label, tuning, functools.partial(layer, name, sizes), targets, warms_up=True)

    return [row(name, sizes) for name, sizes in PROBLEMS]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
