"""The entry point of `torch.compile(backend="tilewright")`.

It lies outside `tilewright.torch`, because importing that registers the back end, and PyTorch refuses to do so twice.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright.errors import InvalidArgument

_DEFAULTS = {"db": "model.db", "target": None, "space": None, "budget": None, "quiet": False}


def backend(
    module: Any, examples: Sequence[Any], options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    if mode is not None or (options or {}).keys() - _DEFAULTS.keys():
        raise InvalidArgument(
            f"this back end has no modes, and only the options {', '.join(_DEFAULTS)}; it got {mode or options}"
        )
    from tilewright.torch.translation.backend import compile_graph

    return compile_graph(module, examples, {**_DEFAULTS, **(options or {})})


def register() -> None:
    from torch._dynamo.backends import registry

    if "tilewright" not in registry._COMPILER_FNS:
        registry.register_backend(backend, name="tilewright")
