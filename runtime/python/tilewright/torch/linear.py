"""A linear layer with int8 weights, and helpers that put it into a model."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import nn

from tilewright._native import ELEMENT_TYPES
from tilewright.errors import InvalidArgument
from tilewright.torch.registry import operator
from tilewright.torch.shapes import element_type_of
from tilewright.tuning import Problem

# Takes a layer's name in the model, and the layer.
Filter = Callable[[str, nn.Linear], bool]


def quantize(w: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The int8 form of a [k, n] matrix, and each column's scale: max|w| / 127, in the type of `w`."""
    wide = w.detach().to(torch.promote_types(w.dtype, torch.float32))
    scale = (wide.abs().amax(0) / 127).to(w.dtype)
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
        return (self.qweight * self.scale).T

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(self.scale.dtype)
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).contiguous()
        y: torch.Tensor = operator("quant_matmul")(rows, self.qweight, self.scale)
        y = y.view(*x.shape[:-1], self.out_features)
        return y if self.bias is None else y + self.bias

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


def _linears(model: nn.Module, include: Filter | None) -> Iterator[tuple[str, nn.Linear]]:
    for name, layer in model.named_modules(remove_duplicate=False):
        # A subclass may compute something else.
        if type(layer) is nn.Linear and (include is None or include(name, layer)):
            yield name, layer


def linear_problems(
    model: nn.Module, rows: int | tuple[int, int] = (1, 128), include: Filter | None = None
) -> list[Problem]:
    """What to tune for the layers that `swap_linears` replaces or has replaced. `rows` is batch × sequence length."""
    layers = [(layer, layer.weight.dtype) for _, layer in _linears(model, include)]
    swapped = [(layer, layer.scale.dtype) for layer in model.modules() if isinstance(layer, QuantizedLinear)]
    distinct = dict.fromkeys((layer.in_features, layer.out_features, dtype) for layer, dtype in [*layers, *swapped])
    return [
        Problem("quant_matmul", {"m": rows, "k": k, "n": n}, {"T": ELEMENT_TYPES[element_type_of(dtype)]})
        for k, n, dtype in distinct
    ]


def swap_linears(model: nn.Module, include: Filter | None = None) -> nn.Module:
    """Replaces each `nn.Linear` in place, and returns the model. A layer that is used twice stays shared."""
    names: dict[int, list[str]] = {}
    for name, layer in _linears(model, include):
        names.setdefault(id(layer), []).append(name)
    # Found again by name, so that each original is freed before the next is quantised.
    for aliases in names.values():
        original = model.get_submodule(aliases[0])
        assert isinstance(original, nn.Linear)
        replacement = QuantizedLinear.from_linear(original)
        if original is model:
            return replacement
        for name in aliases:
            parent, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(parent), attribute, replacement)
    return model
