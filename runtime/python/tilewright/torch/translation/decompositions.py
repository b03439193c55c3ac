"""Which of PyTorch's decompositions bring a graph down to the operators that have rules."""

import functools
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


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    further = [functools.reduce(getattr, name.split("."), torch.ops.aten) for name in _FURTHER.split()]
    table = get_decompositions(further) | dict(torch.export.default_decompositions().items())
    # That of `bernoulli` would draw other numbers than PyTorch does.
    return {op: function for op, function in table.items() if not rule_for(op) and "bernoulli" not in str(op)}
