"""Puts quantised linear layers into a model."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import torch
from torch import nn

from tilewright.element_types import element_type_of
from tilewright.errors import InvalidArgument, NotFound, SlowPathWarning
from tilewright.torch.linear import QuantizedLinear
from tilewright.torch.weight_formats import format_named, format_stored
from tilewright.tuning import Problem

# Takes a layer's name in the model, and the layer.
Filter = Callable[[str, nn.Linear], bool]


def _is_conv1d(kind: type) -> bool:
    """The linear layer of GPT-2 and its kin, whose weights are [k, n]."""
    return kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")


def _as_linear(layer: nn.Module) -> nn.Linear | None:
    if isinstance(layer, nn.Linear):
        return layer
    if not any(map(_is_conv1d, type(layer).__mro__)):
        return None
    linear = nn.Linear(*layer.weight.shape, device="meta")
    linear.weight, linear.bias = nn.Parameter(layer.weight.T), layer.bias
    return linear.train(layer.training)


def _objection(layer: nn.Module, parent: nn.Module) -> str:
    """Why a replacement might not compute what the layer does, if so."""
    if isinstance(parent, nn.MultiheadAttention):
        return "nn.MultiheadAttention reads its projections' weights itself"
    if nn.utils.parametrize.is_parametrized(layer):
        return "parametrized; fold that in with torch.nn.utils.parametrize.remove_parametrizations"
    if type(layer) is not nn.Linear and not _is_conv1d(type(layer)):
        return f"{type(layer).__name__} is a subclass, which may compute something else"
    # PyTorch has no way to ask for a module's hooks.
    if any(name.endswith("hooks") and hooks for name, hooks in vars(layer).items()):
        return "has hooks, as weight_norm and pruning add; remove them first, and add your own afterwards"
    if "forward" in vars(layer):
        return "its forward was replaced"
    if type(layer.weight) not in (nn.Parameter, torch.Tensor) or not layer.weight.is_floating_point():
        return "its weight is no plain tensor of real floats"
    if layer.state_dict().keys() - {"weight", "bias"}:
        return "holds more than a weight and a bias"
    return ""


def _linears(model: nn.Module, include: Filter | None) -> Iterator[tuple[str, nn.Linear, str]]:
    """Each name of each, with any objection to replacing it."""
    for name, layer in model.named_modules(remove_duplicate=False):
        linear = _as_linear(layer)
        if linear is not None and (include is None or include(name, linear)):
            yield name, linear, _objection(layer, model.get_submodule(name.rpartition(".")[0]))


def linear_problems(
    model: nn.Module, rows: int | tuple[int, int] = (1, 128), include: Filter | None = None, weights: str = "int8"
) -> list[Problem]:
    """What to tune for the layers that `swap_linears` replaces or has replaced. `rows` is batch × sequence length."""
    format_named(weights)
    layers = [(layer, layer.weight.dtype, weights) for _, layer, objection in _linears(model, include) if not objection]
    swapped = [(own, own.scale.dtype, own.weights) for own in model.modules() if isinstance(own, QuantizedLinear)]
    distinct = dict.fromkeys(
        (own.in_features, own.out_features, dtype, name) for own, dtype, name in [*layers, *swapped]
    )
    return [
        Problem(format_named(name).operator, {"m": rows, "k": k, "n": n}, {"T": element_type_of(dtype)})
        for k, n, dtype, name in distinct
    ]


def _replace(model: nn.Module, names: list[str], make: Callable[[str], QuantizedLinear]) -> nn.Module:
    aliases = defaultdict(list)
    for name in names:
        aliases[id(model.get_submodule(name))].append(name)
    # Found again by name, so that each original is freed before the next is quantised.
    for shared in aliases.values():
        replacement = make(shared[0])
        for name in shared:
            if not name:
                return replacement
            path, _, attribute = name.rpartition(".")
            parent = model.get_submodule(path)
            setattr(parent, attribute, replacement)
            if isinstance(parent, nn.TransformerEncoderLayer):
                parent.activation_relu_or_gelu = 0  # Turns off its fused path, which would bypass the layer.
    return model


def swap_linears(model: nn.Module, include: Filter | None = None, weights: str = "int8") -> nn.Module:
    """Replaces each linear layer in place, and returns the model. A layer that is used twice stays shared.

    `weights` is "int8", "int4" or "fp8". A warning names the layers that are left alone, because a replacement might
    compute something else.
    """
    format_named(weights)
    names_by_objection = defaultdict(list)
    for name, _, objection in _linears(model, include):
        names_by_objection[objection].append(name)
    names = names_by_objection.pop("", [])
    if names_by_objection:
        lines = [f"\n  {', '.join(n or 'the model' for n in left)}: {why}" for why, left in names_by_objection.items()]
        warnings.warn(f"swap_linears leaves these layers alone:{''.join(lines)}", SlowPathWarning, stacklevel=2)
    return _replace(
        model, names, lambda name: QuantizedLinear.from_linear(_as_linear(model.get_submodule(name)), weights)
    )


def _read_checkpoint(place: Path) -> dict[str, torch.Tensor]:
    from safetensors.torch import load_file

    files = sorted(place.glob("*.safetensors")) if place.is_dir() else [place] * place.exists()
    if not files:
        raise NotFound(f"there is no .safetensors file at {place}")
    return {name: tensor for file in files for name, tensor in load_file(file).items()}


def restore_linears(model: nn.Module, checkpoint: Mapping[str, torch.Tensor] | str | os.PathLike[str]) -> nn.Module:
    """Gives a model the layers that a swapped one was saved with, and returns it. It loads nothing else.

    `checkpoint` is a state dict, a .safetensors file, or a folder of them as `save_pretrained` writes.
    """
    state = checkpoint if isinstance(checkpoint, Mapping) else _read_checkpoint(Path(checkpoint))
    stored = [key.removesuffix("qweight") for key in state if key.rpartition(".")[2] == "qweight"]
    if not stored:
        raise InvalidArgument(
            "the checkpoint has no int8 layers, nor int4 or FP8 ones; save the model after swap_linears"
        )

    # A layer that is used twice may have been saved under any one of its names.
    layers = {name: (layer, id(model.get_submodule(name))) for name, layer, why in _linears(model, None) if not why}
    replacements = {}
    for prefix in stored:
        if prefix[:-1] not in layers:
            raise InvalidArgument(f"the checkpoint has {prefix}qweight, but the model has no plain linear layer there")
        linear, identity = layers[prefix[:-1]]
        replacements[identity] = _restored(linear, state, prefix)
    names = [name for name, (_, identity) in layers.items() if identity in replacements]
    return _replace(model, names, lambda name: replacements[layers[name][1]])


def _restored(linear: nn.Linear, state: Mapping[str, torch.Tensor], prefix: str) -> QuantizedLinear:
    weight = linear.weight
    weights = format_stored(state[prefix + "qweight"], state.get(prefix + "scale"))
    layer = QuantizedLinear(
        linear.in_features, linear.out_features, linear.bias is not None, weight.device, weight.dtype, weights
    )
    try:
        layer.load_state_dict(
            {key: state[prefix + key] for key in ("qweight", "scale", "bias") if prefix + key in state}
        )
    except RuntimeError as error:
        raise InvalidArgument(f"the checkpoint's {prefix}qweight does not fit the model: {error}") from None
    return layer.train(linear.training)
