"""Writes a functional graph of ATen operators as one operator. It knows no limit on the length."""

import inspect
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from tilewright.torch.translation import functions, origins
from tilewright.torch.translation.expressions import Expr, Refusal
from tilewright.torch.translation.indices import index, size
from tilewright.torch.translation.rows import NO_ROWS, Rows
from tilewright.torch.translation.rules import Call, rule_for
from tilewright.torch.translation.sizes import ON_FLOATS, Sizes
from tilewright.torch.translation.values import LONG, Value, is_short_float, simplified, type_name
from tilewright.torch.translation.writer import Overwritten, Writer

_WIDTH = 116


class Input(NamedTuple):
    name: str  # The one that it would like.
    nodes: Sequence[Node]  # Several for tied weights.
    is_weight: bool = False
    final: Node | None = None  # What it must hold afterwards, if it is mutated.


class Size(NamedTuple):
    name: str
    least: int
    greatest: int | None


@dataclass
class Text:
    source: str
    inputs: list[str | None]  # The parameter for each `Input`. A weight that is never read has none.
    sizes: dict[Any, str]  # By SymPy's symbol.
    parameters: int
    statements: int


def write_operator(
    name: str,
    nodes: Sequence[Node],
    inputs: Sequence[Input],
    results: Sequence[Node],
    sizes: Mapping[Any, Size],
    rows: Rows = NO_ROWS,
) -> Text:
    """Raises `Untranslatable` with all that it cannot write."""
    copied: set[str] = set()
    while True:
        try:
            return _Walk(nodes, inputs, results, sizes, rows, copied).write(name)
        except Overwritten as error:
            copied.add(error.args[0])


class _Walk:
    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Input],
        results: Sequence[Node],
        sizes: Mapping[Any, Size],
        rows: Rows,
        copied: set[str],
    ) -> None:
        self._inputs, self._results, self._rows, self._copied = inputs, results, rows, copied
        self._writer, self._sizes = Writer(), Sizes()
        self._size_names = {symbol: self._writer.size_name(one.name) for symbol, one in sizes.items()}
        self._sizes.known = {s: size(self._size_names[s], one.least, one.greatest) for s, one in sizes.items()}
        self._values: dict[Node, Any] = {}
        self._refusals: dict[Node, str] = {}
        self._ends = [*results, *(one.final for one in inputs if one.final)]
        self._needed = set(self._ends)
        for node in reversed(nodes):
            if node in self._needed:
                self._needed.update(node.all_input_nodes)
        self._nodes = [node for node in nodes if node in self._needed and node.op == "call_function"]

    def write(self, name: str) -> Text:
        # The function's own parameters come first, and have the first choice of names.
        names = {i: self._writer.parameter_name(one.name) for i, one in enumerate(self._inputs) if not one.is_weight}
        count = len(self._results)
        outputs = [self._writer.parameter_name("y" if count == 1 else f"y{place}") for place in range(count)]
        for place, one in enumerate(self._inputs):
            if one.is_weight and (one.final or self._needed.intersection(one.nodes)):
                names[place] = self._writer.parameter_name(one.name)
        declared = [self._declare(names[place], self._inputs[place]) for place in names]
        waiting: dict[Node, list[str]] = {}
        for output, node in zip(outputs, self._results, strict=True):
            waiting.setdefault(node, []).append(output)
        given: dict[str, str] = {}
        for node in self._nodes:
            self._visit(node)
            # At once, since only neighbours share a launch.
            if not self._refusals:
                given |= {output: self._give(output, node) for output in waiting.pop(node, [])}
        if self._refusals:
            raise origins.Untranslatable(self._refusals)

        given |= {output: self._give(output, node) for node, left in waiting.items() for output in left}
        returned = [given[output] for output in outputs]
        mutated = {names[place]: one.final for place, one in enumerate(self._inputs) if one.final}
        self._write_back(mutated)
        body = self._writer.body([*outputs, *mutated])
        lines = [*_heading(name, declared, returned), *(f"  {line}" if line else "" for line in body), "}"]
        definitions = functions.definitions_for("\n".join(body))
        return Text(
            "\n".join([*definitions, *[""] * bool(definitions), *lines, ""]),
            [names.get(place) for place in range(len(self._inputs))],
            self._size_names,
            len(declared) + len(returned),
            sum(line[:1] not in ("", "#") for line in body),
        )

    def _declare(self, name: str, one: Input) -> str:
        example = one.nodes[0].meta["val"]
        try:
            if example.layout != torch.strided:
                raise Refusal("it is not a dense tensor")
            shape, element_type = self._sizes.shape(example), type_name(example.dtype)
        except Refusal as refusal:
            self._refusals[one.nodes[0]] = str(refusal)
            return name
        value = self._writer.tensor(name, shape, example.dtype, range(len(shape)), True)
        self._values.update(dict.fromkeys(one.nodes, value))
        if one.final and name not in self._copied:
            self._writer.updatable.add(name)
        role = "inout " if one.final else "const " if one.is_weight else ""
        return f"{name}: {role}{element_type}[{', '.join(map(str, shape))}]"

    def _visit(self, node: Node) -> None:
        self._writer.hint, self._writer.heading = origins.name_for(node), origins.layer_of(node)
        self._writer.rows = NO_ROWS if origins.is_attention(node) else self._rows
        try:
            if all(source in self._values for source in node.all_input_nodes):
                self._values[node] = self._kept(node, self._evaluate(node))
                return
            is_operator = isinstance(node.target, torch._ops.OperatorBase)
            if not self._refusals or (is_operator and rule_for(node.target) is None):
                raise Refusal(origins.why_there_is_no_rule(node))
        except Refusal as refusal:
            self._refusals[node] = str(refusal)
        # With a stand-in, what follows is still tried.
        try:
            results = [one and Value(one[0], one[1], lambda _: Expr("0"), 0) for one in self._types_of(node)]
        except Refusal:
            return
        if any(results):
            self._values[node] = results if isinstance(node.meta["val"], list | tuple) else results[0]

    def _types_of(self, node: Node) -> list[Any]:
        example = node.meta.get("val")
        examples = example if isinstance(example, list | tuple) else [example]
        if examples and torch.is_tensor(examples[0]):
            type_name(examples[0].dtype)
        return [(self._sizes.shape(x), x.dtype) if torch.is_tensor(x) else None for x in examples]

    def _evaluate(self, node: Node) -> Any:
        arguments, named = map_arg((node.args, node.kwargs), self._values.__getitem__)
        example = node.meta.get("val")
        if node.target is operator.getitem:
            return arguments[0][arguments[1]]
        rule = rule_for(node.target)
        if rule is None and isinstance(example, int | torch.SymInt):
            return self._sizes.integer(example)
        if rule is None and node.target in ON_FLOATS:
            return ON_FLOATS[node.target](*arguments)
        if rule is None:
            raise Refusal(origins.why_there_is_no_rule(node))

        call = Call(self._writer, map_arg(node.args, lambda source: source.meta["val"]), self._types_of(node))
        try:
            inspect.signature(rule).bind(call, *arguments, **named)
        except TypeError:
            raise Refusal("this form of it has no translation") from None
        result = rule(call, *arguments, **named)
        parts = [user for user in node.users if user.target is operator.getitem and user in self._needed]
        if any(result[part.args[1]] is None for part in parts):
            raise Refusal("what it keeps for PyTorch's own backward pass has no translation")
        if isinstance(example, torch.SymInt):
            self._sizes.known[example.node.expr] = result
        return result

    def _kept(self, node: Node, value: Any) -> Any:
        """Gives it a `let`, unless it can be written out where it is used."""
        if not isinstance(value, Value):
            return value
        value = simplified(value)
        self._writer.hints.setdefault(value, self._writer.hint)
        users = [user for user in node.users if user in self._needed and not _is_size(user)]
        is_operand = origins.feeds_product(node) and not _is_softmax(node)
        is_shared = len(users) + self._ends.count(node) > 1
        rounds = is_operand or _passes_through_memory(node)
        if is_shared or rounds or (users and value.operations > LONG):
            return self._writer.stored(value, rounds=rounds)
        return value

    def _give(self, name: str, node: Node) -> str:
        value = self._values[node]
        if isinstance(value, Expr):
            number, example = value, node.meta["val"]
            dtype = torch.float64 if isinstance(example, float | torch.SymFloat) else torch.int64
            value = Value((), torch.bool if isinstance(example, bool | torch.SymBool) else dtype, lambda _: number)
        self._writer.heading = origins.layer_of(node)
        self._writer.give(name, value)
        return f"{name}: {type_name(value.dtype)}[{', '.join(map(str, value.shape))}]"

    def _write_back(self, mutated: Mapping[str, Node]) -> None:
        finals = {name: self._values[node] for name, node in mutated.items()}
        for name, value in list(finals.items()):
            if value.name == name:
                value.at([index(0)] * value.rank)  # Raises if it is no longer current.
                del finals[name]
        for name, value in finals.items():
            # One may be computed from the earlier elements of another.
            if self._writer.tensors_read_by(value) & (finals.keys() - {name}):
                self._writer.hint = f"new_{name}"
                finals[name] = self._writer.let(value)
        for name, value in finals.items():
            self._writer.assign(name, value)


def _is_size(node: Node) -> bool:
    return origins.kind_of(node) == "sym_size"


def _consumers(node: Node) -> list[Node]:
    users = [user for user in node.users if not _is_size(user) and not origins.kind_of(user).startswith("_assert")]
    return [consumer for user in users for consumer in (_consumers(user) if origins.only_moves(user) else [user])]


def _passes_through_memory(node: Node) -> bool:
    """A 16-bit projection or residual that no one launch uses up. Unrounded, it would be stored in twice the bytes."""
    example = node.meta.get("val")
    if not (origins.is_product(node) or origins.kind_of(node) == "add") or not torch.is_tensor(example):
        return False

    def needs_whole(user: Node) -> bool:
        kind = origins.kind_of(user)
        is_norm = kind in ("native_layer_norm", "rms_norm") or (kind == "_to_copy" and len(_consumers(user)) > 1)
        return is_norm or kind in ("index_put", "index_copy", "cat")

    consumers = _consumers(node)
    return is_short_float(example.dtype) and (len(consumers) > 1 or any(map(needs_whole, consumers)))


def _is_softmax(node: Node) -> bool:
    """The compiler rounds such weights itself, and can fuse attention only if they come to it unrounded."""
    return bool(re.fullmatch(r"_(safe_)?softmax", origins.kind_of(node)))


def _heading(name: str, declared: Sequence[str], returned: Sequence[str]) -> list[str]:
    words = [f"{one}," for one in declared[:-1]] + [f"{''.join(declared[-1:])})"]
    words += [f"-> ({', '.join(returned)}) {{" if returned else "{"]
    lines = [f"op {name}({words[0]}"]
    for word in words[1:]:
        if len(lines[-1]) + len(word) < _WIDTH:
            lines[-1] += f" {word}"
        else:
            lines.append(f"    {word}")
    return lines
