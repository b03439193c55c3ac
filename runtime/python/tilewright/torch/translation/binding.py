"""A stored model with its weights bound, which takes tensors of any layout."""

from collections.abc import Collection, Mapping
from typing import Any

import torch

from tilewright.errors import InvalidArgument
from tilewright.stored_operator import Operator

_ALIGNMENT = 16


def _dense(x: torch.Tensor) -> torch.Tensor:
    is_dense = x.is_contiguous() and x.data_ptr() % _ALIGNMENT == 0
    return x if is_dense else x.clone(memory_format=torch.contiguous_format)


class BoundModel:
    """Binding works on the weights, so it is repeated once PyTorch has changed one in place."""

    def __init__(self, operator: Operator, weights: Mapping[str, torch.Tensor], mutated: Collection[str]) -> None:
        for name in weights.keys() & mutated:
            if _dense(weights[name]) is not weights[name]:
                raise InvalidArgument(f"the buffer {name} is written, so it must be contiguous and aligned; clone it")
        self._operator, self._weights = operator, weights
        self._watched = [x for name, x in weights.items() if name not in mutated and not x.is_inference()]
        self._buffers = [x for name, x in weights.items() if name in mutated and not x.is_inference()]
        arguments = [one.name for one in operator.parameters if one.role != "output" and one.name not in weights]
        self._written = [place for place, name in enumerate(arguments) if name in mutated]
        self._versions: list[int] | None = None

    def bind(self) -> None:
        self._bound = self._operator.bind({name: _dense(x) for name, x in self._weights.items()})
        self._versions = [x._version for x in self._watched]

    def __call__(self, *inputs: torch.Tensor, **sizes: int) -> Any:
        if [x._version for x in self._watched] != self._versions:
            self.bind()
        dense = list(map(_dense, inputs))
        outputs = self._bound(*dense, **sizes)
        # Another entry point may have prepared something from them.
        torch.autograd.graph.increment_version(self._buffers)
        for place in self._written:
            if dense[place] is not inputs[place]:
                inputs[place].copy_(dense[place])
        return outputs
