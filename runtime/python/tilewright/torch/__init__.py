"""Stored operators as PyTorch operators, and layers built on them. Call `load` first."""

from tilewright.torch.functional import reduce_by_key, silu_and_mul
from tilewright.torch.linear import QuantizedLinear, linear_problems, quantize, swap_linears
from tilewright.torch.registry import load, operator

__all__ = [
    "QuantizedLinear",
    "linear_problems",
    "load",
    "operator",
    "quantize",
    "reduce_by_key",
    "silu_and_mul",
    "swap_linears",
]
