"""PyTorch's `scaled_dot_product_attention`, by the built-in attention operators."""

import math
from typing import Any

import torch
from torch import Tensor

from tilewright.element_types import element_type_of
from tilewright.errors import InvalidArgument
from tilewright.torch.functional import autocast_type
from tilewright.torch.registry import operator
from tilewright.tuning import Problem


def _with_rank(tensor: Tensor, rank: int) -> Tensor:
    return tensor[(None,) * (rank - tensor.dim())] if tensor.dim() < rank else tensor


def _folded(tensor: Tensor, batch: tuple[int, ...]) -> Tensor:
    """With one batch axis. Slices and transposed heads stay views."""
    if tensor.shape[:-3] != batch or len(batch) != 1:
        tensor = tensor.expand(*batch, *tensor.shape[-3:]).reshape(math.prod(batch), *tensor.shape[-3:])
    return tensor if tensor.stride(-1) == 1 and all(stride != 0 for stride in tensor.stride()) else tensor.contiguous()


def _with_heads(tensor: Tensor, heads: int) -> Tensor:
    return tensor if tensor.shape[-3] == heads else tensor.repeat_interleave(heads // tensor.shape[-3], -3)


def _check(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout_p: float, is_causal: bool) -> None:
    if dropout_p != 0:
        raise InvalidArgument(f"dropout_p is {dropout_p}, but there is no dropout; pass 0, or use PyTorch's function")
    if min(q.dim(), k.dim(), v.dim()) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise InvalidArgument(
            f"query, key and value must end in [s, d], [t, d] and [t, w]; they are {q.shape}, {k.shape} and {v.shape}"
        )
    if not (q.dtype == k.dtype == v.dtype and q.is_floating_point()):
        raise InvalidArgument(f"query, key and value need one float type; they have {q.dtype}, {k.dtype} and {v.dtype}")
    if mask is not None and is_causal:
        raise InvalidArgument("attn_mask and is_causal exclude each other; put the causal pattern into the mask")
    if mask is not None and mask.dtype != torch.bool and not mask.is_floating_point():
        raise InvalidArgument(f"attn_mask must hold booleans or floats, not {mask.dtype}")


class _Call:
    """The built-in that serves these arguments, and its inputs."""

    def __init__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> None:
        q, k, v = (tensor.to(autocast_type(tensor)) for tensor in (query, key, value))
        _check(q, k, v, attn_mask, dropout_p, is_causal)
        rank = max(q.dim(), k.dim(), v.dim())
        q, k, v = (_with_rank(tensor, max(rank, 4)) for tensor in (q, k, v))

        counts = [tensor.shape[-3] for tensor in (q, k, v)]
        heads = max(counts[1:]) if counts[0] == 1 and not enable_gqa else counts[0]
        if any(count != heads and count != 1 and not (enable_gqa and heads % count == 0) for count in counts):
            cure = "divide the first" if enable_gqa else "be the same or 1, without enable_gqa"
            raise InvalidArgument(f"query, key and value have {counts} heads; the others must {cure}")
        if counts[1] != counts[2]:
            k, v = _with_heads(k, heads), _with_heads(v, heads)
        batch = tuple(torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3]))
        self.tensors = [_folded(tensor, batch) for tensor in (_with_heads(q, heads), k, v)]
        self.shape = (*batch, heads, q.shape[-2], v.shape[-1])[-rank:]

        default_scale = 1 / math.sqrt(max(q.shape[-1], 1))
        scale = default_scale if scale is None else scale
        self.scalars: list[Any] = []
        if attn_mask is not None:
            self.name = "masked_attention" if attn_mask.dtype == torch.bool else "biased_attention"
            self.tensors.append(_folded_mask(attn_mask, (*batch, heads, q.shape[-2], k.shape[-2])))
            self.scalars = [scale]
        elif abs(scale - default_scale) > 1e-12 * default_scale:
            self.name = "scaled_attention"
            self.scalars = [scale, 0 if is_causal else k.shape[-2]]
        else:
            self.name = "causal_attention" if is_causal else "attention"


def _folded_mask(mask: Tensor, scores: tuple[int, ...]) -> Tensor:
    """An axis along which it is broadcast has the extent 1, but for that of the keys."""
    mask = _with_rank(mask, len(scores))
    if mask.dim() > len(scores) or any(own != 1 and own != full for own, full in zip(mask.shape, scores, strict=True)):
        raise InvalidArgument(f"attn_mask is {mask.shape}, which does not broadcast to the scores' {scores}")
    mask = mask.expand(*mask.shape[:-1], scores[-1])
    return _folded(mask, scores[:-3] if math.prod(mask.shape[:-3]) != 1 else tuple(mask.shape[:-3]))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """As PyTorch's, without dropout. `attention_problem` tells what to tune."""
    call = _Call(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)
    q, k, v = call.tensors[:3]
    if k.shape[-2] == 0:
        return ((q @ _with_heads(k, q.shape[1]).mT) @ _with_heads(v, q.shape[1])).view(call.shape)
    if attn_mask is None:
        return operator(call.name)(q, k, v, *call.scalars).view(call.shape)

    # PyTorch gives zeros for a query that may see no key, where the formula gives NaN.
    mask = call.tensors[3]
    is_boolean = mask.dtype == torch.bool
    sees_none = ~(mask if is_boolean else mask != -math.inf).any(-1, keepdim=True)
    y = operator(call.name)(q, k, v, mask.masked_fill(sees_none, is_boolean), *call.scalars)
    return y.masked_fill(sees_none, 0).view(call.shape)


def attention_problem(*arguments: Any, **named: Any) -> Problem:
    """What to tune for the same call of `scaled_dot_product_attention`. Meta tensors will do."""
    call = _Call(*arguments, **named)
    q, k, v, *masks = call.tensors
    sizes = dict(zip("bhsdgtw", [*q.shape, *k.shape[1:3], v.shape[-1]], strict=True))
    types = {"T": element_type_of(q.dtype)}
    for mask in masks:
        sizes |= zip(("mb", "mh", "ms"), mask.shape, strict=False)
        types |= {"B": element_type_of(mask.dtype)} if mask.is_floating_point() else {}
    return Problem(call.name, sizes, types)
