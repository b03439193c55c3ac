"""Finds a workload's operator, translating its function where it has no spelling of its own."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from harness.rows import Tuning

from workloads.workload import Workload

_SPELLINGS = Path(__file__).with_name("spellings.tw")


def _name_of(workload: Workload) -> str:
    """A gradient shares it with its forward row."""
    return workload.spelling or re.sub(r"\W", "_", workload.name.replace(".grad/", "/"))


def file_of(workload: Workload, options: argparse.Namespace) -> Path:
    folder = Path(f"{options.db}.{'small-' * options.small}operators")
    return _SPELLINGS if workload.spelling else folder / f"{_name_of(workload)}.tw"


def meta_tensors(workload: Workload, options: argparse.Namespace) -> list[torch.Tensor]:
    with torch.device("meta"):
        return workload.tensors(options.small)


def translate(workload: Workload, options: argparse.Namespace) -> None:
    """Writes the file, unless it exists."""
    file = file_of(workload, options)
    if file.exists():
        return
    import tilewright.torch as twt

    def forward(*x: torch.Tensor) -> object:
        return workload.function(*x)

    text = twt.translate(forward, tuple(meta_tensors(workload, options)), name=_name_of(workload))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def tuning_of(workload: Workload, options: argparse.Namespace) -> Tuning:
    operator = f"{file_of(workload, options)}:{_name_of(workload)}{'.grad' * workload.is_gradient}"
    sizes: dict[str, int] = {}
    if workload.spelling:
        shapes = signature_of(workload, options).inputs.values()
        for axes, tensor in zip(shapes, meta_tensors(workload, options), strict=True):
            sizes |= {size: extent for size, extent in zip(axes, tensor.shape, strict=True) if size.isidentifier()}
    shape = ",".join(f"{size}={extent}" for size, extent in sizes.items())
    return Tuning(operator, shape, flags=("--allow-atomics",) * workload.uses_atomics)


@dataclass(frozen=True)
class Signature:
    """Of the forward operator: each tensor's dimensions, by name."""

    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]


def signature_of(workload: Workload, options: argparse.Namespace) -> Signature:
    translate(workload, options)
    text = file_of(workload, options).read_text()
    header = text.partition(f"op {_name_of(workload)}(")[2].partition("{")[0]
    inputs, outputs = (
        {name: shape.split(", ") for name, shape in re.findall(r"(\w+): [\w ]+\[(.*?)\]", part)}
        for part in header.split("->")
    )
    return Signature(inputs, outputs)
