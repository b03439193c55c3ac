"""The forms in which a `QuantizedLinear` holds a [k, n] matrix."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tilewright.errors import InvalidArgument

_INT4_GROUP = 128


class Format(NamedTuple):
    operator: str
    quantize: Callable[[Tensor], tuple[Tensor, Tensor]]
    dequantize: Callable[[Tensor, Tensor], Tensor]


def _in_steps(w: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Each column as multiples, up to `largest`, of its scale."""
    wide = w.to(torch.promote_types(w.dtype, torch.float32))
    peak = wide.abs().amax(-2) if w.shape[-2] else wide.sum(-2)
    scale = (peak / largest).to(w.dtype)
    # A subnormal scale is coarse, and rounding it down would put the peak out of reach.
    scale = torch.where(scale.to(peak.dtype) * (largest + 0.5) < peak, scale.nextafter(torch.ones_like(scale)), scale)
    if not scale.is_meta and not scale.isfinite().all():
        raise InvalidArgument("weights that are NaN or infinite cannot be quantised")
    # Dividing by the scale as it was rounded keeps that rounding out of the product.
    steps = wide / torch.where(scale == 0, 1, scale).unsqueeze(-2)
    return steps.clamp_(-largest, largest), scale


def _to_int8(w: Tensor) -> tuple[Tensor, Tensor]:
    steps, scale = _in_steps(w, 127)
    return steps.round_().to(torch.int8), scale


def _to_int4(w: Tensor) -> tuple[Tensor, Tensor]:
    k, n = w.shape
    groups = -(-k // _INT4_GROUP)
    steps, scale = _in_steps(F.pad(w, (0, 0, 0, -k % _INT4_GROUP)).reshape(groups, _INT4_GROUP, n), 7)
    nibbles = F.pad(steps.flatten(0, 1)[:k].round_().to(torch.int8), (0, n % 2)).view(torch.uint8) & 15
    return nibbles[:, 0::2] | nibbles[:, 1::2] << 4, scale


def _from_int4(qweight: Tensor, scale: Tensor) -> Tensor:
    nibbles = torch.stack([qweight & 15, qweight >> 4], -1).flatten(1)[:, : scale.shape[1]]
    return ((nibbles.to(torch.int8) ^ 8) - 8) * scale.repeat_interleave(_INT4_GROUP, 0)[: len(qweight)]


def _to_fp8(w: Tensor) -> tuple[Tensor, Tensor]:
    steps, scale = _in_steps(w, 448)
    # As bytes, which `model.half()` leaves alone.
    return steps.to(torch.float8_e4m3fn).view(torch.uint8), scale


def _from_fp8(qweight: Tensor, scale: Tensor) -> Tensor:
    return qweight.view(torch.float8_e4m3fn).to(scale.dtype) * scale


_FORMATS = {
    "int8": Format("quant_matmul", _to_int8, torch.mul),
    "int4": Format("int4_matmul", _to_int4, _from_int4),
    "fp8": Format("fp8_quant_matmul", _to_fp8, _from_fp8),
}


def format_named(weights: str) -> Format:
    if weights not in _FORMATS:
        raise InvalidArgument(f"weights is {weights!r}; it may be {', '.join(map(repr, _FORMATS))}")
    return _FORMATS[weights]


def format_stored(qweight: Tensor, scale: Tensor | None) -> str:
    """The name of the format that gives such tensors."""
    if qweight.dtype != torch.uint8 or scale is None:
        return "int8"
    return "int4" if scale.dim() == 2 else "fp8"


def quantize(w: Tensor, weights: str = "int8") -> tuple[Tensor, Tensor]:
    """The codes of a [k, n] matrix and their scales, in the type of `w`, as the format's operator takes them.

    A scale is max|w| over its column divided by 127 for "int8" and 448 for "fp8", and over 128 rows by 7 for "int4".
    """
    codes, scale = format_named(weights).quantize(w.detach())
    return codes.contiguous(), scale.contiguous()
