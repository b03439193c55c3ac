"""Attention for training, as two operators that have rules.

PyTorch's own kernels each keep other things for their gradients, in forms that only they can read. The functions here
run only to check the translation.
"""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg


def _scores(q: Tensor, k: Tensor, mask: Tensor | None, is_causal: bool, scale: float) -> Tensor:
    """Of one member of the batch, like the other arguments."""
    z = q @ k.mT * scale
    if mask is not None:
        z = z.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else z + mask
    return z.masked_fill(torch.ones_like(z[0], dtype=torch.bool).triu(1), -torch.inf) if is_causal else z


def _members(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> list[tuple[Any, ...]]:
    wide, group = torch.promote_types(q.dtype, torch.float32), q.shape[1] // k.shape[1]
    masks = [None] * len(q) if mask is None else mask.expand(*q.shape[:-1], k.shape[-2])
    return list(zip(q.to(wide), *(x.to(wide).repeat_interleave(group, 1) for x in (k, v)), masks, strict=True))


def _empty_results(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, is_causal: bool, scale: float, heads_inside: bool
) -> tuple[Tensor, Tensor]:
    b, h, s = q.shape[:-1]
    y = q.new_empty(b, s, h, v.shape[-1]).transpose(1, 2) if heads_inside else q.new_empty(b, h, s, v.shape[-1])
    return y, q.new_empty(b, h, s, dtype=torch.promote_types(q.dtype, torch.float32))


def _empty_gradients(d_y: Tensor, y: Tensor, log_total: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
    return tuple(map(torch.empty_like, inputs[:3]))


def _forward(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, is_causal: bool, scale: float, heads_inside: bool
) -> tuple[Tensor, Tensor]:
    y, log_total = _empty_results(q, k, v, mask, is_causal, scale, heads_inside)
    for i, (query, key, value, own_mask) in enumerate(_members(q, k, v, mask)):
        z = _scores(query, key, own_mask, is_causal, scale)
        log_total[i] = z.logsumexp(-1).nan_to_num(torch.nan, torch.inf, 0)
        y[i] = (z - log_total[i, ..., None]).exp() @ value
    return y, log_total


def _backward(
    d_y: Tensor,
    y: Tensor,
    log_total: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor]:
    d_q, d_k, d_v = _empty_gradients(d_y, y, log_total, q, k, v)
    for i, (query, key, value, own_mask) in enumerate(_members(q, k, v, mask)):
        d_out = d_y[i].to(query.dtype)
        p = (_scores(query, key, own_mask, is_causal, scale) - log_total[i, ..., None]).exp()
        d_z = p * (d_out @ value.mT - (d_out * y[i]).sum(-1, keepdim=True)) * scale
        d_q[i] = d_z @ key
        d_k[i], d_v[i] = (x.unflatten(0, (k.shape[1], -1)).sum(1) for x in (d_z.mT @ query, p.mT @ d_out))
    return d_q, d_k, d_v


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*output, *inputs[:4])
    ctx.settings = inputs[4:6]


def _gradients(ctx: Any, d_y: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    return *_attention_backward(d_y, *ctx.saved_tensors, *ctx.settings), *[None] * 4


_attention = torch.library.custom_op("tilewright_training::attention", _forward, mutates_args=())
_attention_backward = torch.library.custom_op("tilewright_training::attention_backward", _backward, mutates_args=())
_attention.register_fake(_empty_results)
_attention_backward.register_fake(_empty_gradients)
_attention.register_autograd(_gradients, setup_context=_keep)


def _arguments(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: Any = 0.0,
    is_causal: Any = False,
    scale: Any = None,
    enable_gqa: Any = False,
) -> tuple[Any, ...]:
    return query, key, value, attn_mask, dropout_p, is_causal, scale


def _attend(dtype: torch.dtype, heads_inside: bool, *args: Any, **kwargs: Any) -> Tensor:
    q, k, v, mask, _, is_causal, scale = _arguments(*args, **kwargs)
    q, k, v = (x.to(dtype) for x in (q, k, v))  # As autocast would.
    return _attention(q, k, v, mask, is_causal, q.shape[-1] ** -0.5 if scale is None else scale, heads_inside)[0]


def _is_ours(node: Node) -> bool:
    examples = map_arg((node.args, node.kwargs), lambda source: source.meta.get("example_value"))
    q, k, v, mask, dropout, _, _ = _arguments(*examples[0], **examples[1])
    is_plain = all(x.dim() == 4 and x.shape[0] == q.shape[0] for x in (q, k, v)) and k.shape[1] == v.shape[1]
    is_trained = node.meta["example_value"].requires_grad and not (mask is not None and mask.requires_grad)
    return is_plain and k.shape[1] <= q.shape[1] and is_trained and isinstance(dropout, int | float) and dropout == 0


def take_attention(module: GraphModule) -> None:
    """Changes a graph that Dynamo made."""
    for node in module.graph.find_nodes(op="call_function", target=torch.nn.functional.scaled_dot_product_attention):
        if _is_ours(node):
            y = node.meta["example_value"]
            with module.graph.inserting_before(node):
                ours = module.graph.call_function(_attend, (y.dtype, not y.is_contiguous(), *node.args), node.kwargs)
            node.replace_all_uses_with(ours, propagate_meta=True)
            module.graph.erase_node(node)
    module.recompile()
