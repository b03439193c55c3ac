"""A linear layer with int8, int4 or FP8 weights."""

import math
import warnings

import torch
from torch import nn

from tilewright.errors import SlowPathWarning
from tilewright.torch.functional import autocast_type
from tilewright.torch.registry import operator
from tilewright.torch.weight_formats import format_named, quantize

# Beyond this many, the reader is taken to be a module's `forward`.
_OCCASIONAL_READS = 16


class QuantizedLinear(nn.Module):
    """Stands in for `nn.Linear`, by a built-in product. Its weights are frozen; its input and bias have gradients."""

    qweight: torch.Tensor
    scale: torch.Tensor
    bias: nn.Parameter | None
    weights = "int8"  # Also of a layer that was pickled without it.
    _weight_reads = 0

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        weights: str = "int8",
    ) -> None:
        """Makes a layer of zeros, to load a state dict into."""
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.weights = weights
        qweight, scale = quantize(torch.empty(in_features, out_features, device="meta", dtype=dtype), weights)
        self.register_buffer("qweight", torch.zeros(qweight.shape, device=device, dtype=qweight.dtype))
        self.register_buffer("scale", torch.zeros(scale.shape, device=device, dtype=dtype))
        self.register_parameter("bias", nn.Parameter(self.scale.new_zeros(out_features)) if bias else None)

    @classmethod
    def from_linear(cls, linear: nn.Linear, weights: str = "int8") -> "QuantizedLinear":
        layer = cls(linear.in_features, linear.out_features, bias=False, device="meta", weights=weights)
        layer.qweight, layer.scale = quantize(linear.weight.T, weights)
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
        return format_named(self.weights).dequantize(self.qweight, self.scale).T

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.is_nested:
            return self._forward_nested(x)
        if not x.is_meta and torch.is_autocast_enabled(x.device.type):
            x = x.to(self.scale.dtype)
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).contiguous()
        y: torch.Tensor = operator(format_named(self.weights).operator)(rows, self.qweight, self.scale)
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
        features = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{features}, bias={self.bias is not None}, weights={self.weights}"
