"""Turns a PyTorch module or function into a tuned operator or model."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from tilewright.errors import InvalidArgument

if TYPE_CHECKING:
    from tilewright.torch.translation.compiled import Compiled
    from tilewright.torch.translation.program import Translation

# The translator is imported on first use, so that a deployment never loads it.


def _translated(
    model: Any, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None, name: str, dynamic_shapes: Any
) -> "tuple[Translation, tuple[Any, ...], dict[str, Any]]":
    from tilewright.torch.translation import exporting
    from tilewright.torch.translation.program import translate_program

    is_exported = isinstance(model, torch.export.ExportedProgram)
    if is_exported and dynamic_shapes is not None:
        raise InvalidArgument("an exported program has its shapes already; give dynamic_shapes to torch.export.export")
    if not is_exported and not callable(model):
        raise InvalidArgument(f"the model must be a module, a function or an exported program, not {type(model)}")
    if is_exported and args is None and kwargs is None and model.example_inputs:
        args, kwargs = model.example_inputs
    if not isinstance(args, tuple | list) and (args is not None or kwargs is None):
        raise InvalidArgument("example_args must be a tuple of the model's arguments, such as (x,)")
    args, kwargs = tuple(args or ()), dict(kwargs or {})
    if is_exported:
        return translate_program(model, name, {}), args, kwargs
    program = exporting.export(model, args, kwargs, dynamic_shapes)
    names = exporting.dimension_names(model, args, kwargs, dynamic_shapes)
    return translate_program(program, name, names), args, kwargs


def translate(
    model: Callable[..., Any] | torch.export.ExportedProgram,
    example_args: Sequence[Any] | None = None,
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    name: str = "model",
    dynamic_shapes: Any = None,
) -> str:
    """The text that `compile` would tune. Meta tensors will do."""
    return _translated(model, example_args, example_kwargs, name, dynamic_shapes)[0].text.source


def compile(
    model: Callable[..., Any] | torch.export.ExportedProgram,
    example_args: Sequence[Any] | None = None,
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    db: str | os.PathLike[str] = "model.db",
    name: str = "model",
    dynamic_shapes: Any = None,
    target: str | None = None,
    space: int | None = None,
    budget: float | str | None = None,
    retune: bool = False,
    tolerance: float | None = None,
    quiet: bool = False,
) -> "Compiled":
    """Translates the model, tunes it into `db`, and compares it with the original on the examples.

    `dynamic_shapes` is that of `torch.export`, and each `Dim` needs a `max`. `tolerance` replaces the comparison's own,
    which depends on the types. `retune` searches further for the pieces that `db` holds already.
    The other settings are those of `tilewright.tune`.
    """
    from tilewright.torch.translation.compiled import Compiled

    translation, args, kwargs = _translated(model, example_args, example_kwargs, name, dynamic_shapes)
    original = model.module() if isinstance(model, torch.export.ExportedProgram) else model
    settings = {"db": db, "target": target, "space": space, "budget": budget, "quiet": quiet}
    return Compiled(translation, original, args, kwargs, tolerance, settings, retune)
