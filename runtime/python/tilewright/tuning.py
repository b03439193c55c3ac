"""Tunes by running the `tilewright` command, so that no candidate can harm this process."""

import itertools
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tilewright.command import Scratch, Source, flags
from tilewright.database import Database
from tilewright.element_types import Types, types_text
from tilewright.errors import InvalidArgument

# A value; (least, greatest) or a range; or any other collection of these, each of which is tuned by itself.
Size = int | tuple[int, int] | range | Collection["Size"]
# Or the command line's text: "m=1..128,k=64".
Shape = str | Mapping[str, Size]


class Problem(NamedTuple):
    """The first arguments of `tune`."""

    operator: str
    shape: Shape
    types: Types | None = None


def _is_one_value(size: Any) -> bool:
    return isinstance(size, str) or not isinstance(size, Iterable) or getattr(size, "ndim", None) == 0


def _bindings(name: str, size: Any) -> list[str]:
    if _is_one_value(size):
        return [f"{name}={size}"]
    if len(size) == 0:
        raise InvalidArgument(f"the size {name} is given no value: {size!r}")
    if isinstance(size, range):
        return [f"{name}={size.start}..{size.stop - 1}"]
    if isinstance(size, tuple | list) and len(size) == 2 and all(map(_is_one_value, size)):
        return [f"{name}={size[0]}..{size[1]}"]
    return list(dict.fromkeys(binding for one in size for binding in _bindings(name, one)))


def _shape_texts(shape: Shape) -> list[str]:
    if isinstance(shape, str):
        return [shape]
    return [",".join(one) for one in itertools.product(*itertools.starmap(_bindings, shape.items()))]


def _share_of(budget: float | str | None, tunings: int) -> str | None:
    text = budget if isinstance(budget, str | None) else f"{budget}s"
    return text and re.sub(r"^\d*\.?\d+(e[-+]?\d+)?", lambda number: f"{float(number[0]) / tunings:g}", text.strip())


def _variants_for_autograd(scratch: Scratch, operator: str, types: str) -> list[str]:
    forward, backward = f"{operator}.forward", f"{operator}.backward"
    kept = {p["parameter"] for p in scratch.parameters(forward, types) if p["role"] == "output"}
    reuses = any(p["parameter"] in kept and not p["optional"] for p in scratch.parameters(backward, types))
    return [forward, backward] if reuses else [f"{operator}.grad"]


def tune(
    operator: Source,
    shape: Shape = "",
    types: Types | None = None,
    *,
    db: str | os.PathLike[str],
    name: str | None = None,
    autograd: bool = False,
    target: str | None = None,
    space: int | None = None,
    budget: float | str | None = None,
    inputs: Mapping[str, Any] | None = None,
    options: Sequence[str] = (),
    quiet: bool = False,
) -> Database:
    """Runs `tilewright tune`, and returns the database.

    `operator` is a built-in's name, `FILE.tw`, `FILE.tw:NAME` or source text, and `name` chooses among the operators of
    a file or a text. `autograd` also tunes what PyTorch's backward pass needs. `budget` is for all of that, in seconds
    or as text such as "2m". `inputs` holds tensors, .npy paths or scalars to time with. `options` holds any other words
    for the command. `quiet` leaves only warnings.
    """
    bindings = types_text(types)
    with Scratch() as scratch:
        word = scratch.operator(operator, name)
        variants = [word, *(_variants_for_autograd(scratch, word, bindings) if autograd else [])]
        tunings = list(itertools.product(variants, _shape_texts(shape)))
        words = flags(
            type=bindings, target=target, space=space, budget=_share_of(budget, len(tunings)), db=os.fspath(db)
        )
        words += itertools.starmap(scratch.input, (inputs or {}).items())
        for variant, sizes in tunings:
            winners = scratch.run(["tune", variant, *flags(shape=sizes), *words, *options], quiet)
            if not quiet:
                sys.stderr.write(winners)
    return Database(db)
