"""An operator's backward pass: `NAME.backward` with what `NAME.forward` saved, or else `NAME.grad`."""

import contextlib
from collections.abc import Mapping
from typing import Any

import torch

from tilewright.errors import InvalidArgument, NotTuned
from tilewright.torch.custom_op import CustomOp, not_loaded


def _call(op: CustomOp, values: Mapping[str, Any], sizes: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    results = op.overload(*(values.get(p.name) for p in op.inputs), *map(sizes.get, op.open_sizes))
    return dict(zip((p.name for p in op.outputs), results if isinstance(results, tuple) else [results], strict=True))


class Recorder:
    """Serves the variants of one text of an operator, which `variants` holds by name as they are loaded."""

    def __init__(self, name: str, variants: Mapping[str, CustomOp]) -> None:
        self.variants = variants
        methods = {"forward": staticmethod(self.forward), "backward": staticmethod(self.backward)}
        self.function: Any = type(name, (torch.autograd.Function,), methods)

    def forward(self, ctx: Any, op: CustomOp, keys: Any, *arguments: Any) -> Any:
        forward, backward, gradient = (self.variants.get(f"{op.name}.{end}") for end in ("forward", "backward", "grad"))
        values, kept = op.named(arguments), None
        if forward and backward and self.variants.get(op.name) is op:
            # Another variant may have the sizes or the types that these lack.
            with contextlib.suppress(NotTuned, InvalidArgument):
                kept = _call(forward, values, op.stated_sizes(arguments))
        if kept:
            outputs = tuple(kept[p.name] for p in op.outputs)
            result = outputs[0] if len(outputs) == 1 else outputs
        else:
            result = op.below_autograd(keys, arguments)

        readers = [reader for reader in (backward if kept else None, gradient) if reader]
        read = {p.name for reader in readers for p in reader.inputs if not p.optional} if readers else values
        values = values | (kept or {})
        tensors = {name: value for name, value in values.items() if torch.is_tensor(value) and name in read}
        ctx.save_for_backward(*tensors.values())
        ctx.op, ctx.has_kept, ctx.tensor_names = op, bool(kept), list(tensors)
        ctx.numbers = {name: value for name, value in values.items() if not torch.is_tensor(value)}
        ctx.sizes = op.bind(arguments).sizes if not readers or any(reader.open_sizes for reader in readers) else {}
        return result

    def backward(self, ctx: Any, *d_outputs: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        op: CustomOp = ctx.op
        if op.mutated:
            raise InvalidArgument(f"{op.name} writes in place, so it has no gradient in PyTorch")
        if "." in op.name:
            raise InvalidArgument(f"{op.name} has no gradient of its own: there are no second derivatives")
        if op.name not in self.variants:
            raise op.stale()
        names = [f"{op.name}.backward"] * ctx.has_kept + [f"{op.name}.grad"]
        readers = [self.variants[name] for name in names if name in self.variants]
        if not readers:
            raise not_loaded(names[-1])

        values = ctx.numbers | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        for parameter, d_output in zip(op.outputs, d_outputs, strict=True):
            # Autograd often hands over a broadcast view, which only the slow variant would take.
            values[f"d_{parameter.name}"] = None if d_output is None else d_output.contiguous()
        d_inputs = op.first_that_fits(readers, lambda reader: _call(reader, values, ctx.sizes))
        gradients = [None, None, *(d_inputs.get(f"d_{p.name}") for p in op.inputs)]
        return *gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients))
