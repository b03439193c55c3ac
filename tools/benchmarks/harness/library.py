"""libtilewright by ctypes, so that the benchmarks run from a bundle with nothing built."""

import ctypes as c
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import torch

NO_OVERLAP = 1
PREFETCH_CONST = 2

_NOT_FOUND, _NOT_TUNED = 2, 3
_CONST, _INOUT, _OUTPUT = 1, 2, 3
_DL_TYPES = {
    torch.int8: (0, 8),
    torch.int32: (0, 32),
    torch.int64: (0, 64),
    torch.uint8: (1, 8),
    torch.float16: (2, 16),
    torch.float32: (2, 32),
    torch.float64: (2, 64),
    torch.bfloat16: (4, 16),
    torch.bool: (6, 8),
    torch.float8_e4m3fn: (10, 8),
}
_TORCH_TYPES = {code: dtype for dtype, code in _DL_TYPES.items()}

Value: TypeAlias = torch.Tensor | int | float


def _struct(**fields: Any) -> Any:
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


_DataType = _struct(code=c.c_uint8, bits=c.c_uint8, lanes=c.c_uint16)
_Extents = c.POINTER(c.c_int64)
_Tensor = _struct(
    data=c.c_void_p,
    device_type=c.c_int,
    device_id=c.c_int,
    ndim=c.c_int,
    dtype=_DataType,
    shape=_Extents,
    strides=_Extents,
    byte_offset=c.c_uint64,
)
_Parameter = _struct(name=c.c_char_p, type=c.c_char_p, shape=c.c_char_p, role=c.c_int, rank=c.c_int, optional=c.c_int)
_Signature = _struct(name=c.c_char_p, parameters=c.POINTER(_Parameter), parameter_count=c.c_size_t)
_Size = _struct(name=c.c_char_p, value=c.c_int64)
_Shape = _struct(dtype=_DataType, rank=c.c_int, extents=c.c_int64 * 8)
_OperatorOptions = _struct(struct_size=c.c_size_t, flags=c.c_uint64, types=c.c_char_p, target=c.c_char_p)
_CallOptions = _struct(
    struct_size=c.c_size_t,
    flags=c.c_uint64,
    workspace=c.c_void_p,
    workspace_bytes=c.c_size_t,
    sizes=c.POINTER(_Size),
    size_count=c.c_size_t,
)
_Choice = _struct(
    struct_size=c.c_size_t, workspace_bytes=c.c_size_t, launches=c.c_size_t, config=c.c_char_p, interval=c.c_char_p
)


class NotTuned(RuntimeError):
    pass


class Library:
    def __init__(self, path: Path) -> None:
        self.functions = c.CDLL(str(path))
        self.functions.tw_last_error.restype = c.c_char_p
        self.functions.tw_operator_signature.restype = c.POINTER(_Signature)

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.functions, name)(*arguments):
            kind = NotTuned if status in (_NOT_FOUND, _NOT_TUNED) else RuntimeError
            raise kind(self.functions.tw_last_error().decode())


def _describe(value: Value) -> Any:
    if not isinstance(value, torch.Tensor):
        value = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else torch.int64, device="cpu")
    extents = c.c_int64 * value.dim()
    described = _Tensor(
        value.data_ptr(),
        2 if value.is_cuda else 1,
        value.device.index or 0,
        value.dim(),
        _DataType(*_DL_TYPES[value.dtype], 1),
        extents(*value.shape),
        extents(*value.stride()),
    )
    described.owner = value
    return described


@dataclass
class Call:
    """Everything that tw_launch needs, and the objects that it points into."""

    arguments: Any
    options: Any
    choice: Any
    results: tuple[torch.Tensor, ...]
    owners: list[Any]


class Operator:
    """A stored operator. It stays open unless `close` is called, because graphs refer to its code."""

    def __init__(self, library: Library, database: Path, name: str, types: str, target: str | None) -> None:
        self.library = library
        self.handle = c.c_void_p()
        opened = c.c_void_p()
        library.call("tw_database_open", bytes(database), c.byref(opened))
        options = _OperatorOptions(c.sizeof(_OperatorOptions), 0, types.encode(), (target or "").encode())
        try:
            library.call("tw_operator_open", opened, name.encode(), c.byref(options), c.byref(self.handle))
        finally:
            library.functions.tw_database_close(opened)
        signature = library.functions.tw_operator_signature(self.handle).contents
        self.roles = {p.name.decode(): p.role for p in signature.parameters[: signature.parameter_count]}
        self.has_const = _CONST in self.roles.values()

    def close(self) -> None:
        self.library.functions.tw_operator_close(self.handle)

    def select(self, values: Mapping[str, Value]) -> Any:
        """The kernel for these inputs. Any that are missing, as what a forward pass saves, are taken to be dense."""
        return self.bind(values, makes_inputs=True).choice

    def bind(self, values: Mapping[str, Value], flags: int = 0, makes_inputs: bool = False) -> Call:
        """Allocates the outputs and the workspace as PyTorch's operators do. Other integers in `values` are sizes."""
        device = next(value.device for value in values.values() if isinstance(value, torch.Tensor))
        tensors = [_describe(values[name]) if name in values else _Tensor() for name in self.roles]
        arguments = (_Tensor * len(tensors))(*tensors)
        count = c.c_size_t(len(tensors))
        stated = {name: value for name, value in values.items() if name not in self.roles and isinstance(value, int)}
        sizes = [_Size(name.encode(), value) for name, value in stated.items()]
        options = _CallOptions(c.sizeof(_CallOptions), flags, None, 0, (_Size * len(sizes))(*sizes), len(sizes))

        shapes = (_Shape * len(tensors))()
        self.library.call("tw_infer", self.handle, arguments, count, c.byref(options), shapes, None)
        results = []
        for index, ((name, role), shape) in enumerate(zip(self.roles.items(), shapes, strict=True)):
            if role == _OUTPUT or (makes_inputs and name not in values):
                dtype = _TORCH_TYPES[shape.dtype.code, shape.dtype.bits]
                output = torch.empty(shape.extents[: shape.rank], dtype=dtype, device=device)
                arguments[index] = tensors[index] = _describe(output)
            if role in (_OUTPUT, _INOUT):
                results.append(tensors[index].owner)

        choice = _Choice(c.sizeof(_Choice))
        self.library.call("tw_select", self.handle, arguments, count, c.byref(options), c.byref(choice))
        workspace = torch.empty(choice.workspace_bytes + 255, dtype=torch.uint8, device=device)
        options.workspace = (workspace.data_ptr() + 255) // 256 * 256
        options.workspace_bytes = choice.workspace_bytes
        return Call(arguments, options, choice, tuple(results), [tensors, sizes, workspace])

    def __call__(self, flags: int = 0, /, **values: Value) -> tuple[torch.Tensor, ...]:
        call = self.bind(values, flags)
        stream = c.c_void_p(torch.cuda.current_stream().cuda_stream if call.results[0].is_cuda else None)
        count = c.c_size_t(len(call.arguments))
        self.library.call("tw_launch", self.handle, call.arguments, count, stream, c.byref(call.options))
        return call.results
