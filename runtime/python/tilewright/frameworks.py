"""How to allocate for each library's tensors, and which stream they are on. No library is imported for this."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from tilewright._native import ELEMENT_TYPES
from tilewright.element_types import DTYPE_NAMES, torch_dtype
from tilewright.errors import InvalidArgument

Extents = tuple[int, ...]
# Takes a shape, dense strides, and one of the framework's `dtypes`.
Allocator = Callable[[Extents, Extents, Any], Any]


class Framework:
    """Any library that follows the array API standard, as NumPy does."""

    has_streams = False
    is_mutable = True
    dtypes: tuple[Any, ...] = ()

    def allocate(self, shape: Extents, element_type: int, like: Any) -> Any:
        namespace = like.__array_namespace__() if hasattr(like, "__array_namespace__") else None
        dtype = getattr(namespace, DTYPE_NAMES[element_type], None)
        if namespace is None or dtype is None:
            raise InvalidArgument(f"cannot make a {type(like).__name__} of {ELEMENT_TYPES[element_type]}; pass out=")
        return namespace.empty(shape, dtype=dtype, device=like.device)

    def direct_allocator(self, gpu: int) -> Allocator | None:
        """A quicker way than `allocate` for one GPU, or for the CPU at -1. It is asked for once."""
        return None

    def current_stream(self, gpu: int) -> int:
        return 0

    def export(self, tensor: Any, stream: int | None) -> Any:
        try:
            return tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            return tensor.__dlpack__(stream=stream)

    def has_memory(self, tensor: Any) -> bool:
        """It is asked only where the address is so low that it could be an offset from null."""
        return True


class NumPy(Framework):
    """Before version 2, it did not follow the standard."""

    def allocate(self, shape: Extents, element_type: int, like: Any) -> Any:
        if ELEMENT_TYPES[element_type] == "bf16":
            raise InvalidArgument("NumPy has no bf16 for an output; pass out=, or another library's tensors")
        return sys.modules["numpy"].empty(shape, DTYPE_NAMES[element_type])


class Jax(Framework):
    is_mutable = False

    def allocate(self, shape: Extents, element_type: int, like: Any) -> Any:
        jax = sys.modules["jax"]
        # By default JAX would narrow a 64-bit output, such as an argmax's.
        with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
            # It fills the array in the background, which must end before we write.
            return super().allocate(shape, element_type, like).block_until_ready()


class CuPy(Framework):
    has_streams = True

    def allocate(self, shape: Extents, element_type: int, like: Any) -> Any:
        with like.device:
            return sys.modules["cupy"].empty(shape, DTYPE_NAMES[element_type])

    def current_stream(self, gpu: int) -> int:
        cuda = sys.modules["cupy"].cuda
        with cuda.Device(gpu):
            return int(cuda.get_current_stream().ptr)


class Torch(Framework):
    has_streams = True

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.dtypes = tuple(torch_dtype(self.torch, name) for name in ELEMENT_TYPES)

    def allocate(self, shape: Extents, element_type: int, like: Any) -> Any:
        return self.torch.empty(shape, dtype=self.dtypes[element_type], device=like.device)

    def direct_allocator(self, gpu: int) -> Allocator | None:
        empty, device = self.torch.empty_strided, self.torch.device("cpu" if gpu < 0 else f"cuda:{gpu}")
        return lambda shape, strides, dtype: empty(shape, strides, dtype=dtype, device=device)

    def current_stream(self, gpu: int) -> int:
        return int(self.torch.cuda.current_stream(gpu).cuda_stream)

    def export(self, tensor: Any, stream: int | None) -> Any:
        # PyTorch exports only from the current GPU.
        with self.torch.cuda.device(tensor.device) if tensor.is_cuda else contextlib.nullcontext():
            return super().export(tensor.detach(), stream)

    def has_memory(self, tensor: Any) -> bool:
        return tensor.numel() == 0 or tensor.data_ptr() not in (0, tensor.storage_offset() * tensor.element_size())


_BY_PACKAGE = {"torch": Torch, "numpy": NumPy, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}


def framework_of(tensor_type: type) -> Framework:
    packages = (base.__module__.partition(".")[0] for base in tensor_type.__mro__)
    return next((_BY_PACKAGE[package] for package in packages if package in _BY_PACKAGE), Framework)()
