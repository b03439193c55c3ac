"""Runs an operator by the reference interpreter, which needs no tuning and no GPU."""

import contextlib
import re
import sys
from typing import Any

from tilewright.command import Scratch, Source, flags
from tilewright.element_types import NARROW_FLOATS, Types, element_type_of, torch_dtype, types_text
from tilewright.errors import InvalidArgument


def _is_torch(tensor: Any) -> bool:
    return "torch" in sys.modules and sys.modules["torch"].is_tensor(tensor)


class Reference:
    """An operator, named as for `tune`, that is called as a stored one is. It computes in f64 on the CPU, slowly.

    Where `types` names no type, the tensors choose T. The outputs are PyTorch's if the first tensor is, else NumPy's.
    """

    def __init__(self, operator: Source, types: Types | None = None, *, name: str | None = None) -> None:
        self._source, self._name, self._types = operator, name, types_text(types)
        with Scratch() as scratch:
            scratch.parameters(scratch.operator(operator, name), self._types)

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        import numpy as np

        with Scratch() as scratch:
            operator = scratch.operator(self._source, self._name)
            parameters = scratch.parameters(operator, self._types)
            values, sizes = _bind(parameters, inputs, named)
            names_a_type = re.search(r"=\s*[a-z]", self._types)
            types = self._types if names_a_type else _types_to_fit(scratch, operator, self._types, parameters, values)
            written = [p for p in scratch.parameters(operator, types) if p["role"] in ("inout", "output")]
            paths = [scratch.folder / f"result{index}.npy" for index in range(len(written))]

            words = flags(type=types, shape=",".join(f"{size}={value}" for size, value in sizes.items()))
            words += [scratch.input(name, value) for name, value in values.items()]
            words += [f"--out={p['parameter']}={path}" for p, path in zip(written, paths, strict=True)]
            scratch.run(["run", operator, "--reference", *words])
            results = list(map(np.load, paths))

        first = next((value for value in values.values() if hasattr(value, "__dlpack__")), None)
        outputs = []
        for parameter, result in zip(written, results, strict=True):
            like: Any = values.get(parameter["parameter"], first)
            is_narrow = parameter["type"] in NARROW_FLOATS
            if _is_torch(like):
                torch = sys.modules["torch"]
                dtype, result = torch_dtype(torch, parameter["type"]), torch.from_numpy(result).to(like.device)
                result = result.view(dtype) if is_narrow else result.to(dtype)
            if parameter["role"] == "output":
                outputs.append(result)
            else:
                (like.detach() if _is_torch(like) else like)[...] = result.view(like.dtype) if is_narrow else result
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None


def _bind(
    parameters: list[dict[str, Any]], inputs: tuple[Any, ...], named: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs that are given, and the sizes."""
    operator = parameters[0]["operator"]
    roles = {p["parameter"]: p["role"] for p in parameters if p["role"] != "output"}
    if len(inputs) > len(roles):
        raise InvalidArgument(f"{operator} takes {len(roles)} inputs, not {len(inputs)}")
    values, sizes = dict(zip(roles, inputs, strict=False)), {}
    for name, value in named.items():
        if roles.get(name) != "scalar" and hasattr(value, "__index__") and not hasattr(value, "__dlpack__"):
            sizes[name] = value
        elif name not in roles:
            raise InvalidArgument(f"{operator} has no input '{name}'; it has {', '.join(roles)}")
        elif name in values:
            raise InvalidArgument(f"{operator}: {name} is given twice")
        else:
            values[name] = value
    values = {name: values[name] for name in roles if values.get(name) is not None}
    for name, value in values.items():
        if roles[name] != "scalar" and not hasattr(value, "__dlpack__"):
            raise InvalidArgument(f"{name} must be a DLPack tensor, not {type(value).__name__}")
    return values, sizes


def _types_to_fit(
    scratch: Scratch, operator: str, constants: str, parameters: list[dict[str, Any]], values: dict[str, Any]
) -> str:
    """Binds T to the type of the first tensor that is declared with it, where that is not the default."""
    for index, parameter in enumerate(parameters):
        if parameter["role"] == "scalar" or parameter["parameter"] not in values:
            continue
        given = element_type_of(values[parameter["parameter"]].dtype)
        if given == "u8" and parameter["type"] in NARROW_FLOATS:
            continue
        # The command names any misfit that is left.
        with contextlib.suppress(InvalidArgument):
            types = f"T={given},{constants}"
            if given != parameter["type"] and scratch.parameters(operator, types)[index]["type"] == given:
                return types
    return constants
