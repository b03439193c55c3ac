"""Tunes a translation as one operator."""

from collections.abc import Mapping
from typing import Any

import torch

from tilewright.errors import InvalidArgument
from tilewright.stored_operator import Operator
from tilewright.torch.translation.graph import Text
from tilewright.tuning import tune

MOST_PARAMETERS, MOST_STATEMENTS = 64, 256


def check_limits(name: str, text: Text) -> None:
    if text.parameters > MOST_PARAMETERS or text.statements > MOST_STATEMENTS:
        raise InvalidArgument(
            f"{name} has {text.parameters} inputs, weights and results, and {text.statements} statements, but an "
            f"operator may have at most {MOST_PARAMETERS} and {MOST_STATEMENTS}; compile its layers one by one, or "
            'use torch.compile(backend="tilewright")'
        )


def tuned(
    name: str,
    text: Text,
    ranges: Mapping[str, tuple[int, int | None]],
    examples: Mapping[str, torch.Tensor],
    settings: Mapping[str, Any],
) -> Operator:
    """`examples` has a tensor for each input, and `settings` are keywords of `tune`."""
    check_limits(name, text)
    if unbounded := [size for size, (_, greatest) in ranges.items() if greatest is None]:
        raise InvalidArgument(
            f"there is no largest value to tune {', '.join(unbounded)} for; give each Dim one, as in Dim(..., max=4096)"
        )
    devices = {str(tensor.device) for tensor in examples.values()}
    kind = next(iter(devices)).partition(":")[0] if len(devices) == 1 else None
    if kind not in ("cpu", "cuda"):
        found = " and ".join(sorted(devices)) or "none"
        raise InvalidArgument(f"the inputs and weights of {name} must be on the CPU or on one GPU; they are on {found}")
    target = settings.get("target") or ("host" if kind == "cpu" else None)
    if (target == "host") != (kind == "cpu"):
        raise InvalidArgument(f"the target is {target}, but the examples are on {devices.pop()}; move them there")

    # Random integers could miss what the real ones select. With ranges, examples would need the largest sizes.
    integers = {} if ranges else {key: x for key, x in examples.items() if not x.is_floating_point()}
    shape = ",".join(f"{size}={least}..{greatest}" for size, (least, greatest) in ranges.items())
    return tune(text.source, shape, inputs=integers, **{**settings, "target": target}).operator(name)
