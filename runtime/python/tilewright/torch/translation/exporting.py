"""Brings a module or a function to an exported program."""

import inspect
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from tilewright.torch.translation import captured


def _as_module(function: Callable[..., Any]) -> torch.nn.Module:
    module, owner = torch.nn.Module(), getattr(function, "__self__", None)
    plain = getattr(function, "__func__", function)
    if isinstance(owner, torch.nn.Module):
        module.model = owner
    captured.adopt_modules(module, function)
    if isinstance(plain, types.FunctionType):
        # PyTorch records the source lines only of functions that are called `forward`.
        code = plain.__code__.replace(co_name="forward")
        renamed = types.FunctionType(code, plain.__globals__, "forward", plain.__defaults__, plain.__closure__)
        renamed.__kwdefaults__ = plain.__kwdefaults__
        renamed.__dict__.update(plain.__dict__)
        module.forward = renamed if plain is function else types.MethodType(renamed, owner)
    else:
        module.forward = lambda *inputs, **named: function(*inputs, **named)
    return module


def signature_of(model: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(model.forward if isinstance(model, torch.nn.Module) else model)
    except (TypeError, ValueError):
        return None


def export(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any], dynamic_shapes: Any) -> ExportedProgram:
    seen: set[int] = set()

    def distinct(tensor: torch.Tensor) -> torch.Tensor:
        """PyTorch would take one tensor that is given twice for one input."""
        is_repeated = id(tensor) in seen
        seen.add(id(tensor))
        return tensor.clone() if is_repeated else tensor

    args, kwargs = pytree.tree_map_only(torch.Tensor, distinct, (tuple(args), dict(kwargs)))
    module = model if isinstance(model, torch.nn.Module) else _as_module(model)
    with torch.no_grad(), captured.tensors_as_buffers(module, model):
        return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False)


def dimension_names(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any], dynamic_shapes: Any) -> dict[Any, str]:
    """The name of each `Dim`, by its tensor's place among the flattened arguments and its axis."""

    def walk(value: Any, spec: Any) -> Iterator[tuple[Any, int, Any]]:
        if isinstance(spec, Mapping | list | tuple):
            for key, part in spec.items() if isinstance(spec, Mapping) else enumerate(spec):
                if torch.is_tensor(value):
                    yield value, key % value.dim(), part
                elif isinstance(value, Mapping | list | tuple):
                    yield from walk(value[key], part)

    signature = signature_of(model)
    if signature is None:
        return {}
    given = signature.bind(*args, **kwargs).arguments
    found = walk(given | dict(kwargs) if isinstance(dynamic_shapes, Mapping) else list(given.values()), dynamic_shapes)
    places = {id(leaf): place for place, leaf in enumerate(pytree.tree_leaves((args, kwargs)))}
    roots = ((tensor, axis, getattr(dim, "root", dim)) for tensor, axis, dim in found)
    return {(places[id(x)], axis): dim.__name__ for x, axis, dim in roots if hasattr(dim, "__name__")}
