"""One row of the sweep, and its random inputs."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., Any]

_TYPES = {"f16": torch.float16, "f32": torch.float32, "f64": torch.float64}
_SMALL_EXTENT = 16


@dataclass(frozen=True)
class Workload:
    """`inputs` describes tensors, with commas between them: each is its extents, in bf16 unless a kind leads them.

    A kind is `f16`, `f32`, `f64`, `bool`, `positive`, `unit` for values in [0, 1), or `<N` for indices below N.
    An extent written `~4096` is cut down by `--small`.
    """

    name: str  # CATEGORY/ROW
    function: Function
    inputs: str
    is_gradient: bool = False  # Of the results, by every float input.
    spelling: str = ""  # An operator of spellings.tw, in place of the function's translation.
    uses_atomics: bool = False  # As its peers do.

    @property
    def category(self) -> str:
        return self.name.partition("/")[0]

    def gradient(self, category: str) -> "Workload":
        return replace(self, name=f"{category}/{self.name.partition('/')[2]}", is_gradient=True)

    def tensors(self, small: bool) -> list[Tensor]:
        """On the default device."""
        return [_random(description.split(), small) for description in self.inputs.split(",")]


def in_category(category: str, rows: Mapping[str, tuple[Function, str]]) -> list[Workload]:
    return [Workload(f"{category}/{name}", function, inputs) for name, (function, inputs) in rows.items()]


def _random(words: list[str], small: bool) -> Tensor:
    kind = "" if re.fullmatch(r"~?\d+", words[0]) else words.pop(0)
    shape = [min(int(word[1:]), _SMALL_EXTENT) if small and word[0] == "~" else int(word.lstrip("~")) for word in words]
    if kind.startswith("<"):
        return torch.randint(int(kind[1:]), shape)
    if kind == "bool":
        return torch.rand(shape) < 0.5
    if kind in ("positive", "unit"):
        return (torch.rand(shape) * 0.99 + (0.5 if kind == "positive" else 0)).bfloat16()
    return torch.randn(shape, dtype=_TYPES[kind] if kind else torch.bfloat16)
