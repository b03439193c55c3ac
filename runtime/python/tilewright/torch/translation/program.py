"""Translates an exported program, and remembers how its arguments, weights and results map to the operator's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import Node

from tilewright.errors import InvalidArgument
from tilewright.torch.translation import functions
from tilewright.torch.translation.decompositions import decompositions
from tilewright.torch.translation.dynamic_sizes import DynamicSizes, symbols_of
from tilewright.torch.translation.graph import Input, Size, Text, write_operator
from tilewright.torch.translation.writer import WORDS


@dataclass
class Fixed:
    """An argument or a result that is no tensor, and has the value that it had in the example."""

    name: str
    value: Any


@dataclass
class Translation:
    name: str
    text: Text
    weights: dict[str, torch.Tensor]  # By parameter. They share their memory with the model's.
    mutated: list[str]
    arguments: list[str | Fixed]  # For each of the flattened arguments, its parameter.
    results: list[type | Fixed]  # For each of the flattened results, whether it is a tensor or a number.
    ranges: dict[str, tuple[int, int | None]]
    sizes: DynamicSizes
    call_spec: Any


def _memory_of(tensor: torch.Tensor) -> Any:
    return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def translate_program(program: ExportedProgram, name: str, dimension_names: Mapping[Any, str]) -> Translation:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InvalidArgument(f"an operator cannot be called {name!r}; use letters, digits and `_`")
    name += "_" * (name in WORDS or name in functions.NAMES)
    state, literals = {**program.state_dict, **program.constants}, _literals(program)
    program = program.run_decompositions(dict(decompositions()))
    state = {**program.state_dict, **program.constants, **state}
    signature, graph = program.graph_signature, program.graph

    for spec, node in zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True):
        if spec.target in literals:
            _write_out(node, literals[spec.target])

    finals, results = {}, []
    for spec, node in zip(signature.output_specs, graph.find_nodes(op="output")[0].args[0], strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            results.append(node)
        elif spec.kind.name.endswith("_MUTATION"):
            finals[spec.kind == OutputKind.USER_INPUT_MUTATION, spec.target] = node
        else:
            raise InvalidArgument(f"a program with a {spec.kind.name.lower()} among its results cannot be translated")

    inputs: list[Input] = []
    arguments: list[int | Fixed] = []
    tensors: dict[int, torch.Tensor] = {}
    by_memory: dict[Any, int] = {}
    sizes: dict[Any, Size] = {}
    for spec, node in zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True):
        if isinstance(spec.arg, ConstantArgument):
            arguments.append(Fixed(node.name, spec.arg.value))
        elif not torch.is_tensor(node.meta.get("val")):
            raise InvalidArgument(f"the input {node.name} is neither a tensor nor fixed; pass it as a tensor")
        elif spec.kind == InputKind.USER_INPUT:
            for axis, symbol in symbols_of(node):
                bounds = program.range_constraints[symbol]
                wanted = dimension_names.get((len(arguments), axis), f"{node.name}_{axis}")
                greatest = int(bounds.upper) if bounds.upper.is_Integer else None
                sizes.setdefault(symbol, Size(wanted, max(int(bounds.lower), 1), greatest))
            arguments.append(len(inputs))
            inputs.append(Input(node.name, [node], False, finals.get((True, node.name))))
        elif spec.target not in literals:
            place = by_memory.setdefault(_memory_of(state[spec.target]), len(inputs))
            if place == len(inputs):
                tensors[place] = state[spec.target].detach()
                inputs.append(Input(spec.target, [], True))
            tied = inputs[place]
            inputs[place] = tied._replace(nodes=[*tied.nodes, node], final=finals.get((False, spec.target), tied.final))

    text = write_operator(name, list(graph.nodes), inputs, [node for node in results if isinstance(node, Node)], sizes)
    names = {place: parameter for place, parameter in enumerate(text.inputs) if parameter}
    return Translation(
        name,
        text,
        {names[place]: tensor for place, tensor in tensors.items() if place in names},
        [names[place] for place, one in enumerate(inputs) if one.final],
        [names[one] if isinstance(one, int) else one for one in arguments],
        [_kind_of(node) if isinstance(node, Node) else Fixed("", node) for node in results],
        {text.sizes[symbol]: (one.least, one.greatest) for symbol, one in sizes.items()},
        DynamicSizes({names[place]: inputs[place].nodes[0] for place in names}, text.sizes, graph),
        program.call_spec,
    )


def _kind_of(node: Node) -> type:
    return torch.Tensor if torch.is_tensor(node.meta["val"]) else float


def _literals(program: ExportedProgram) -> dict[str, Any]:
    """Numbers that PyTorch made tensors of, as it does of the 0 in `x[i] = 0`."""
    found = {}
    for spec, node in zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True):
        is_fresh = all(user.target is torch.ops.aten.lift_fresh_copy.default for user in node.users)
        tensor = program.constants.get(spec.target)
        if is_fresh and torch.is_tensor(tensor) and tensor.dim() == 0 and not tensor.is_meta:
            found[spec.target] = tensor.item()
    return found


def _write_out(node: Node, number: Any) -> None:
    with node.graph.inserting_after(node.graph.find_nodes(op="placeholder")[-1]):
        literal = node.graph.call_function(torch.ops.aten.scalar_tensor.default, (number,))
    literal.meta = node.meta
    node.replace_all_uses_with(literal)
