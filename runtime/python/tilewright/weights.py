"""Named tensors for operators to bind."""

import os
from collections.abc import Mapping
from typing import Any

from tilewright import _native
from tilewright.errors import InvalidArgument
from tilewright.frameworks import framework_of

# A safetensors file, its JSON index or its folder; or tensors by name.
Source = str | os.PathLike[str] | Mapping[str, Any]

_CUDA_DEVICES = 2, 13  # DLPack's kDLCUDA and kDLCUDAManaged.


class Weights:
    """A set on the CPU or on one GPU. The operators that bind it share its memory, and what is prepared from it.

    Tensors are used where they are, and a file's are copied when they are first bound. Where sources share a name, the
    later one counts. Without `gpu`, the set is where its first tensor is, or on the CPU if it has only files.
    """

    def __init__(self, *sources: Source, gpu: int | None = None) -> None:
        for source in sources:
            if not isinstance(source, str | os.PathLike | Mapping):
                raise InvalidArgument(f"weights are a path, or tensors by name, not a {type(source).__name__}")
        tensors = (x for source in sources if isinstance(source, Mapping) for x in source.values())
        self.gpu = _gpu_of(next(tensors, None)) if gpu is None else gpu
        self._set = _native.Weights(-1 if self.gpu is None else self.gpu)
        self._memory: dict[str, Any] = {}
        for source in sources:
            self.add(source)

    def add(self, source: Source) -> None:
        """Operators that are bound already keep what they had."""
        if not isinstance(source, Mapping):
            self._set.add_file(os.fsencode(source))
            return
        for name, tensor in source.items():
            self._set.add(name, tensor)
            # A capsule holds the memory even where the tensor is later given other memory.
            self._memory[name] = framework_of(type(tensor)).export(tensor, None)


def _gpu_of(tensor: Any) -> int | None:
    if not hasattr(tensor, "__dlpack_device__"):
        return None
    kind, ordinal = tensor.__dlpack_device__()
    return int(ordinal) if int(kind) in _CUDA_DEVICES else None
