"""One operator in PyTorch's dispatcher.

`torch.library.custom_op` would do this in fewer lines, but its layers of Python cost several times as much as a launch.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from tilewright.errors import InvalidArgument, NotTuned
from tilewright.stored_operator import Operator, Parameter
from tilewright.torch.shapes import Binding, exact_axes

_library = torch.library.Library("tilewright", "FRAGMENT")

# The dispatch keys of ordinary tensors, with no tracer, mode or transform waiting below autograd.
_PLAIN_KEYS = {
    torch.DispatchKeySet(backend).add(autograd).raw_repr()
    for backend, autograd in [
        (torch.DispatchKey.CPU, torch.DispatchKey.AutogradCPU),
        (torch.DispatchKey.CUDA, torch.DispatchKey.AutogradCUDA),
    ]
}


def _is_float(parameter: Parameter) -> bool:
    return "f" in parameter.type


def _schema_type(index: int, parameter: Parameter) -> str:
    if parameter.role == "scalar":
        return "bool" if parameter.type == "bool" else "float" if _is_float(parameter) else "SymInt"
    return f"Tensor(a{index}!)" if parameter.role == "inout" else "Tensor"


def outline(op: Operator) -> str:
    """All that a registration depends on."""
    return repr([op.name, *((p.name, p.shape, p.role, p.optional, _schema_type(0, p)) for p in op.parameters)])


def not_loaded(name: str) -> NotTuned:
    return NotTuned(f"no loaded database has {name}; tune it, and pass the database to tilewright.torch.load")


class CustomOp:
    """One declaration, served by each loaded database that has it.

    `record` makes a call that autograd must follow. It takes this operator, the dispatch keys and the arguments.
    """

    def __init__(self, op: Operator, torch_name: str, record: Callable[..., Any]) -> None:
        self.name = op.name
        self.record = record
        self.inputs = [p for p in op.parameters if p.role != "output"]
        self.outputs = [p for p in op.parameters if p.role == "output"]
        self.tensors = [index for index, p in enumerate(self.inputs) if p.role != "scalar"]
        self.mutated = [index for index, p in enumerate(self.inputs) if p.role == "inout"]
        fixed = {extent for p in self.inputs if not p.optional for extent in exact_axes(p, p.type)}
        self.open_sizes = [name for name in op.sizes if name not in fixed]
        self.serve_from([])

        _library.define(torch_name + self.schema(), tags=[torch.Tag.pt2_compliant_tag])
        _library.impl(torch_name, self.run, "CompositeExplicitAutograd")
        _library.impl(torch_name, self.run_with_autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(f"tilewright::{torch_name}", self.fake, lib=_library)
        self.packet = getattr(torch.ops.tilewright, torch_name)
        self.overload = self.packet.default

    def serve_from(self, sources: Sequence[tuple[Operator, bool]]) -> None:
        """Each has its `prefetch_const`. The latest comes first."""
        self.sources = [op for op, _ in sources]
        self.calls = [functools.partial(op, prefetch_const=True) if prefetch else op for op, prefetch in sources]
        # `run`, or the one source itself where `run` would add nothing.
        self.launch = self.run if self.mutated or self.open_sizes or len(sources) != 1 else self.calls[0]

    def schema(self) -> str:
        names = {p.name for p in self.inputs}
        arguments = [f"{_schema_type(i, p)}{'?' if p.optional else ''} {p.name}" for i, p in enumerate(self.inputs)]
        arguments += [f"SymInt? {name}{'_' * (name in names)}=None" for name in self.open_sizes]
        results = "Tensor" if len(self.outputs) == 1 else f"({', '.join(['Tensor'] * len(self.outputs))})"
        return f"({', '.join(arguments)}) -> {results}"

    def named(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        return {p.name: value for p, value in zip(self.inputs, arguments, strict=False)}

    def stated_sizes(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        # PyTorch drops trailing arguments that have their defaults.
        return dict(zip(self.open_sizes, arguments[len(self.inputs) :], strict=False))

    def first_that_fits(self, candidates: Sequence[Any], attempt: Callable[[Any], Any]) -> Any:
        failures = []
        for candidate in candidates:
            try:
                return attempt(candidate)
            except (NotTuned, InvalidArgument) as failure:
                # A traceback would hold this frame, and so its tensors, until the next collection.
                failures.append(failure.with_traceback(None))
        failures.sort(key=lambda failure: not isinstance(failure, NotTuned))
        raise failures[0] if failures else self.stale()

    def stale(self) -> NotTuned:
        return NotTuned(
            f"this {self.name} is stale: another text of the operator was loaded since. "
            "Tune it from that text, load the database again, and look the operator up anew"
        )

    def run(self, *arguments: Any) -> Any:
        for index in self.mutated:
            torch.autograd.graph.increment_version(arguments[index])
        inputs, sizes = arguments[: len(self.inputs)], self.stated_sizes(arguments)
        return self.first_that_fits(self.calls, lambda call: call(*inputs, **sizes))

    def run_with_autograd(self, keys: Any, *arguments: Any) -> Any:
        requires_grad = False
        for index in self.tensors:
            if (tensor := arguments[index]) is not None:
                requires_grad |= tensor.requires_grad
                if unpack_dual(tensor).tangent is not None:
                    raise NotImplementedError(f"{self.name} has no derivative in forward mode")
        if requires_grad and torch.is_grad_enabled():
            self.check_mutation(arguments)
            if self.outputs:
                return self.record(self, keys, *arguments)
        return self.below_autograd(keys, arguments)

    def below_autograd(self, keys: Any, arguments: tuple[Any, ...]) -> Any:
        # Going back through the dispatcher would only arrive at `run`.
        if keys.raw_repr() in _PLAIN_KEYS:
            return self.launch(*arguments)
        return self.overload.redispatch(keys.remove(keys.highestPriorityTypeId()), *arguments)

    def check_mutation(self, arguments: tuple[Any, ...]) -> None:
        written = [self.inputs[index].name for index in self.mutated if arguments[index].is_floating_point()]
        for parameter, value in zip(self.inputs, arguments, strict=False):
            if written and parameter.role != "const" and getattr(value, "requires_grad", False):
                raise InvalidArgument(
                    f"{self.name} writes {', '.join(written)} in place, which autograd cannot follow, and "
                    f"{parameter.name} requires a gradient; detach it, or call under torch.no_grad()"
                )

    def fake(self, *arguments: Any) -> Any:
        binding = self.bind(arguments)
        binding.check()
        outputs = tuple(binding.empty(parameter) for parameter in self.outputs)
        return outputs[0] if len(outputs) == 1 else outputs or None

    def bind(self, arguments: tuple[Any, ...]) -> Binding:
        inputs, sizes = self.named(arguments), self.stated_sizes(arguments)
        return self.first_that_fits(self.sources, lambda op: Binding(op, inputs, sizes))
