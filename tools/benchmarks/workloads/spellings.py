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
}

_forward = [Workload(f"spelling/{name}", *peer, spelling=name) for name, peer in _PEERS.items()]
WORKLOADS = [*_forward, *(workload.gradient("spelling.grad") for workload in _forward)]
