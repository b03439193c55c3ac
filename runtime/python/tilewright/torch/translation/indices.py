"""Arithmetic on indices and sizes. It knows their ranges, so that a chain of views comes out as a plain read."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilewright.torch.translation import expressions
from tilewright.torch.translation.expressions import ATOM, FALSE, PRODUCT, SUM, TRUE, UNARY, Expr, Refusal, binary


@dataclass(frozen=True, order=True)
class _Factor:
    """The bounds of one that `varies` within a launch are made of sizes, and those of any other are numbers."""

    text: str
    level: int = field(compare=False)
    varies: bool = field(compare=False)
    low: "Index | None" = field(compare=False, default=None)
    high: "Index | None" = field(compare=False, default=None)
    remainder_of: "tuple[Index, Index] | None" = field(compare=False, default=None)


_Term = tuple[_Factor, ...]


def _term_text(term: _Term, count: int) -> Expr:
    if len(term) == 1 and count == 1:
        return Expr(term[0].text, term[0].level)
    parts = [Expr(factor.text, factor.level).within(UNARY) for factor in term]
    parts += [str(count)] if count != 1 or not term else []
    return Expr(" * ".join(parts), PRODUCT if len(parts) > 1 else ATOM)


class Index(Expr):
    """A polynomial with integer coefficients. With any other expression it acts as an `Expr`."""

    def __init__(self, terms: Mapping[_Term, int]) -> None:
        self.terms = {term: count for term, count in terms.items() if count}
        total = None
        for term, count in sorted(self.terms.items(), key=lambda item: (item[1] < 0, not item[0], -abs(item[1]))):
            part = _term_text(term, abs(count))
            alone = -part if count < 0 else part
            total = alone if total is None else binary(total, "-" if count < 0 else "+", part)
        super().__init__(total.text if total else "0", total.level if total else ATOM)

    @property
    def number(self) -> int | None:
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def varies(self) -> bool:
        return any(factor.varies for term in self.terms for factor in term)

    def __index__(self) -> int:
        if self.number is None:
            raise Refusal(f"it needs a fixed number, where it has `{self}`")
        return self.number

    def __eq__(self, other: object) -> bool:
        return isinstance(other, int | Index) and self.terms == index(other).terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Any) -> Any:
        if not _is_integer(other):
            return binary(self, "+", other)
        terms = dict(self.terms)
        for term, count in index(other).terms.items():
            terms[term] = terms.get(term, 0) + count
        return Index(terms)

    def __mul__(self, other: Any) -> Any:
        if not _is_integer(other):
            return binary(self, "*", other)
        terms: dict[_Term, int] = {}
        for left, a in self.terms.items():
            for right, b in index(other).terms.items():
                term = tuple(sorted(left + right))
                terms[term] = terms.get(term, 0) + a * b
        return Index(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Index":
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other if _is_integer(other) else binary(self, "-", other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other if _is_integer(other) else binary(other, "-", self)

    def __floordiv__(self, other: "Index | int") -> "Index":
        divisor = index(other)
        whole, rest = self._split(divisor)
        if rest.number is not None and divisor.number:
            return whole + rest.number // divisor.number
        if is_within(rest, divisor):
            return whole
        low, high = (rest._bound(upper, not rest.varies) for upper in (False, True))
        if low is None or high is None or not divisor.number or divisor.number < 0:
            low, high = (index(0), high) if surely_less(-1, rest) and surely_less(0, divisor) else (None, None)
        else:
            low, high = low // divisor, high // divisor
        return whole + _opaque(binary(rest, "/", divisor), (rest, divisor), low, high)

    def __mod__(self, other: Any) -> Any:
        if not _is_integer(other):
            return binary(self, "%", other)
        divisor = index(other)
        rest = self._split(divisor)[1]
        if rest.number is not None and divisor.number:
            return index(rest.number % divisor.number)
        if is_within(rest, divisor):
            return rest
        low, high = (index(0), divisor - 1) if surely_less(0, divisor) and not divisor.varies else (None, None)
        return _opaque(binary(rest, "%", divisor), (rest, divisor), low, high, (rest, divisor))

    def rejoined(self) -> "Index":
        """With `i` in place of `i / n * n + i % n`."""
        for term, count in self.terms.items():
            for factor in term:
                if factor.remainder_of:
                    value, divisor = factor.remainder_of
                    scale = Index({_without(term, (factor,)): count})
                    other = self - Index({term: count}) + scale * (value - value // divisor * divisor)
                    if len(other.text) < len(self.text):
                        return other.rejoined()
        return self

    def _split(self, divisor: "Index") -> "tuple[Index, Index]":
        """The terms that are multiples of `divisor`, divided by it, and the others."""
        if self == divisor and surely_less(0, divisor):
            return index(1), index(0)
        if len(divisor.terms) != 1 or not surely_less(0, divisor):
            return index(0), self
        ((factors, number),) = divisor.terms.items()
        whole, rest = {}, {}
        for term, count in self.terms.items():
            if count % number == 0 and len(left := _without(term, factors)) == len(term) - len(factors):
                whole[left] = count // number
            else:
                rest[term] = count
        return Index(whole), Index(rest)

    def _bound(self, is_upper: bool, as_number: bool) -> "Index | None":
        """The least or greatest value, in terms of sizes or as a number."""
        if as_number and self.varies:
            in_sizes = self._bound(is_upper, False)
            return None if in_sizes is None else in_sizes._bound(is_upper, True)
        total = index(0)
        for term, count in self.terms.items():
            part = index(count)
            for factor in term:
                end = factor.high if is_upper == (count > 0) else factor.low
                end = end if factor.varies or as_number else Index({(factor,): 1})
                if end is None or (len(term) > 1 and (factor.low is None or not surely_less(-1, factor.low))):
                    return None
                part *= end
            total += part
        return total


Shape = tuple[Index, ...]


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | Index)


def _without(term: _Term, factors: _Term) -> _Term:
    left = list(term)
    for factor in factors:
        if factor in left:
            left.remove(factor)
    return tuple(left)


def _opaque(
    text: Expr,
    operands: Sequence[Index],
    low: Index | None,
    high: Index | None,
    remainder_of: tuple[Index, Index] | None = None,
) -> Index:
    varies = any(operand.varies for operand in operands)
    low, high = (None if end is None else end._bound(upper, not varies) for upper, end in ((False, low), (True, high)))
    return Index({(_Factor(text.text, text.level, varies, low, high, remainder_of),): 1})


def index(value: Expr | int) -> Index:
    """Any integer expression. Nothing is known about one that comes from data."""
    if isinstance(value, Index):
        return value
    if isinstance(value, Expr):
        return Index({(_Factor(value.within(SUM + 1), max(value.level, PRODUCT), True),): 1})
    return Index({(): int(value)})


def natural(value: Expr) -> Index:
    """One from data that is never negative."""
    return Index({(_Factor(value.text, value.level, True, index(0)),): 1})


def size(name: str, least: int, greatest: int | None) -> Index:
    return Index({(_Factor(name, ATOM, False, index(least), None if greatest is None else index(greatest)),): 1})


def variable(name: str, extent: Index) -> Index:
    if extent == 1:
        return index(0)
    return Index({(_Factor(name, ATOM, True, index(0), (extent - 1)._bound(True, False)),): 1})


def surely_less(left: Index | int, right: Index | int) -> bool:
    least = (index(right) - left)._bound(False, True)
    return least is not None and int(least) > 0


def is_within(value: Index, extent: Index) -> bool:
    return surely_less(-1, value) and surely_less(value, extent)


def less(left: Index | int, right: Index | int) -> Expr:
    if surely_less(left, right):
        return TRUE
    return FALSE if surely_less(right, index(left) + 1) else binary(left, "<", right)


def at_least(left: Index | int, right: Index | int) -> Expr:
    opposite = less(left, right)
    return FALSE if opposite is TRUE else TRUE if opposite is FALSE else binary(left, ">=", right)


def equal(left: Index, right: Index | int) -> Expr:
    if left == right:
        return TRUE
    return FALSE if surely_less(left, right) or surely_less(right, left) else binary(left, "==", right)


def inside(value: Index, extent: Index) -> Expr:
    return expressions.all_of([at_least(value, 0), less(value, extent)])


def minimum(left: Index | int, right: Index | int) -> Index:
    a, b = index(left), index(right)
    if surely_less(a, b + 1) or surely_less(b, a + 1):
        return a if surely_less(a, b + 1) else b
    low = index(0) if surely_less(-1, a) and surely_less(-1, b) else None
    return _opaque(expressions.call("min", a, b), (a, b), low, b)


def maximum(left: Index | int, right: Index | int) -> Index:
    a, b = index(left), index(right)
    if surely_less(a, b + 1) or surely_less(b, a + 1):
        return b if surely_less(a, b + 1) else a
    return _opaque(expressions.call("max", a, b), (a, b), b, None)


def product(extents: Iterable[Index | int]) -> Index:
    return math.prod(map(index, extents), start=index(1))


def flattened(indices: Sequence[Index], shape: Sequence[Index]) -> Index:
    """The row-major position."""
    return sum((at * product(shape[axis + 1 :]) for axis, at in enumerate(indices)), index(0)).rejoined()


def unflattened(position: Index, shape: Sequence[Index]) -> list[Index]:
    indices = []
    for extent in reversed(shape[1:]):
        indices.append(position % extent)
        position //= extent
    return [position, *reversed(indices)] if shape else []
