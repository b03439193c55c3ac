"""The operators of spellings.tw, each with the PyTorch function that equals it."""

import torch.nn.functional as F

from workloads.convolutions import convolution
from workloads.workload import Function, Workload

_SQUARES = "~4096 ~4096, ~4096 ~4096"
_TRANSPOSED = convolution(32, (128, 64), (32, 32), 4, stride=2, transposed=True)
_PEERS: dict[str, tuple[Function, str]] = {
    "transposed_by_scatter": _TRANSPOSED,
    "transposed_by_guards": _TRANSPOSED,
    "padded_by_guards": convolution(32, (128, 128), (32, 32), 3),
    "grouped_by_sizes": convolution(32, (256, 256), (32, 32), 3, groups=4),
    "triangular_by_bound": (lambda a, b: a.tril() @ b, _SQUARES),
    "upper_by_offset": (lambda a, b: a.triu() @ b, _SQUARES),
    "banded_by_window": (lambda a, b: a.tril(128).triu(-128) @ b, _SQUARES),
    "max_pool_by_windows": (lambda x: F.max_pool2d(x, 2), "~32 64 ~128 ~128"),
    "between_diagonals": (lambda a, b: a.triu() @ b.triu(), _SQUARES),
    "transposed_and_dilated": convolution(16, (32, 64), (32768,), 3, stride=2, dilation=2, padding=1, transposed=True),
    "transposed_and_averaged": convolution(
        32, (64, 64), (64, 64), 4, stride=2, transposed=True, then=lambda y: y.tanh().mean((2, 3))
    ),
    "convolution_within_sum": convolution(32, (16, 64), (128, 128), 3, then=lambda y: y.tanh().sum(1)),
    "clipped_pool": (lambda x: F.avg_pool2d(x, 3, 2, 1), "~32 64 ~128 ~128"),
    "reversed_scan_by_mask": (lambda x: x.flip(1).cumsum(1).flip(1), _SQUARES.split(",")[0]),
}

_forward = [Workload(f"spelling/{name}", *peer, spelling=name) for name, peer in _PEERS.items()]
WORKLOADS = [*_forward, *(workload.gradient("spelling.grad") for workload in _forward)]
