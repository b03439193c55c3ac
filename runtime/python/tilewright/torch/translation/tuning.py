"""Tunes a translation: a short one as one operator, and any other as a model."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from tilewright.errors import InvalidArgument
from tilewright.stored_operator import Operator
from tilewright.torch.translation.graph import Text
from tilewright.tuning import tune

# Up to here, a search over the whole is short, and may find fusions across what would be pieces.
_MOST_PARAMETERS, _MOST_STATEMENTS = 64, 16


def is_model(text: Text) -> bool:
    return text.parameters > _MOST_PARAMETERS or text.statements > _MOST_STATEMENTS


def tuned(
    name: str,
    text: Text,
    ranges: Mapping[str, tuple[int, int | None]],
    examples: Mapping[str, torch.Tensor],
    settings: Mapping[str, Any],
    state: Collection[str] = (),
    model_options: Sequence[str] = (),
) -> Operator:
    """`examples` has a tensor for each input, and `settings` are keywords of `tune`.

    The examples that `state` names, such as the length of a cache, say nothing of later calls.
    """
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
    integers = {key: x for key, x in examples.items() if not (ranges or x.is_floating_point() or key in state)}
    shape = ",".join(f"{size}={least}..{greatest}" for size, (least, greatest) in ranges.items())
    options = ["--cut", *model_options] if is_model(text) else []
    return tune(text.source, shape, inputs=integers, options=options, **{**settings, "target": target}).operator(name)
