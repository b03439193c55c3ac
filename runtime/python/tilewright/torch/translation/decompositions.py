"""Which of PyTorch's decompositions bring a graph down to the operators that have rules."""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

from tilewright.torch.translation.rules import rule_for

# PyTorch counts these as basic, but can decompose them too.
_FURTHER = """
    _native_batch_norm_legit _native_batch_norm_legit_functional _native_batch_norm_legit_no_training native_batch_norm
    _batch_norm_no_update native_group_norm grid_sampler_2d addmv round.decimals
    upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d
"""


def _nearest(general: Callable[..., Any], x: Any, size: Any, *scales: Any) -> Any:
    """Whole factors repeat elements. Indices without floats allow vectors, and a gradient that gathers."""
    factors = (scales[0] if len(scales) == 1 and not isinstance(scales[0], float) else scales) or ()
    if not any(factors) and all(isinstance(extent, int) for extent in (*size, *x.shape[2:])):
        factors = [new / old for new, old in zip(size, x.shape[2:], strict=True)]
    is_whole = len(factors) == x.dim() - 2 and all(isinstance(f, float) and f.is_integer() for f in factors)
    if not is_whole or (
        size and any(new != old * int(f) for new, old, f in zip(size, x.shape[2:], factors, strict=True))
    ):
        return general(x, size, *scales)
    for axis, factor in enumerate(map(int, factors), 2):
        x = x.unsqueeze(axis + 1).expand(*x.shape[: axis + 1], factor, *x.shape[axis + 1 :]).flatten(axis, axis + 1)
    return x.clone()


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    further = [functools.reduce(getattr, name.split("."), torch.ops.aten) for name in _FURTHER.split()]
    table = get_decompositions(further) | dict(torch.export.default_decompositions().items())
    table |= {
        op: functools.partial(_nearest, table[op]) for op in table if re.search(r"upsample_nearest\w*\dd\.", str(op))
    }
    # That of `bernoulli` would draw other numbers than PyTorch does.
    return {op: function for op, function in table.items() if not rule_for(op) and "bernoulli" not in str(op)}
