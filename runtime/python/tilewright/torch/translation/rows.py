"""Leading axes that a graph's products take as one, such as batch and sequence.

Values that keep them as one too have the products' own indices, and so can share their launches.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from tilewright.torch.translation import origins


class Rows(NamedTuple):
    extents: frozenset[tuple[int, ...]]

    def merged(self, shape: Sequence[Any]) -> tuple[Any, ...]:
        """A shape with such rows, and with at most one axis after them, has them as one. Any other stays."""
        for count in (len(shape) - 1, len(shape)):
            for rows in self.extents:
                if tuple(shape[:count]) == rows:
                    return math.prod(rows), *shape[count:]
        return tuple(shape)

    def as_matrix(self, shape: Sequence[int]) -> tuple[int, ...]:
        """As `merged`, and heads too lie side by side, as a projection reads them."""
        matrix = self.merged((*shape[:-2], math.prod(shape[-2:])))
        return matrix if len(matrix) == 2 < len(shape) - 1 and matrix[0] > 1 else self.merged(shape)


NO_ROWS = Rows(frozenset())


def rows_of(nodes: Iterable[Node]) -> Rows:
    """The graph must have fixed sizes."""
    found = set()
    for view in nodes:
        if view.target in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
            source = view.all_input_nodes[0]
            flat, full = sorted((node.meta["val"].shape for node in (view, source)), key=len)
            is_matrix = len(flat) == 2 < len(full) and flat[-1] == full[-1]
            if is_matrix and (origins.is_product(source) or origins.feeds_product(view)):
                found.add(tuple(full[:-1]))
    return Rows(frozenset(found))
