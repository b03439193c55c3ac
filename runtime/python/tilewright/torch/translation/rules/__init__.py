"""How each of PyTorch's operators is written in the language. Any other is decomposed into these, or refused."""

from tilewright.torch.translation.rules import attention, indexing, layers, pointwise, reductions, views, windows
from tilewright.torch.translation.rules.registry import Call, rule_for

__all__ = ["Call", "attention", "indexing", "layers", "pointwise", "reductions", "rule_for", "views", "windows"]
