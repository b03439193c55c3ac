"""A tuned database."""

import os
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from tilewright import _native
from tilewright.errors import DatabaseError, InvalidArgument
from tilewright.stored_operator import Operator

Types = str | Mapping[str, str]


def types_text(types: Types | None) -> str:
    return types if isinstance(types, str) else ",".join(f"{name}={value}" for name, value in (types or {}).items())


def _allow_only_reading(action: int, *_: str | None) -> int:
    # A read-only connection could still create a file by ATTACH or VACUUM INTO.
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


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

    def operator(self, name: str, *, types: Types | None = None, target: str | None = None) -> Operator:
        """Reads the operator's winners as they are now. Without `types`, each call's tensors choose them."""
        return Operator(self._opened, name, types_text(types), *self._allowances, target or "")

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
        try:
            with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True, timeout=60)) as connection:
                connection.set_authorizer(_allow_only_reading)
                connection.row_factory = sqlite3.Row
                return [dict(row) for row in connection.execute(sql, parameters)]
        except sqlite3.Error as error:
            is_damage = type(error) is sqlite3.DatabaseError and "authoriz" not in str(error)
            raise (DatabaseError if is_damage else InvalidArgument)(f"{self.path}: {error}") from None

    def winners(self, operator: str | None = None) -> list[dict[str, Any]]:
        """A row for each dispatch interval."""
        return self.query(
            "SELECT * FROM winners WHERE :name IS NULL OR operator = :name ORDER BY operator, tuning, position",
            {"name": operator},
        )

    def __repr__(self) -> str:
        return f"<tilewright.Database {self.path or 'in memory'}>"
