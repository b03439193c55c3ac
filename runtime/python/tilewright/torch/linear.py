"""A linear layer with int8 weights."""

import math
import warnings

import torch
from torch import nn

from tilewright.errors import InvalidArgument, SlowPathWarning
from tilewright.torch.functional import autocast_type
from tilewright.torch.registry import operator

# Beyond this many, the reader is taken to be a module's `forward`.
_OCCASIONAL_READS = 16


def quantize(w: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The int8 form of a [k, n] matrix, and each column's scale: max|w| / 127, in the type of `w`."""
    wide = w.detach().to(torch.promote_types(w.dtype, torch.float32))
    peak = wide.abs().amax(0)
    scale = (peak / 127).to(w.dtype)
    # A subnormal scale is coarse, and rounding it down would put the peak out of reach.
    scale = torch.where(scale.to(peak.dtype) * 127.5 < peak, scale.nextafter(torch.ones_like(scale)), scale)
    if not scale.is_meta and not scale.isfinite().all():
        raise InvalidArgument("weights that are NaN or infinite cannot be quantised")
    # Dividing by the scale as it was rounded keeps that rounding out of the product.
    steps = wide / torch.where(scale == 0, 1, scale)
    return steps.round_().clamp_(-127, 127).to(torch.int8).contiguous(), scale


class QuantizedLinear(nn.Module):
    """Stands in for `nn.Linear`, by `quant_matmul`. Its weights are frozen; its input and bias have gradients."""

    qweight: torch.Tensor
    scale: torch.Tensor
    bias: nn.Parameter | None
    _weight_reads = 0

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        """Makes a layer of zeros, to load a state dict into."""
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.register_buffer("qweight", torch.zeros(in_features, out_features, device=device, dtype=torch.int8))
        self.register_buffer("scale", torch.zeros(out_features, device=device, dtype=dtype))
        self.register_parameter("bias", nn.Parameter(torch.zeros_like(self.scale)) if bias else None)

    @classmethod
    def from_linear(cls, linear: nn.Linear) -> "QuantizedLinear":
        layer = cls(linear.in_features, linear.out_features, bias=False, device="meta")
        layer.qweight, layer.scale = quantize(linear.weight.T)
        layer.bias = linear.bias
        return layer.train(linear.training)

    @property
    def weight(self) -> torch.Tensor:
        """The dequantised weights as `nn.Linear` has them, computed anew each time."""
        if not torch.compiler.is_compiling():
            self._weight_reads += 1
            if self._weight_reads == _OCCASIONAL_READS:
                message = f"this keeps reading the weight of a {self}, which dequantises it each time"
                warnings.warn(
                    f"{message}; call the layer, or leave it out with include=", SlowPathWarning, stacklevel=2
                )
        return (self.qweight * self.scale).T

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.is_nested:
            return self._forward_nested(x)
        if not x.is_meta and torch.is_autocast_enabled(x.device.type):
            x = x.to(self.scale.dtype)
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).contiguous()
        y: torch.Tensor = operator("quant_matmul")(rows, self.qweight, self.scale)
        y = y.view(*x.shape[:-1], self.out_features)
        y = y if self.bias is None else y + self.bias
        if y.dtype == (result_type := autocast_type(y)):
            return y
        if y.is_cuda and y.dtype == torch.float32 and not torch.compiler.is_compiling():
            message = f"under autocast, an f32 QuantizedLinear has no tensor cores; convert the model to {result_type}"
            warnings.warn(f"{message} before swap_linears", SlowPathWarning, stacklevel=1)
        return y.to(result_type)

    def _forward_nested(self, x: torch.Tensor) -> torch.Tensor:
        if x.layout == torch.jagged:
            return torch.nested.nested_tensor_from_jagged(self.forward(x.values()), x.offsets(), x.lengths())
        sequences = x.unbind()
        results = self.forward(torch.cat(sequences)).split([len(sequence) for sequence in sequences])
        return torch.nested.as_nested_tensor(list(results))

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
