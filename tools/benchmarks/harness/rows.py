"""How a benchmark program describes the rows of its table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from harness.library import Operator, Value
from harness.timing import Timer

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}


@dataclass(frozen=True)
class Tuning:
    """The `tilewright tune` command that a row needs."""

    operator: str  # A built-in, or FILE.tw:NAME.
    shape: str
    types: str = ""
    given: tuple[str, ...] = ()  # Inputs whose values affect the speed, so that the tuner gets the row's own.
    apart: str = ""  # A suffix for a database of its own, where it would hide other rows' winners.
    space: str = ""  # In place of the program's --space, for an operator that is needed but not timed.
    flags: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.operator.rpartition(":")[2]


@dataclass(frozen=True)
class Peer:
    function: Callable[..., Any] | Tuning  # Or one of the row's own tunings.
    inputs: Mapping[str, Value] | None = None  # Ours, unless it prefers another layout.
    compile_mode: str | None = None  # Where it goes through torch.compile.


@dataclass(frozen=True)
class Verdict:
    is_right: bool
    text: str


@dataclass(frozen=True)
class Case:
    inputs: Mapping[str, Value]  # With any size that only an output has.
    check: Callable[[Operator], Verdict]
    # A peer on the CPU makes its own timer. With no peers, nothing is timed.
    peers: Mapping[str, Peer | Callable[[], Timer]] = field(default_factory=dict)
    ours: Callable[..., Any] | None = None  # What is timed, if not a launch of the row's operator.


@dataclass(frozen=True)
class Row:
    name: str
    tuning: Tuning
    build: Callable[[], Case]  # Makes tensors on the default device.
    # The least speed over the fastest peer whose name starts with the key.
    targets: Mapping[str, float] = field(default_factory=dict)
    mean_group: str = ""  # Rows of a group get a geometric mean.
    on_host: bool = False
    warms_up: bool = False  # Its torch.compile peer is worth compiling beforehand, beside the others.
    also: tuple[Tuning, ...] = ()  # For its peers, or for `Case.ours`.
    workspace_under: int | None = None  # A target in bytes, for each of its operators.


def eager_and_compiled(function: Callable[..., Any]) -> dict[str, Peer]:
    return {"eager": Peer(function), "torch.compile": Peer(function, compile_mode="default")}


def relative_error(result: torch.Tensor, reference: torch.Tensor) -> float:
    return float((result.double() - reference).norm() / reference.norm())


def within(error: float, dtype: torch.dtype, note: str = "") -> Verdict:
    limit = {torch.float16: 5e-4, torch.bfloat16: 4e-3, torch.float32: 1e-5, torch.float64: 1e-12}[dtype]
    return Verdict(error < limit, f"error {error:.1e}{note}")


def against_f64(reference: Callable[..., torch.Tensor], inputs: Mapping[str, Value]) -> Callable[[Operator], Verdict]:
    """Compares the one output with `reference` on the inputs widened to f64."""

    def check(op: Operator) -> Verdict:
        (result,) = op(**inputs)
        wide = {
            name: value.double() if isinstance(value, torch.Tensor) and value.is_floating_point() else value
            for name, value in inputs.items()
        }
        return within(relative_error(result, reference(**wide)), result.dtype)

    return check
