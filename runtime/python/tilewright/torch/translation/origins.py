"""What kind a node is, and where it came from in the user's program, for names and for messages."""

import os
import re
from collections.abc import Mapping

import torch
from torch.fx import Node

from tilewright.errors import InvalidArgument

_LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)


def kind_of(node: Node) -> str:
    return getattr(node.target, "__name__", str(node.target)).partition(".")[0]


def only_moves(node: Node) -> bool:
    return getattr(node.target, "is_view", False) or kind_of(node) in ("clone", "_unsafe_view", "getitem")


def is_attention(node: Node) -> bool:
    return bool(re.fullmatch(r"_?scaled_dot_.*|attention(_backward)?", kind_of(node)))


def is_product(node: Node) -> bool:
    return is_attention(node) or bool(re.fullmatch(r"linear|matmul|(add|b|baddb)?mm|convolution.*", kind_of(node)))


def feeds_product(node: Node) -> bool:
    return any(is_product(user) or (only_moves(user) and feeds_product(user)) for user in node.users)


def _module_of(node: Node) -> str:
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    return stack[-1][0] if stack and re.fullmatch(r"[\w.]*", stack[-1][0]) else ""


def layer_of(node: Node) -> str:
    """The outermost member of a list of modules that holds it, such as `layers.3`."""
    match = re.match(r"(\w+\.)*?\d+\b", _module_of(node))
    return match[0] if match else ""


def name_for(node: Node) -> str:
    """Repeated layers get names that differ only in the layer's number."""
    source = node.all_input_nodes[0] if kind_of(node) == "getitem" else node
    module = re.sub(r"^(\w+\.)*?(?=\w+\.\d+\b)", "", _module_of(node))
    kind = re.sub(r"^native_|^scaled_dot_product_|_with_indices$", "", kind_of(source).strip("_"))
    is_whole_module = module and not module[-1].isdigit() and kind in ("linear", "convolution", "embedding")
    return module if is_whole_module else f"{module}_{kind}".lstrip("_")


def why_there_is_no_rule(node: Node) -> str:
    tags = getattr(node.target, "tags", ())
    if torch.Tag.nondeterministic_seeded in tags:
        return "it needs PyTorch's random numbers; call `eval()`, or pass them in as a tensor"
    if torch.Tag.dynamic_output_shape in tags:
        return "the shape of its result depends on data"
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return "there is no control flow; use `torch.where`"
    return "it has no translation"


def _line_of(node: Node) -> str:
    frames = re.findall(r'File "(.*)", line (\d+), in .*\n(?!\s*File ")(.*)', node.meta.get("stack_trace") or "")
    frames = [frame for frame in frames if not frame[0].startswith("<eval_with_key>")]
    own = [frame for frame in frames if not frame[0].startswith(_LIBRARIES)] or frames
    return "{}:{}: {}".format(*map(str.strip, own[-1])) if own else ""


def listing(refusals: Mapping[Node, str]) -> str:
    by_line: dict[str, dict[str, None]] = {}
    for node, reason in refusals.items():
        what = f"the input {node.name}" if node.op == "placeholder" else str(node.target)
        by_line.setdefault(_line_of(node), {})[f"{what}: {reason}"] = None
    lines: list[str] = []
    for line, reasons in sorted(by_line.items(), key=lambda item: bool(item[0])):
        lines += [f"  {line}"] * bool(line) + [f"    {reason}" for reason in reasons]
    return "\n".join(lines)


class Untranslatable(InvalidArgument):
    def __init__(self, refusals: Mapping[Node, str]) -> None:
        self.refusals = dict(refusals)
        super().__init__(
            f"this program cannot be translated:\n{listing(refusals)}\n"
            'Rewrite these, or leave them to PyTorch with torch.compile(backend="tilewright").'
        )
