"""The text of expressions, with no more brackets than they need."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, UNARY, ATOM = range(12)
_LEVELS = {"or": OR, "and": AND, "|": BIT_OR, "^": BIT_XOR, "&": BIT_AND, "<<": SHIFT, ">>": SHIFT}
_LEVELS |= dict.fromkeys("+-", SUM) | dict.fromkeys("*/%", PRODUCT)

Operand: TypeAlias = "Expr | bool | int | float"


class Refusal(Exception):
    """Why one node of a graph cannot be translated."""


def _operator(symbol: str, is_reflected: bool = False) -> Callable[["Expr", Operand], "Expr"]:
    return lambda self, other: binary(other, symbol, self) if is_reflected else binary(self, symbol, other)


class Expr:
    """Python's operators give the language's, so `/` rounds down between integers."""

    def __init__(self, text: str, level: int = ATOM) -> None:
        self.text, self.level = text, level

    def within(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"

    def __str__(self) -> str:
        return self.text

    def __neg__(self) -> "Expr":
        return Expr(f"-{self.within(ATOM)}", UNARY)

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __mod__ = _operator("%")


TRUE, FALSE = Expr("true"), Expr("false")


def expression(value: Operand) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool):
        return TRUE if value else FALSE
    if math.isnan(value):
        return Expr("inf - inf", SUM)
    if isinstance(value, int) and value == -(2**63):
        return Expr(f"{value + 1} - 1", SUM)
    return Expr(repr(value), UNARY if repr(value).startswith("-") else ATOM)


def binary(left: Operand, symbol: str, right: Operand) -> Expr:
    level = _LEVELS.get(symbol, COMPARISON)
    first = expression(left).within(level + (level == COMPARISON))
    return Expr(f"{first} {symbol} {expression(right).within(level + 1)}", level)


def call(function: str, *arguments: Operand) -> Expr:
    return Expr(f"{function}({', '.join(expression(argument).text for argument in arguments)})")


def where(condition: Expr, chosen: Operand, otherwise: Operand) -> Expr:
    if condition is TRUE or condition is FALSE:
        return expression(chosen if condition is TRUE else otherwise)
    return call("where", condition, chosen, otherwise)


def negation(condition: Expr) -> Expr:
    if condition is TRUE or condition is FALSE:
        return FALSE if condition is TRUE else TRUE
    return Expr(f"not {condition.within(NOT)}", NOT)


def all_of(conditions: Iterable[Expr]) -> Expr:
    open_ones = [condition for condition in conditions if condition is not TRUE]
    if any(condition is FALSE for condition in open_ones):
        return FALSE
    return functools.reduce(lambda a, b: binary(a, "and", b), open_ones) if open_ones else TRUE
