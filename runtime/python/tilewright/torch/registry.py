"""Registers stored operators as `torch.ops.tilewright.NAME`."""

import os
from typing import Any

import torch

from tilewright.database import Database
from tilewright.torch.custom_op import CustomOp, not_loaded, torch_name

_registered: dict[str, CustomOp] = {}


def load(database: Database | str | os.PathLike[str], *, prefetch_const: bool = False) -> Any:
    """Registers each of the database's operators, and returns `torch.ops.tilewright`.

    A call goes to the latest loaded database that is tuned for it. Load again after tuning more.
    `prefetch_const` promises that no kernel writes a `const` tensor while one of these calls is queued behind it.
    """
    database = database if isinstance(database, Database) else Database(database)
    for name in database.operators:
        op = database.operator(name)
        if name not in _registered:
            _registered[name] = CustomOp(op, _registered.get)
        _registered[name].add_source(op, prefetch_const)
    return torch.ops.tilewright


def operator(name: str) -> Any:
    """The PyTorch operator for a stored name such as "matmul" or "matmul.grad"."""
    if not torch.compiler.is_compiling() and name not in _registered:
        raise not_loaded(name)
    return getattr(torch.ops.tilewright, torch_name(name)).default
