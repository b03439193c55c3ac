"""Registers stored operators as `torch.ops.tilewright.NAME`."""

import os
from typing import Any

import torch

from tilewright.database import Database
from tilewright.errors import InvalidArgument, NotTuned
from tilewright.stored_operator import Operator, Parameter
from tilewright.torch.shapes import Binding, exact_axes

_registered: dict[str, "_CustomOp"] = {}


def _torch_name(name: str) -> str:
    return name.replace(".", "__")


def _schema_type(index: int, parameter: Parameter) -> str:
    if parameter.role == "scalar":
        return "bool" if parameter.type == "bool" else "float" if "f" in parameter.type else "SymInt"
    return f"Tensor(a{index}!)" if parameter.role == "inout" else "Tensor"


class _CustomOp:
    """One name in PyTorch's registry, served by each loaded database that declares it in the same way."""

    def __init__(self, op: Operator) -> None:
        self.declared = op
        # Latest first. They stay for good, because a CUDA graph may refer to their code.
        self.sources: list[tuple[Operator, dict[str, bool]]] = []
        self.inputs = [p for p in op.parameters if p.role != "output"]
        self.outputs = [p for p in op.parameters if p.role == "output"]
        fixed = {extent for p in self.inputs if not p.optional for extent in exact_axes(p, p.type)}
        self.open_sizes = [name for name in op.sizes if name not in fixed]
        self.names = [p.name for p in self.inputs] + self.open_sizes

        mutated = [p.name for p in self.inputs if p.role == "inout"]
        self.function = torch.library.custom_op(
            f"tilewright::{_torch_name(op.name)}", self.run, mutates_args=mutated, schema=self.schema()
        )
        self.function.register_fake(self.fake)
        if not mutated:
            self.function.register_autograd(self.backward, setup_context=self.remember)

    def schema(self) -> str:
        arguments = [f"{_schema_type(i, p)}{'?' if p.optional else ''} {p.name}" for i, p in enumerate(self.inputs)]
        arguments += [f"SymInt? {name}=None" for name in self.open_sizes]
        results = "Tensor" if len(self.outputs) == 1 else f"({', '.join(['Tensor'] * len(self.outputs))})"
        return f"({', '.join(arguments)}) -> {results}"

    def named(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        # PyTorch drops trailing arguments that have their defaults.
        return dict(zip(self.names, arguments, strict=False))

    def run(self, *arguments: Any) -> Any:
        named = self.named(arguments)
        failures = []
        for op, options in self.sources:
            try:
                return op(**named, **options)
            except (NotTuned, InvalidArgument) as failure:
                failures.append(failure)
        raise next((failure for failure in failures if isinstance(failure, NotTuned)), failures[0])

    def fake(self, *arguments: Any) -> Any:
        binding = self.bind(self.named(arguments))
        binding.check()
        outputs = tuple(binding.empty(parameter) for parameter in self.outputs)
        return outputs[0] if len(outputs) == 1 else outputs or None

    def bind(self, values: dict[str, Any]) -> Binding:
        for op, _ in self.sources[:-1]:
            try:
                return Binding(op, values)
            except InvalidArgument:
                continue
        return Binding(self.sources[-1][0], values)

    def remember(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        values = self.named(inputs)
        gradient = _registered.get(f"{self.declared.name}.grad")
        unread = {p.name for p in gradient.inputs if p.optional} if gradient else set()
        tensors = {name: value for name, value in values.items() if torch.is_tensor(value) and name not in unread}
        ctx.save_for_backward(*tensors.values())
        ctx.tensor_names = list(tensors)
        ctx.numbers = {name: value for name, value in values.items() if not torch.is_tensor(value)}
        if gradient is None or gradient.open_sizes:
            ctx.numbers |= self.bind(values).sizes

    def backward(self, ctx: Any, *d_outputs: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        gradient = _find(f"{self.declared.name}.grad")
        values = ctx.numbers | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        for parameter, d_output in zip(self.outputs, d_outputs, strict=True):
            # Autograd often hands over a broadcast view, which only the slow variant would take.
            values[f"d_{parameter.name}"] = None if d_output is None else d_output.contiguous()
        results = gradient.function(*map(values.get, gradient.names))
        results = results if isinstance(results, tuple) else (results,)
        d_inputs = dict(zip((p.name for p in gradient.outputs), results, strict=True))
        return tuple(d_inputs.get(f"d_{name}") for name in self.names[: len(ctx.needs_input_grad)])


def _outline(op: Operator) -> list[Any]:
    return [(p.name, p.shape, p.role, p.optional, _schema_type(0, p)) for p in op.parameters]


def _find(name: str) -> _CustomOp:
    if name not in _registered:
        raise NotTuned(f"no loaded database has {name}; tune it, and pass the database to tilewright.torch.load")
    return _registered[name]


def load(database: Database | str | os.PathLike[str], *, prefetch_const: bool = False) -> Any:
    """Registers each of the database's operators, and returns `torch.ops.tilewright`.

    A call goes to the latest loaded database that is tuned for it. Load again after tuning more.
    `prefetch_const` promises that no kernel writes a `const` tensor while one of these calls is queued behind it.
    """
    database = database if isinstance(database, Database) else Database(database)
    for name in database.operators:
        op = database.operator(name)
        if name not in _registered:
            _registered[name] = _CustomOp(op)
        elif _outline(_registered[name].declared) != _outline(op):
            raise InvalidArgument(
                f"{_registered[name].declared} is already registered, and differs from {op}; rename one"
            )
        _registered[name].sources.insert(0, (op, {"prefetch_const": True} if prefetch_const else {}))
    return torch.ops.tilewright


def operator(name: str) -> Any:
    """The PyTorch operator for a stored name such as "matmul" or "matmul.grad"."""
    if not torch.compiler.is_compiling():
        _find(name)
    return getattr(torch.ops.tilewright, _torch_name(name)).default
