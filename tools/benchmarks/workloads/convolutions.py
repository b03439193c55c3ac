"""Convolutions of every form, and their gradients."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from workloads.workload import Function, Workload, in_category


def convolution(
    batch: int,
    channels: tuple[int, int],
    image: tuple[int, ...],
    window: int | tuple[int, ...],
    *,
    transposed: bool = False,
    channels_last: bool = False,
    bias: bool = False,
    then: Function | None = None,
    **settings: Any,
) -> tuple[Function, str]:
    """`settings` are those of `F.conv2d`. The padding is half the window's reach unless they say otherwise."""
    rank, groups = len(image), settings.get("groups", 1)
    taps = window if isinstance(window, tuple) else (window,) * rank
    settings.setdefault("padding", tuple((tap - 1) // 2 * settings.get("dilation", 1) for tap in taps))
    convolve = getattr(F, f"conv{'_transpose' * transposed}{rank}d")

    def function(x: Tensor, weight: Tensor, *shift: Tensor) -> Tensor:
        if channels_last:
            x, weight = x.movedim(-1, 1), weight.movedim(-1, 1)
        y = convolve(x, weight, *shift, **settings)
        y = then(y) if then else y
        return y.movedim(1, -1) if channels_last else y

    def described(first: object, second: int, rest: list[str]) -> str:
        return " ".join([str(first), *rest, str(second)] if channels_last else [str(first), str(second), *rest])

    outer, inner = channels if transposed else channels[::-1]
    x = described(f"~{batch}", channels[0], [f"~{extent}" for extent in image])
    weight = described(outer, inner // groups, [str(tap) for tap in taps])
    return function, f"{x}, {weight}" + f", {channels[1]}" * bias


def _resnet50() -> dict[str, tuple[Function, str]]:
    layers = [(3, 64, 224, 7, 2), (64, 64, 56, 1, 1)]
    for width, side in ((64, 56), (128, 28), (256, 14), (512, 7)):
        layers += [(width, width, side, 3, 1), (width, 4 * width, side, 1, 1), (4 * width, width, side, 1, 1)]
        if width > 64:
            layers += [(2 * width, width, 2 * side, 1, 1), (width, width, 2 * side, 3, 2)]
            layers += [(2 * width, 4 * width, 2 * side, 1, 2)]
    return {
        f"{c}-{o}-at{side}-k{k}s{s}": convolution(64, (c, o), (side, side), k, stride=s, channels_last=True)
        for c, o, side, k, s in layers
    }


_CHANNELS_FIRST = {
    "1d": convolution(32, (256, 256), (4096,), 3),
    "1d-strided": convolution(16, (128, 256), (16384,), 8, stride=4, padding=2),
    "1d-dilated": convolution(16, (128, 128), (16384,), 7, dilation=9),
    "1d-grouped": convolution(16, (512, 512), (2048,), 15, groups=16),
    "1d-depthwise": convolution(32, (512, 512), (2048,), 31, groups=512),
    "2d": convolution(32, (128, 128), (56, 56), 3),
    "2d-small-image": convolution(64, (512, 512), (7, 7), 3),
    "2d-bias-relu": convolution(16, (64, 128), (128, 128), 3, bias=True, then=F.relu),
    "2d-strided": convolution(32, (128, 256), (56, 56), 3, stride=2),
    "2d-dilated": convolution(8, (256, 256), (65, 65), 3, dilation=6),
    "2d-unpadded": convolution(16, (96, 160), (75, 75), 5, padding=0),
    "2d-5x7": convolution(4, (64, 128), (512, 256), (5, 7)),
    "2d-1x7": convolution(64, (192, 192), (17, 17), (1, 7)),
    "2d-pointwise": convolution(32, (256, 512), (56, 56), 1),
    "2d-three-channels": convolution(64, (3, 96), (227, 227), 11, stride=4, padding=2),
    "2d-to-three-channels": convolution(8, (128, 3), (256, 256), 3),
    "2d-grouped": convolution(32, (512, 512), (28, 28), 3, groups=8),
    "2d-groups-of-8": convolution(32, (256, 256), (28, 28), 3, groups=32),
    "2d-depthwise": convolution(64, (192, 192), (56, 56), 3, groups=192),
    "2d-depthwise-strided": convolution(64, (144, 144), (56, 56), 5, stride=2, groups=144),
    "3d": convolution(4, (64, 64), (16, 56, 56), 3),
    "3d-strided": convolution(2, (32, 64), (64, 64, 64), 3, stride=2),
    "3d-three-channels": convolution(8, (3, 64), (16, 112, 112), (3, 7, 7), stride=(1, 2, 2)),
    "3d-grouped": convolution(4, (128, 128), (16, 28, 28), 3, groups=4),
    "transposed-1d": convolution(16, (512, 256), (256,), 16, stride=8, padding=4, transposed=True),
    "transposed-1d-odd": convolution(16, (128, 64), (4096,), 5, stride=3, transposed=True),
    "transposed-1d-dilated": convolution(16, (64, 64), (8192,), 3, stride=2, dilation=3, transposed=True),
    "transposed-2d": convolution(64, (256, 128), (16, 16), 4, stride=2, transposed=True),
    "transposed-2d-k2": convolution(16, (256, 128), (64, 64), 2, stride=2, bias=True, transposed=True),
    "transposed-2d-k3": convolution(16, (128, 64), (64, 64), 3, stride=2, output_padding=1, transposed=True),
    "transposed-2d-unstrided": convolution(16, (64, 64), (128, 128), (3, 5), transposed=True),
    "transposed-2d-to-three": convolution(64, (64, 3), (64, 64), 4, stride=2, then=F.tanh, transposed=True),
    "transposed-2d-grouped": convolution(16, (256, 256), (32, 32), 4, stride=2, groups=4, transposed=True),
    "transposed-2d-depthwise": convolution(16, (64, 64), (64, 64), 4, stride=2, groups=64, transposed=True),
    "transposed-3d": convolution(2, (128, 64), (16, 32, 32), 2, stride=2, transposed=True),
    "transposed-3d-k3": convolution(4, (64, 32), (16, 32, 32), 3, stride=2, output_padding=1, transposed=True),
}
_DIFFERENTIATED = [
    "1d",
    "1d-strided",
    "2d",
    "2d-strided",
    "2d-dilated",
    "2d-grouped",
    "2d-depthwise",
    "3d",
    "transposed-1d",
    "transposed-2d",
]

_channels_first = in_category("convolution", _CHANNELS_FIRST)
WORKLOADS: list[Workload] = [
    *in_category("resnet50", _resnet50()),
    *_channels_first,
    *(one.gradient("convolution.grad") for one in _channels_first if one.name.partition("/")[2] in _DIFFERENTIATED),
]
