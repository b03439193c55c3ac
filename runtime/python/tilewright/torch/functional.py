"""Built-in operators for tensors of any rank."""

import functools
import math

import torch

from tilewright.errors import InvalidArgument
from tilewright.torch.registry import operator


def autocast_type(x: torch.Tensor) -> torch.dtype:
    """The type in which PyTorch's own products would take the tensor."""
    device = x.device.type
    is_cast = x.is_floating_point() and x.dtype != torch.float64 and not x.is_meta and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if is_cast else x.dtype


def silu_and_mul(x: torch.Tensor, y: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
    """`silu(x * mask) * y`, with broadcasting and type promotion.

    Runs `silu_and_mul` or `silu_and_mul_masked`, where n is the result's last axis and m the product of the others.
    """
    tensors = [x, y] if mask is None else [x, y, mask]
    # As in PyTorch's own arithmetic, a tensor of rank 0 does not widen the others.
    deciding = [tensor for tensor in tensors if tensor.dim() > 0 and tensor.is_floating_point()] or tensors
    dtype = functools.reduce(torch.promote_types, [tensor.dtype for tensor in deciding])
    tensors = torch.broadcast_tensors(*tensors)
    shape = tensors[0].shape
    m, n = math.prod(shape[:-1]), math.prod(shape[-1:])
    matrices = [tensor.to(dtype).reshape(m, n).contiguous() for tensor in tensors]
    result: torch.Tensor = operator("silu_and_mul" if mask is None else "silu_and_mul_masked")(*matrices)
    return result.view(shape)


def _rank_among_distinct(keys: torch.Tensor) -> torch.Tensor:
    """As `torch.unique`'s inverse, but it never waits for the device."""
    ascending, order = keys.sort()
    starts_group = torch.cat([torch.zeros_like(ascending[:1], dtype=torch.bool), ascending[1:] != ascending[:-1]])
    return torch.empty_like(order).scatter_(0, order, starts_group.cumsum(0))


def reduce_by_key(x: torch.Tensor, keys: torch.Tensor, dim: int, num_groups: int | None = None) -> torch.Tensor:
    """Sums the rows of `x` whose keys agree in column `dim` of `keys`: a row for each distinct key, ascending.

    With `num_groups` it can be captured in a graph, and has that many rows: those beyond the distinct keys are zero,
    and keys beyond it are dropped. Runs `segment_sum`, where n is the rows, f the product of the other axes, and g the
    groups.
    """
    if x.dim() == 0 or keys.dim() != 2 or keys.shape[0] != x.shape[0]:
        raise InvalidArgument(f"keys must be a matrix with a row for each of x's; they are {keys.shape} and {x.shape}")
    if keys.is_floating_point() or keys.is_complex():
        raise InvalidArgument(f"keys must be integers, not {keys.dtype}")
    if not -keys.shape[1] <= dim < keys.shape[1]:
        raise InvalidArgument(f"dim is {dim}, but keys has {keys.shape[1]} column(s)")

    if num_groups is None:
        # torch.compile takes the inverse to have the keys' type, and is right only for int64.
        distinct, group = torch.unique(keys[:, dim].long(), return_inverse=True)
        num_groups = distinct.shape[0]
    else:
        group = _rank_among_distinct(keys[:, dim])
    rows = x.reshape(x.shape[0], math.prod(x.shape[1:]))
    sums: torch.Tensor = operator("segment_sum")(rows, group.to(x.device, torch.int32), num_groups)
    return sums.view(num_groups, *x.shape[1:])
