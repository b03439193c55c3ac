"""Registers stored operators as `torch.ops.tilewright.NAME`, and retires those of an earlier text."""

import hashlib
import os
import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from tilewright.database import Database
from tilewright.element_types import Types
from tilewright.stored_operator import Operator
from tilewright.torch.autograd import Recorder
from tilewright.torch.custom_op import CustomOp, not_loaded, outline


class Edition:
    """One text of an operator, with what is loaded of it and of its variants, such as its gradient."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.paths: set[Path | None] = set()
        self.sources: dict[str, list[tuple[Operator, bool]]] = defaultdict(list)
        self.variants: dict[str, CustomOp] = {}
        self.recorder = Recorder(name, self.variants)

    def differs_from(self, ops: Mapping[str, Operator]) -> bool:
        loaded = (old for sources in self.sources.values() for old, _ in sources)
        return any(_are_of_different_texts(old, new) for old in loaded for new in ops.values())

    def add(self, op: Operator, prefetch_const: bool) -> None:
        custom = _declare(op)
        # Two versions of the compiler may declare one text's gradient differently.
        if self.variants.setdefault(op.name, custom) is not custom:
            self.variants[op.name].serve_from([])
            self.variants[op.name] = custom
        self.sources[op.name].insert(0, (op, prefetch_const))
        custom.serve_from([source for source in self.sources[op.name] if outline(source[0]) == outline(op)])

    def retire(self) -> None:
        for custom in self.variants.values():
            custom.serve_from([])
        self.variants.clear()


# By the operator's name, the current one last. They stay for good, because a CUDA graph may refer to their code.
_editions: dict[str, list[Edition]] = defaultdict(list)
# By outline. PyTorch has no safe way to take a registration back.
_declared: dict[str, CustomOp] = {}


def _torch_name(name: str) -> str:
    return name.replace(".", "__")


def _written_name(name: str) -> str:
    return name.partition(".")[0]


def _are_of_different_texts(old: Operator, new: Operator) -> bool:
    if old._revision() and new._revision():
        return old._revision() != new._revision()
    # The first format has only a digest for each binding of the types.
    if not old.name == new.name == _written_name(new.name):
        return False
    contents = old._contents()
    return outline(old) != outline(new) or any(
        contents.get(types, own) != own for types, own in new._contents().items()
    )


def _record(op: CustomOp, *arguments: Any) -> Any:
    return _editions[_written_name(op.name)][-1].recorder.function.apply(op, *arguments)


def _declare(op: Operator) -> CustomOp:
    """Points `torch.ops.tilewright.NAME` at the registration of this declaration."""
    key, name = outline(op), _torch_name(op.name)
    if key not in _declared:
        is_taken = any(custom.name == op.name for custom in _declared.values())
        suffix = f"__{hashlib.sha256(key.encode()).hexdigest()[:8]}" if is_taken else ""
        _declared[key] = CustomOp(op, name + suffix, _record)
    if getattr(torch.ops.tilewright, name) is not _declared[key].packet:
        setattr(torch.ops.tilewright, name, _declared[key].packet)
        torch.compiler.reset()
    return _declared[key]


def _edition_for(name: str, ops: Mapping[str, Operator], path: Path | None) -> Edition:
    editions = _editions[name]
    if editions and not editions[-1].differs_from(ops):
        return editions[-1]
    if editions:
        if path not in editions[-1].paths:
            others = ", ".join(sorted(str(other or "memory") for other in editions[-1].paths))
            message = f"the {name} of {path or 'memory'} is another text than that of {others}, which no longer runs"
            warnings.warn(f"{message}; rename one to keep both", stacklevel=3)
        editions[-1].retire()
    editions.append(Edition(name))
    return editions[-1]


def load(
    database: Database | str | os.PathLike[str] | bytes,
    *,
    types: Mapping[str, Types] | None = None,
    prefetch_const: bool = False,
    allow_untuned_sizes: bool = False,
    allow_sibling_device: bool = False,
) -> Any:
    """Registers each of the database's operators, and returns `torch.ops.tilewright`.

    A call goes to the latest loaded database that is tuned for it. Load again after tuning more, or after an edit.
    `types` chooses by an operator's name among its stored types, as it must where several constants are stored.
    `prefetch_const` promises that no kernel writes a `const` tensor while one of these calls is queued behind it.
    The allowances add to those of the `Database`.
    """
    database = database if isinstance(database, Database) else Database(database)
    families: dict[str, dict[str, Operator]] = defaultdict(dict)
    for name in database.operators:
        families[_written_name(name)][name] = database.operator(
            name,
            types=(types or {}).get(_written_name(name)),
            allow_untuned_sizes=allow_untuned_sizes,
            allow_sibling_device=allow_sibling_device,
        )
    for name, ops in families.items():
        edition = _edition_for(name, ops, database.path)
        edition.paths.add(database.path)
        for op in ops.values():
            edition.add(op, prefetch_const)
    return torch.ops.tilewright


def operator(name: str) -> Any:
    """The PyTorch operator for a stored name such as "matmul" or "matmul.grad"."""
    if not torch.compiler.is_compiling() and not hasattr(torch.ops.tilewright, _torch_name(name)):
        raise not_loaded(name)
    return getattr(torch.ops.tilewright, _torch_name(name)).default
