"""The distinct layers of models for images, audio and diffusion, forward and backward.

Plain convolutions are in convolutions.py.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from workloads.convolutions import convolution
from workloads.workload import Function, Workload, in_category


def squeeze_excite(x: Tensor, down: Tensor, up: Tensor) -> Tensor:
    return x * torch.sigmoid(F.linear(F.silu(F.linear(x.mean((2, 3)), down)), up))[..., None, None]


def batch_norm_add_relu(x: Tensor, weight: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return F.relu(F.batch_norm(x, None, None, weight, bias, training=True) + skip)


def channel_shuffle(a: Tensor, b: Tensor) -> Tensor:
    return torch.stack([a, b], 2).flatten(1, 2)


def layer_norm_2d(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x.movedim(1, -1), weight.shape, weight, bias).movedim(-1, 1).contiguous()


def global_response_norm(x: Tensor, gain: Tensor) -> Tensor:
    norms = x.norm(dim=(1, 2), keepdim=True)
    return gain * x * norms / (norms.mean(-1, keepdim=True) + 1e-6) + x


def shifted_windows(x: Tensor) -> Tensor:
    x = torch.roll(x, (-4, -4), (1, 2))
    return x.unflatten(2, (-1, 8)).unflatten(1, (-1, 8)).transpose(2, 3).reshape(-1, 64, x.shape[-1])


def window_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    return (q @ k.mT * 32**-0.5 + bias).softmax(-1) @ v


def patch_merging(x: Tensor, weight: Tensor) -> Tensor:
    x = torch.cat([x[:, 0::2, 0::2], x[:, 1::2, 0::2], x[:, 0::2, 1::2], x[:, 1::2, 1::2]], -1)
    return F.linear(F.layer_norm(x, x.shape[-1:]), weight)


def packed_attention(qkv: Tensor) -> Tensor:
    q, k, v = qkv.unflatten(-1, (3, 12, 64)).permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def snake(x: Tensor, alpha: Tensor) -> Tensor:
    return x + torch.sin(alpha * x) ** 2 / alpha


def gated_activation(x: Tensor) -> Tensor:
    a, b = x.chunk(2, 1)
    return torch.tanh(a) * torch.sigmoid(b)


def lstm_cell(x: Tensor, h: Tensor, c: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    i, f, g, o = (F.linear(torch.cat([x, h], 1), weight) / 32).chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def weight_norm(v: Tensor, gain: Tensor) -> Tensor:
    return v * (gain / v.norm(dim=(1, 2), keepdim=True))


def geglu(x: Tensor, weight: Tensor) -> Tensor:
    value, gate = F.linear(x, weight).chunk(2, -1)
    return value * F.gelu(gate)


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:]) * (1 + scale[:, None]) + shift[:, None]


def upsample_convolve(x: Tensor, weight: Tensor) -> Tensor:
    return F.conv2d(F.interpolate(x, scale_factor=2.0), weight, padding=1)


def skip_convolve(x: Tensor, skip: Tensor, weight: Tensor) -> Tensor:
    return F.conv2d(torch.cat([x, skip], 1), weight, padding=1)


def _group_norm_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.silu(F.group_norm(x, 32, weight, bias))


_FAMILIES: dict[str, dict[str, tuple[Function, str]]] = {
    "torchvision": {
        "batch-norm-add-relu": (batch_norm_add_relu, "~64 256 ~56 ~56, 256, 256, ~64 256 ~56 ~56"),
        "batch-norm-7x7": (batch_norm_add_relu, "~64 2048 7 7, 2048, 2048, ~64 2048 7 7"),
        "max-pool": (lambda x: F.max_pool2d(x, 3, 2, 1), "~64 64 ~112 ~112"),
        "max-pool-2x2": (lambda x: F.max_pool2d(x, 2), "~32 128 ~112 ~112"),
        "average-pool": (lambda x: F.avg_pool2d(x, 3, 1, 1), "~64 288 ~35 ~35"),
        "average-pool-2x2": (lambda x: F.avg_pool2d(x, 2), "~64 128 ~56 ~56"),
        "global-pool": (lambda x: F.adaptive_avg_pool2d(x, 1), "~64 2048 7 7"),
        "depthwise-relu6": convolution(64, (384, 384), (14, 14), 3, groups=384, bias=True, then=F.relu6),
        "depthwise-5x5": convolution(64, (1152, 1152), (7, 7), 5, groups=1152, then=F.hardswish),
        "groups-of-4": convolution(64, (128, 128), (56, 56), 3, groups=32),
        "squeeze-excite": (squeeze_excite, "~64 672 14 14, 28 672, 672 28"),
        "channel-shuffle": (channel_shuffle, "~64 116 ~28 ~28, ~64 116 ~28 ~28"),
        "bilinear": (lambda x: F.interpolate(x, scale_factor=4.0, mode="bilinear"), "~8 256 ~32 ~32"),
    },
    "timm": {
        "patch-embedding": convolution(64, (3, 768), (224, 224), 16, stride=16, padding=0, bias=True),
        "depthwise-7x7": convolution(64, (192, 192), (28, 28), 7, groups=192, bias=True),
        "depthwise-7x7-last": convolution(64, (192, 192), (28, 28), 7, groups=192, channels_last=True),
        "grouped-last": convolution(64, (224, 224), (28, 28), 3, groups=14, channels_last=True),
        "layer-norm-2d": (layer_norm_2d, "~64 96 ~56 ~56, 96, 96"),
        "global-response-norm": (global_response_norm, "~64 ~28 ~28 768, 768"),
        "shifted-windows": (shifted_windows, "~64 ~64 ~64 96"),
        "window-attention": (window_attention, "~1024 6 49 32, ~1024 6 49 32, ~1024 6 49 32, 6 49 49"),
        "patch-merging": (patch_merging, "~64 ~56 ~56 96, 192 384"),
        "vit-attention": (packed_attention, "~64 ~197 2304"),
        "linear-gelu": (lambda x, w, b: F.gelu(F.linear(x, w, b)), "~64 ~197 768, 3072 768, 3072"),
        "token-mixing": (lambda x, w: F.linear(x.mT, w).mT.contiguous(), "~64 196 768, 384 196"),
    },
    "audio": {
        "waveform-stem": convolution(8, (1, 512), (160000,), 10, stride=5, padding=0),
        "whisper-stem": convolution(16, (80, 512), (3000,), 3, bias=True, then=F.gelu),
        "position-convolution": convolution(8, (768, 768), (500,), 128, groups=16, padding=64),
        "causal-depthwise": (lambda x, w: F.conv1d(F.pad(x, (3, 0)), w, groups=2048), "~8 2048 ~2048, 2048 1 4"),
        "reflected-convolution": (lambda x, w: F.conv1d(F.pad(x, (3, 3), "reflect"), w), "~16 64 ~24000, 64 64 7"),
        "instance-norm": (lambda x: F.instance_norm(x), "~8 512 ~31999"),
        "snake": (snake, "~16 192 ~16384, positive 192 1"),
        "gated-activation": (gated_activation, "~16 512 ~8192"),
        "log-mel": (lambda power, bank: (bank @ power).clamp(min=1e-10).log10(), "unit ~16 201 ~3000, unit 80 201"),
        "lstm-cell": (lstm_cell, "~256 1024, ~256 1024, ~256 1024, 4096 2048"),
        "weight-norm": (weight_norm, "~1024 1024 5, ~1024 1 1"),
    },
    "diffusion": {
        "group-norm-silu": (_group_norm_silu, "~8 320 ~64 ~64, 320, 320"),
        "decoder-group-norm": (_group_norm_silu, "1 128 ~512 ~512, 128, 128"),
        "time-convolution": (
            lambda x, w, time: F.conv2d(x, w, padding=1) + time[..., None, None],
            "~8 640 ~32 ~32, 640 640 3 3, ~8 640",
        ),
        "upsample-convolve": (upsample_convolve, "~8 640 ~32 ~32, 640 640 3 3"),
        "skip-convolve": (skip_convolve, "~8 640 ~32 ~32, ~8 320 ~32 ~32, 640 960 3 3"),
        "latent-stem": convolution(8, (4, 320), (64, 64), 3, bias=True),
        "self-attention": (F.scaled_dot_product_attention, "2 8 ~4096 40, 2 8 ~4096 40, 2 8 ~4096 40"),
        "cross-attention": (F.scaled_dot_product_attention, "~8 10 ~4096 64, ~8 10 77 64, ~8 10 77 64"),
        "geglu": (geglu, "~8 ~1024 640, 5120 640"),
        "modulate": (modulate, "~16 ~1024 1152, ~16 1152, ~16 1152"),
    },
}

WORKLOADS: list[Workload] = [
    workload
    for family, rows in _FAMILIES.items()
    for forward in in_category(family, rows)
    for workload in (forward, forward.gradient(f"{family}.grad"))
]
