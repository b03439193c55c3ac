"""Collects an operator's statements, and gives out names."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch

from tilewright._native import ELEMENT_TYPES
from tilewright.torch.translation.expressions import Expr
from tilewright.torch.translation.indices import Index, Shape, index, natural, surely_less, variable
from tilewright.torch.translation.rows import NO_ROWS
from tilewright.torch.translation.values import Element, Value, is_short_float, reshaped, rounded

_KEYWORDS = "op fn import let for const inout and or not inf true false where sum prod max min argmax argmin"
WORDS = frozenset((*_KEYWORDS.split(), *ELEMENT_TYPES))
_LONGEST_NAME = 120
_RANGE = r"(\w+) < "


class Overwritten(Exception):
    """A tensor was updated in place, but its earlier elements turn out to be needed."""


class _Statement(NamedTuple):
    target: str
    text: str
    heading: str


class Writer:
    def __init__(self) -> None:
        self.hint = "t"  # What the next `let` is named after.
        self.hints: dict[Value, str] = {}  # For values that may get their `let` only where they are used.
        self.heading = ""  # The layer that it belongs to.
        self.rows = NO_ROWS
        self.updatable: set[str] = set()  # The tensors that may be written in place.
        self._statements: list[_Statement] = []
        self._tensor_names = set(WORDS)
        self._value_names = set(WORDS)
        self._current: dict[str, Value] = {}
        self._results: dict[str, str] = {}  # By the `let` that each replaces.
        self._stored: dict[tuple[Value, bool], Value] = {}

    def parameter_name(self, wanted: str) -> str:
        return _claim(wanted, self._tensor_names)

    def size_name(self, wanted: str) -> str:
        return _claim(wanted, self._value_names)

    def tensor(
        self,
        name: str,
        shape: Shape,
        dtype: torch.dtype,
        axes: Sequence[int],
        is_rounded: bool,
        is_natural: bool = False,
    ) -> Value:
        """The elements that `name` has now. It is declared with only these `axes` of the shape."""

        def read(at: Sequence[Index]) -> Expr:
            if self._current[name] is not value:
                raise Overwritten(name)
            element = Expr(f"{name}[{', '.join(at[axis].text for axis in axes)}]")
            return natural(element) if is_natural else element

        reads = dtype != torch.int64 or any(extent != 1 for extent in shape)
        value = self._current[name] = Value(shape, dtype, read, 0, reads, is_rounded, name, tuple(axes))
        return value

    def let(self, x: Value, role: str = "", is_writable: bool = False) -> Value:
        if not is_writable and (flat := self.rows.merged(x.shape)) != x.shape:
            return reshaped(self.let(reshaped(x, tuple(map(index, flat))), role), x.shape)
        stem = _identifier(f"{self.hint}_{role}" if role else self.hint)
        numbered = (f"{stem}_{number}" for number in itertools.count(2))
        name = self.parameter_name(next(n for n in itertools.chain([stem], numbered) if n not in self._tensor_names))
        axes = [axis for axis, extent in enumerate(x.shape) if is_writable or extent != 1]
        with self._open([x.shape[axis] for axis in axes]) as (own, _, ranges):
            at = [own[axes.index(axis)] if axis in axes else index(0) for axis in range(x.rank)]
            element = x.at(at)
            self._add(name, f"let {name}[{ranges}] = {element}")
        is_natural = not is_writable and isinstance(element, Index) and surely_less(-1, element)
        return self.tensor(name, x.shape, x.dtype, axes, x.is_rounded and not is_writable, is_natural)

    def stored(self, x: Value, role: str = "", rounds: bool = False) -> Value:
        """`x` in a form that may be read many times."""
        if x.is_free:
            return x
        key = x, rounds and is_short_float(x.dtype)
        if key not in self._stored:
            own = self.hint
            self.hint, role = (self.hints[x], "") if x in self.hints else (own, role)
            self._stored[key] = self.let(rounded(x) if rounds else x, role)
            self.hint = own
        return self._stored[key]

    def assign(self, name: str, x: Value) -> None:
        with self._open(x.shape) as (at, names, _):
            self._add(name, f"{name}[{', '.join(names)}] = {x.at(at)}")

    def give(self, name: str, x: Value) -> None:
        """As `assign`, for a result. Indices that have a `let` are written there at once, since a copy of them would
        keep what reads them from sharing their launch.
        """
        own = [statement for statement in self._statements if statement.target == x.name]
        is_let = len(own) == 1 and own[0].text.startswith("let ") and len(x.checked_axes) == x.rank
        if x.name is None or x.name in self._results or not is_let or x.dtype != torch.int64:
            self.assign(name, x)
        else:
            self._results[x.name] = name

    def tensors_read_by(self, x: Value) -> set[str]:
        with self._open(x.shape) as (at, _, _):
            return set(_tensors_in(x.at(at).text))

    def writable(self, x: Value) -> Value:
        """A tensor with the elements of `x`, for `update`."""
        if x.name is None or x.name not in self.updatable:
            return self.let(x, is_writable=True)
        x.at([index(0)] * x.rank)  # Raises if it is no longer current.
        return self.tensor(x.name, x.shape, x.dtype, range(x.rank), True)

    def update(
        self,
        target: Value,
        extents: Sequence[Index],
        place: Callable[[Sequence[Index]], Sequence[Index]],
        element: Element,
        symbol: str = "=",
    ) -> None:
        assert target.name is not None
        with self._open(extents or [index(1)]) as (at, _, ranges):
            at = at[: len(extents)]
            self._add(target.name, f"for {ranges}: {target.at(place(at))} {symbol} {element(at)}")

    def reduce(self, kind: str, extents: Sequence[Index], term: Element, place: Index | None = None) -> Expr:
        if kind == "sum" and len(flat := self.rows.merged(extents)) < len(extents):
            whole = Value(tuple(extents), torch.float32, term)
            return self.reduce(kind, list(map(index, flat)), reshaped(whole, tuple(map(index, flat))).at)
        kept = [extent for extent in extents if extent != 1]
        if not kept:
            return index(0) if kind.startswith("arg") else term([index(0)] * len(extents))
        with self._open(kept) as (own, _, ranges):
            left = iter(own)
            body = term([index(0) if extent == 1 else next(left) for extent in extents])
        result = Expr(f"{kind}[{ranges}]({body}{'' if place is None else f', {place}'})")
        return natural(result) if kind.startswith("arg") else result

    def body(self, results: Sequence[str]) -> list[str]:
        """The lines of the statements that these tensors need."""
        needed, kept = {*results, *self._results}, []
        for statement in reversed(self._statements):
            if statement.target in needed:
                kept.append(statement)
                needed.update(_tensors_in(statement.text))
        lines: list[str] = []
        for heading, statements in itertools.groupby(reversed(kept), lambda statement: statement.heading):
            lines += [""] * bool(lines) + [f"# {heading}"] * bool(heading)
            lines += [self._with_results(statement) for statement in statements]
        return lines

    def _with_results(self, statement: _Statement) -> str:
        text = statement.text
        if statement.target in self._results:
            head, _, value = text.removeprefix("let ").partition("] = ")
            text = f"{statement.target}[{', '.join(re.findall(_RANGE, head))}] = {value}"
        return re.sub(r"\w+(?=\[)", lambda name: self._results.get(name[0], name[0]), text)

    def _add(self, target: str, text: str) -> None:
        self._statements.append(_Statement(target, text, self.heading))

    @contextlib.contextmanager
    def _open(self, extents: Sequence[Index]) -> Iterator[tuple[list[Index], list[str], str]]:
        candidates = itertools.chain("ijklmnpqrstuvw", (f"i{number}" for number in itertools.count()))
        names = list(itertools.islice((name for name in candidates if name not in self._value_names), len(extents)))
        self._value_names.update(names)
        try:
            pairs = list(zip(names, extents, strict=True))
            yield [variable(*pair) for pair in pairs], names, ", ".join(f"{name} < {end}" for name, end in pairs)
        finally:
            self._value_names.difference_update(names)


def _tensors_in(text: str) -> list[str]:
    return re.findall(r"(\w+)\[", text)


def _identifier(wanted: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", wanted)[-_LONGEST_NAME:]
    return name if re.match(r"[A-Za-z_]", name) else f"layer_{name}"


def _claim(wanted: str, taken: set[str]) -> str:
    name = _identifier(wanted)
    while name in taken:
        name += "_"
    taken.add(name)
    return name
