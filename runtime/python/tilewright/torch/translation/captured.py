"""Makes what a model reaches outside its arguments, weights and buffers into named parts of it, while it is exported.

PyTorch would number such tensors, and refuse to mutate them, as a cache of keys and values must be.
"""

import contextlib
import functools
import inspect
import itertools
import re
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.nn import Module

_DEEPEST, _LONGEST = 6, 1024
_OF_EVERY_MODULE = frozenset(vars(Module()))


class _Slot(NamedTuple):
    """A variable, an attribute or an item."""

    name: str
    value: Any
    assign: Callable[[Any], None] | None


def _variables_of(function: Any) -> Iterator[_Slot]:
    function = getattr(function, "__func__", function)
    if not isinstance(function, types.FunctionType):
        return
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            yield _Slot(name, cell.cell_contents, functools.partial(setattr, cell, "cell_contents"))
    for name in function.__code__.co_names:
        if name in function.__globals__:
            yield _Slot(name, function.__globals__[name], functools.partial(function.__globals__.__setitem__, name))


def _parts_of(slot: _Slot) -> Iterator[_Slot]:
    value = slot.value
    if inspect.ismodule(value) or inspect.isclass(value) or inspect.isroutine(value):
        return
    holder = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", {})
    if len(holder) > _LONGEST:
        return
    for key, part in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
        if not (isinstance(value, Module) and key in _OF_EVERY_MODULE):
            assign = functools.partial(holder.__setitem__, key) if isinstance(holder, dict | list) else None
            yield _Slot(f"{slot.name}_{key}".lstrip("_"), part, assign)


def _reachable(roots: list[_Slot]) -> Iterator[_Slot]:
    """The tensors, and the outermost modules, whose own parts are left to the caller."""
    seen = set()
    for _ in range(_DEEPEST):
        slots, roots = roots, []
        for slot in slots:
            if isinstance(slot.value, torch.Tensor | Module):
                yield slot
            elif id(slot.value) not in seen:
                seen.add(id(slot.value))
                roots += _parts_of(slot)


def _free_name(module: Module, wanted: str) -> str:
    name = re.sub(r"\W", "_", wanted)
    while hasattr(module, name):
        name += "_"
    return name


def adopt_modules(module: Module, function: Any) -> None:
    """Those that the function uses become members of `module`, so their weights keep their names."""
    for slot in _reachable(list(_variables_of(function))):
        if isinstance(slot.value, Module) and not any(slot.value is member for member in module.modules()):
            module.add_module(_free_name(module, slot.name), slot.value)


@contextlib.contextmanager
def tensors_as_buffers(module: Module, function: Any) -> Iterator[None]:
    """During each call of `module`, whatever holds a tensor holds the tracer's stand-in for a buffer of it instead."""
    roots = [part for name, member in module.named_modules() for part in _parts_of(_Slot(name, member, None))]
    reached = _reachable([*_variables_of(function), *roots])
    slots = [slot for slot in reached if torch.is_tensor(slot.value) and slot.assign]
    names = {id(tensor): name for name, tensor in itertools.chain(module.named_parameters(), module.named_buffers())}

    def fill(with_stand_ins: bool) -> None:
        for slot in slots:
            assert slot.assign is not None
            path = names[id(slot.value)].split(".")
            slot.assign(functools.reduce(getattr, path, module) if with_stand_ins else slot.value)

    with contextlib.ExitStack() as undo:
        for slot in slots:
            if id(slot.value) not in names:
                name = names[id(slot.value)] = _free_name(module, slot.name)
                module.register_buffer(name, slot.value)
                undo.callback(delattr, module, name)
        undo.callback(fill, False)
        undo.enter_context(module.register_forward_pre_hook(lambda *_: fill(True), prepend=True))
        undo.enter_context(module.register_forward_hook(lambda *_: fill(False)))
        yield
