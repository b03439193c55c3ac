"""One operator in PyTorch's dispatcher.

`torch.library.custom_op` would do this in fewer lines, but its layers of Python cost several times as much as a launch.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import _C
from torch.autograd import forward_ad

from tilewright.errors import InvalidArgument, NotTuned
from tilewright.stored_operator import Operator, Parameter
from tilewright.torch.shapes import Binding, exact_axes

_library = torch.library.Library("tilewright", "FRAGMENT")

# The dispatch keys of ordinary tensors, with no tracer, mode or transform waiting below autograd.
_PLAIN_KEYS = {
    _C.DispatchKeySet(backend).add(autograd).raw_repr()
    for backend, autograd in [
        (_C.DispatchKey.CPU, _C.DispatchKey.AutogradCPU),
        (_C.DispatchKey.CUDA, _C.DispatchKey.AutogradCUDA),
    ]
}


def torch_name(name: str) -> str:
    return name.replace(".", "__")


def _schema_type(index: int, parameter: Parameter) -> str:
    if parameter.role == "scalar":
        return "bool" if parameter.type == "bool" else "float" if "f" in parameter.type else "SymInt"
    return f"Tensor(a{index}!)" if parameter.role == "inout" else "Tensor"


def _outline(op: Operator) -> list[Any]:
    return [(p.name, p.shape, p.role, p.optional, _schema_type(0, p)) for p in op.parameters]


class CustomOp:
    """One name, served by each loaded database that declares it in the same way.

    `find` gives the operator that is loaded under a name, or None.
    """

    def __init__(self, op: Operator, find: Callable[[str], "CustomOp | None"]) -> None:
        self.declared = op
        self.find = find
        # Latest first. They stay for good, because a CUDA graph may refer to their code.
        self.sources: list[tuple[Operator, Callable[..., Any]]] = []
        # `run`, or the one source itself where `run` would add nothing.
        self.launch: Callable[..., Any] = self.run
        self.inputs = [p for p in op.parameters if p.role != "output"]
        self.outputs = [p for p in op.parameters if p.role == "output"]
        self.mutated = [index for index, p in enumerate(self.inputs) if p.role == "inout"]
        fixed = {extent for p in self.inputs if not p.optional for extent in exact_axes(p, p.type)}
        self.open_sizes = [name for name in op.sizes if name not in fixed]
        self.names = [p.name for p in self.inputs] + self.open_sizes

        name = torch_name(op.name)
        _library.define(name + self.schema(), tags=[torch.Tag.pt2_compliant_tag])
        _library.impl(name, self.run, "CompositeExplicitAutograd")
        _library.impl(name, self.run_with_autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(f"tilewright::{name}", self.fake, lib=_library)
        self.overload = getattr(torch.ops.tilewright, name).default
        methods = {"forward": staticmethod(self.forward), "backward": staticmethod(self.backward)}
        self.differentiable: Any = type(name, (torch.autograd.Function,), methods)

    def add_source(self, op: Operator, prefetch_const: bool) -> None:
        if _outline(self.declared) != _outline(op):
            raise InvalidArgument(f"{self.declared} is already registered, and differs from {op}; rename one")
        call = functools.partial(op, prefetch_const=True) if prefetch_const else op
        self.sources.insert(0, (op, call))
        self.launch = self.run if self.mutated or self.open_sizes or len(self.sources) > 1 else call

    def schema(self) -> str:
        arguments = [f"{_schema_type(i, p)}{'?' if p.optional else ''} {p.name}" for i, p in enumerate(self.inputs)]
        arguments += [f"SymInt? {name}=None" for name in self.open_sizes]
        results = "Tensor" if len(self.outputs) == 1 else f"({', '.join(['Tensor'] * len(self.outputs))})"
        return f"({', '.join(arguments)}) -> {results}"

    def named(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        # PyTorch drops trailing arguments that have their defaults.
        return dict(zip(self.names, arguments, strict=False))

    def run(self, *arguments: Any) -> Any:
        for index in self.mutated:
            torch.autograd.graph.increment_version(arguments[index])
        failures = []
        for _, call in self.sources:
            try:
                return call(**self.named(arguments)) if self.open_sizes else call(*arguments)
            except (NotTuned, InvalidArgument) as failure:
                # A traceback would hold this frame, and so its tensors, until the next collection.
                failures.append(failure.with_traceback(None))
        raise next((failure for failure in failures if isinstance(failure, NotTuned)), failures[0])

    def run_with_autograd(self, keys: Any, *arguments: Any) -> Any:
        # In forward mode, `differentiable` refuses a tangent that would otherwise be dropped.
        if (_C.is_grad_enabled() and _C._any_requires_grad(*arguments)) or forward_ad._current_level >= 0:
            self.check_mutation(arguments)
            if self.outputs:
                return self.differentiable.apply(keys, *arguments)
        # Going back through the dispatcher would only arrive at `run`.
        return self.launch(*arguments) if keys.raw_repr() in _PLAIN_KEYS else self.redispatch(keys, arguments)

    def redispatch(self, keys: Any, arguments: tuple[Any, ...]) -> Any:
        with _C._AutoDispatchBelowAutograd():
            return self.overload.redispatch(keys & _C._after_autograd_keyset, *arguments)

    def check_mutation(self, arguments: tuple[Any, ...]) -> None:
        for index in self.mutated:
            if arguments[index].requires_grad and _C.is_grad_enabled():
                raise InvalidArgument(
                    f"{self.declared.name} writes {self.names[index]} in place, which autograd cannot follow; "
                    "detach it, or call under torch.no_grad()"
                )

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

    def forward(self, ctx: Any, keys: Any, *arguments: Any) -> Any:
        result = self.redispatch(keys, arguments)
        values = self.named(arguments)
        gradient = self.find(f"{self.declared.name}.grad")
        unread = {p.name for p in gradient.inputs if p.optional} if gradient else set()
        tensors = {name: value for name, value in values.items() if torch.is_tensor(value) and name not in unread}
        ctx.save_for_backward(*tensors.values())
        ctx.tensor_names = list(tensors)
        ctx.numbers = {name: value for name, value in values.items() if not torch.is_tensor(value)}
        if gradient is None or gradient.open_sizes:
            ctx.numbers |= self.bind(values).sizes
        return result

    def backward(self, ctx: Any, *d_outputs: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        if self.mutated:
            raise InvalidArgument(f"{self.declared.name} writes in place, so it has no gradient in PyTorch")
        if self.declared.name.endswith(".grad"):
            raise InvalidArgument(f"{self.declared.name} has no gradient of its own: there are no second derivatives")
        name = f"{self.declared.name}.grad"
        gradient = self.find(name)
        if gradient is None:
            raise not_loaded(name)
        values = ctx.numbers | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        for parameter, d_output in zip(self.outputs, d_outputs, strict=True):
            # Autograd often hands over a broadcast view, which only the slow variant would take.
            values[f"d_{parameter.name}"] = None if d_output is None else d_output.contiguous()
        results = gradient.overload(*map(values.get, gradient.names))
        results = results if isinstance(results, tuple) else (results,)
        d_inputs = dict(zip((p.name for p in gradient.outputs), results, strict=True))
        # The first of `forward`'s arguments was the keys.
        return None, *(d_inputs.get(f"d_{name}") for name in self.names[: len(ctx.needs_input_grad) - 1])


def not_loaded(name: str) -> NotTuned:
    return NotTuned(f"no loaded database has {name}; tune it, and pass the database to tilewright.torch.load")
