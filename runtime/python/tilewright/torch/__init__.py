"""Stored operators as PyTorch operators, and layers built on them. Call `load` first."""

from tilewright import dynamo
from tilewright.torch.attention import attention_problem, scaled_dot_product_attention
from tilewright.torch.compiling import compile, translate
from tilewright.torch.functional import reduce_by_key, silu_and_mul
from tilewright.torch.linear import QuantizedLinear
from tilewright.torch.registry import load, operator
from tilewright.torch.swapping import linear_problems, restore_linears, swap_linears
from tilewright.torch.weight_formats import quantize

__all__ = [
    "QuantizedLinear",
    "attention_problem",
    "compile",
    "linear_problems",
    "load",
    "operator",
    "quantize",
    "reduce_by_key",
    "restore_linears",
    "scaled_dot_product_attention",
    "silu_and_mul",
    "swap_linears",
    "translate",
]

dynamo.register()
