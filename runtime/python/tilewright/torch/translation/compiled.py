"""A tuned translation that is called as its model was."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tilewright.errors import Error, InvalidArgument
from tilewright.torch.translation.binding import BoundModel
from tilewright.torch.translation.comparison import difference, tolerance_for
from tilewright.torch.translation.exporting import signature_of
from tilewright.torch.translation.program import Fixed, Translation
from tilewright.torch.translation.tuning import is_model, tuned


class Compiled:
    """`source` is its text, and `operator` the stored operator. `weights` share their memory with the model's."""

    def __init__(
        self,
        translation: Translation,
        original: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        tolerance: float | None,
        settings: Mapping[str, Any],
        retune: bool,
    ) -> None:
        self._translation, self._signature = translation, signature_of(original)
        self.source, self.weights = translation.text.source, translation.weights
        positional, named = pytree.tree_unflatten(translation.arguments, translation.call_spec.in_spec)
        self._positional, self._keywords = len(positional), list(named)
        examples = self._inputs(args, kwargs) | self.weights
        text, ranges, mutated = translation.text, translation.ranges, translation.mutated
        state, options = {*self.weights, *mutated}, ["--retune"] * retune
        self.operator = tuned(translation.name, text, ranges, examples, settings, state, options)
        self._run: Callable[..., Any] = (
            BoundModel(self.operator, self.weights, mutated)
            if is_model(text)
            else functools.partial(self.operator, **self.weights)
        )
        self._compare(original, args, kwargs, tolerance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        inputs = self._inputs(args, kwargs)
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs.values()):
            raise InvalidArgument(
                "an input requires a gradient, which this call would lose; call it under torch.no_grad(), or train "
                'with torch.compile(backend="tilewright")'
            )
        outputs = self._run(*inputs.values(), **self._translation.sizes.keywords_for(inputs))
        left = iter(outputs if isinstance(outputs, tuple) else [outputs])
        results = [
            kind.value if isinstance(kind, Fixed) else next(left) if kind is torch.Tensor else next(left).item()
            for kind in self._translation.results
        ]
        return pytree.tree_unflatten(results, self._translation.call_spec.out_spec)

    def rebind(self) -> None:
        """Takes up weights that were changed where PyTorch counts no change: by `.data`, or in inference mode."""
        if isinstance(self._run, BoundModel):
            self._run.bind()

    def save_weights(self, path: str | os.PathLike[str]) -> None:
        """Writes a safetensors file with each weight and buffer, under the name of its parameter in `source`."""
        from safetensors.torch import save_file

        # Copies, since the library refuses tensors that share memory.
        copies = {name: x.to("cpu", copy=True).contiguous() for name, x in self.weights.items()}
        save_file(copies, os.fspath(path))

    def _inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        """The operator's inputs without the weights, in its order."""
        if len(args) != self._positional and self._signature is not None:
            names = list(self._signature.parameters)
            if max(len(args), self._positional) <= len(names) and not kwargs.keys() & set(names[: len(args)]):
                kwargs = dict(zip(names, args, strict=False)) | dict(kwargs)
                args = [kwargs.pop(name) for name in names[: self._positional] if name in kwargs]
        ordered = {name: kwargs[name] for name in self._keywords if name in kwargs} | dict(kwargs)
        leaves, structure = pytree.tree_flatten((tuple(args), ordered))
        if structure != self._translation.call_spec.in_spec:
            positional, named = pytree.tree_unflatten(self._translation.arguments, self._translation.call_spec.in_spec)
            raise InvalidArgument(f"the arguments must be arranged as the examples were: {positional}, {named}")
        inputs = {}
        for parameter, leaf in zip(self._translation.arguments, leaves, strict=True):
            if isinstance(parameter, str):
                if not torch.is_tensor(leaf):
                    raise InvalidArgument(f"{parameter} must be a tensor, not {type(leaf).__name__}")
                inputs[parameter] = leaf
            elif torch.is_tensor(leaf) or leaf != parameter.value:
                raise InvalidArgument(
                    f"{parameter.name} was compiled as {parameter.value!r}, and cannot be {leaf!r}; to vary it, make "
                    "it a tensor in the examples"
                )
        return inputs

    def _compare(self, original: Callable[..., Any], args: Any, kwargs: Any, tolerance: float | None) -> None:
        inputs = self._inputs(args, kwargs) | self.weights
        before = {name: inputs[name].detach().clone() for name in self._translation.mutated}

        def outcome(function: Callable[..., Any]) -> dict[str, Any]:
            try:
                results = pytree.tree_leaves(function(*args, **kwargs))
                found = {f"result {place}": x for place, x in enumerate(results)} | {x: inputs[x] for x in before}
                return {name: x.clone() if torch.is_tensor(x) else x for name, x in found.items()}
            finally:
                for name, saved in before.items():
                    inputs[name].copy_(saved)

        with torch.no_grad():
            ours, theirs = outcome(self), outcome(original)
        if tolerance is None:
            tolerance = tolerance_for(filter(torch.is_tensor, [*inputs.values(), *theirs.values()]))
        for name, expected in theirs.items():
            is_numeric = isinstance(expected, torch.Tensor | int | float)
            if is_numeric and (found := difference(ours[name], expected, tolerance)):
                raise Error(
                    f"{self._translation.name} does not agree with PyTorch on the examples. In {name}, {found}. "
                    f"If rounding explains that, raise `tolerance` from {tolerance:g}."
                )
