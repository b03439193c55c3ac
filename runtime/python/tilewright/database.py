"""A tuned database."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilewright import _native
from tilewright.element_types import Types, types_text
from tilewright.errors import InvalidArgument
from tilewright.stored_operator import Operator


class Database:
    """Opens a file read-only, or a copy of a file's bytes. It holds code, so trust it as you would a shared library.

    `allow_untuned_sizes` lets sizes outside the tuned range use a stored general kernel. `allow_sibling_device` lets a
    device without winners use those of another model whose code it can run.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        *,
        allow_untuned_sizes: bool = False,
        allow_sibling_device: bool = False,
    ) -> None:
        self.path = None if isinstance(source, bytes) else Path(source).absolute()
        self._opened = (
            _native.Database.from_bytes(source)
            if isinstance(source, bytes)
            else _native.Database.from_file(os.fsencode(source))
        )
        self._allowances = allow_untuned_sizes, allow_sibling_device
        self._operators: dict[str, Operator] = {}

    @property
    def operators(self) -> list[str]:
        """The names of those that have winners."""
        return self._opened.operator_names()

    def operator(
        self,
        name: str,
        *,
        types: Types | None = None,
        target: str | None = None,
        allow_untuned_sizes: bool = False,
        allow_sibling_device: bool = False,
    ) -> Operator:
        """Reads the operator's winners as they are now. Without `types`, each call's tensors choose them."""
        allowances = allow_untuned_sizes or self._allowances[0], allow_sibling_device or self._allowances[1]
        return Operator(self._opened, name, types_text(types), *allowances, target or "")

    def __getitem__(self, name: str) -> Operator:
        """As `operator`, but it reads each name once and keeps its loaded code."""
        if name not in self._operators:
            self._operators[name] = self.operator(name)
        return self._operators[name]

    def __contains__(self, name: str) -> bool:
        return name in self.operators

    def query(self, sql: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> list[dict[str, Any]]:
        """The rows of one read-only SQL statement."""
        if self.path is None:
            raise InvalidArgument("a database that was opened from bytes cannot be queried; open its file")
        # Python's sqlite3 may be a second copy of SQLite, whose closing of the file would drop our locks on it.
        values = dict(parameters) if isinstance(parameters, Mapping) else list(parameters)
        columns, rows = _native.query(os.fsencode(self.path), sql, values)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def winners(self, operator: str | None = None) -> list[dict[str, Any]]:
        """A row for each dispatch interval."""
        return self.query(
            "SELECT * FROM winners WHERE :name IS NULL OR operator = :name ORDER BY operator, tuning, position",
            {"name": operator},
        )

    def __repr__(self) -> str:
        return f"<tilewright.Database {self.path or 'in memory'}>"
