"""Tilewright's element types, and those of the array libraries."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from tilewright._native import ELEMENT_TYPES
from tilewright.errors import InvalidArgument

PACKED = ("i4", "u4", "f4e2m1")
# Bytes stand in for these where a library lacks them.
NARROW_FLOATS = {"f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2", "f4e2m1": "float4_e2m1fn_x2"}

# "T=f16", {"T": "f16"}, or with a dtype in place of "f16". A constant takes an integer. A type by itself binds T.
Types = str | Mapping[str, Any] | Any


def dtype_name(element_type: str) -> str:
    """As every array library spells it, or the bytes that hold it."""
    if element_type in PACKED or element_type in NARROW_FLOATS:
        return "uint8"
    kind = element_type.rstrip("0123456789")
    return {"f": "float", "bf": "bfloat", "i": "int", "u": "uint"}.get(kind, kind) + element_type[len(kind) :]


DTYPE_NAMES = tuple(map(dtype_name, ELEMENT_TYPES))
_BY_DTYPE_NAME = {NARROW_FLOATS.get(name, dtype_name(name)): name for name in ELEMENT_TYPES if name not in ("i4", "u4")}


def torch_dtype(torch: Any, element_type: str) -> Any:
    # Before 2.10, PyTorch cannot share its narrow floats by DLPack.
    is_narrow = element_type in NARROW_FLOATS and torch.__version__ >= "2.10"
    return getattr(torch, NARROW_FLOATS[element_type] if is_narrow else dtype_name(element_type))


def element_type_of(dtype: Any) -> str:
    """Takes PyTorch's and NumPy's dtypes, and scalar types such as `np.float32`."""
    name = dtype.__name__.rstrip("_") if isinstance(dtype, type) else str(dtype).rpartition(".")[2]
    if name not in _BY_DTYPE_NAME:
        raise InvalidArgument(f"Tilewright has no type for {dtype}; it has {', '.join(ELEMENT_TYPES)}")
    return _BY_DTYPE_NAME[name]


def types_text(types: Types | None) -> str:
    def text(value: Any) -> str:
        if isinstance(value, Integral):
            return str(int(value))
        return _BY_DTYPE_NAME.get(value, value) if isinstance(value, str) else element_type_of(value)

    if isinstance(types, Mapping):
        return ",".join(f"{name}={text(value)}" for name, value in types.items())
    if types is None or (isinstance(types, str) and text(types) not in ELEMENT_TYPES):
        return types or ""
    return f"T={text(types)}"
