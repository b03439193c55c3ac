"""Pads the rows of large 16-bit matrices in training, as those of logits over 50,257 words.

Tensor cores load and store only rows of whole 16 bytes, so each product would otherwise copy such a matrix. The other
operand is padded only in name: a read beyond a tensor gives 0.
"""

from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from tilewright.torch.translation import origins
from tilewright.torch.translation.values import is_short_float

aten = torch.ops.aten
_PRODUCTS = (aten.mm.default, aten.addmm.default)
_RESHAPES = (aten.view.default, aten._unsafe_view.default)
_LEAST_COLUMNS = 1024
_LINE = 64  # Elements in 128 bytes.


def pad_odd_rows(module: GraphModule) -> None:
    for node in list(module.graph.nodes):
        if node.op != "call_function" or not _has_odd_rows(node) or _is_result(node):
            continue
        if node.target in _PRODUCTS:
            _widen_product(node)
        elif not origins.only_moves(node) and origins.feeds_product(node):
            _widen_operand(node)
    module.recompile()


def _has_odd_rows(node: Node) -> bool:
    x = node.meta.get("val")
    if not torch.is_tensor(x) or x.dim() < 2 or not all(isinstance(extent, int) for extent in x.shape):
        return False
    return is_short_float(x.dtype) and x.is_contiguous() and x.shape[-1] >= _LEAST_COLUMNS and x.shape[-1] % 8 != 0


def _is_result(node: Node) -> bool:
    return any(user.op == "output" or (origins.only_moves(user) and _is_result(user)) for user in node.users)


def _widen_product(product: Node) -> None:
    columns = product.meta["val"].shape[-1]
    *bias, left, right = product.args
    if any(x.meta["val"].shape[-1:] != (columns,) for x in bias):
        return
    bias = [_insert(product, aten.unsqueeze.default, x, 0) if x.meta["val"].dim() == 1 else x for x in bias]
    bias, right = [_padded(product, x, -1) for x in bias], _padded(product, right, -1)
    wide = _insert(product, product.target, *bias, left, right, **product.kwargs)
    product.replace_all_uses_with(_cropped(product, wide, columns))
    product.graph.erase_node(product)


def _widen_operand(operand: Node) -> None:
    columns, users, following = operand.meta["val"].shape[-1], set(operand.users), operand.next
    wide = _padded(following, operand, -1)
    for product in _products_along_rows(operand):
        *bias, left, right = product.args
        matrix = _insert(product, aten.view.default, wide, [left.meta["val"].shape[0], wide.meta["val"].shape[-1]])
        product.args = (*bias, matrix, _padded(product, right, 0))
    operand.replace_all_uses_with(_cropped(following, wide, columns), users.__contains__)


def _products_along_rows(node: Node) -> list[Node]:
    columns = node.meta["val"].shape[-1]
    found = [user for user in node.users if user.target in _PRODUCTS and user.args[-2] is node]
    views = [user for user in node.users if user.target in _RESHAPES and user.meta["val"].shape[-1:] == (columns,)]
    return found + [product for view in views for product in _products_along_rows(view)]


def _padded(place: Node, x: Node, axis: int) -> Node:
    shape = x.meta["val"].shape
    after = len(shape) - 1 - axis % len(shape)
    return _insert(place, aten.constant_pad_nd.default, x, [0, 0] * after + [0, -shape[axis] % _LINE])


def _cropped(place: Node, x: Node, columns: int) -> Node:
    """The copy costs us nothing, and keeps the views that follow valid for PyTorch."""
    part = _insert(place, aten.slice.Tensor, x, -1, 0, columns)
    return _insert(place, aten.clone.default, part, memory_format=torch.contiguous_format)


def _insert(place: Node, target: Any, *args: Any, **kwargs: Any) -> Node:
    with place.graph.inserting_before(place):
        node = place.graph.call_function(target, args, kwargs)
    examples = map_arg(args, lambda operand: operand.meta["val"])
    with detect_fake_mode(examples):
        node.meta = {key: value for key, value in place.meta.items() if key != "tensor_meta"}
        node.meta["val"] = target(*examples, **kwargs)
    return node
