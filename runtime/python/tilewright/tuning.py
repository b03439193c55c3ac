"""Tunes by running the `tilewright` command, so that no candidate can harm this process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tilewright import command
from tilewright.database import Database, Types, types_text
from tilewright.errors import Error, InvalidArgument

# Each size is a value, or (least, greatest). Or the command line's text: "m=1..128,k=64".
Shape = str | Mapping[str, int | tuple[int, int] | range]


class Problem(NamedTuple):
    """The first arguments of `tune`."""

    operator: str
    shape: Shape
    types: Types | None = None


def _shape_text(shape: Shape) -> str:
    def binding(name: str, value: int | tuple[int, int] | range) -> str:
        if isinstance(value, range):
            return f"{name}={value.start}..{value.stop - 1}"
        return f"{name}={value[0]}..{value[1]}" if isinstance(value, tuple | list) else f"{name}={value}"

    return shape if isinstance(shape, str) else ",".join(binding(*item) for item in shape.items())


def _input_text(value: Any, path: str) -> str:
    if not hasattr(value, "__dlpack__"):
        return str(value).lower() if isinstance(value, bool) else str(value)
    import numpy as np

    if hasattr(value, "detach"):
        value = value.detach().cpu()
        # The command reads bf16 from float32 files.
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value
    np.save(path, value.get() if hasattr(value, "get") else np.asarray(value))
    return path


def _run(words: list[str], quiet: bool) -> None:
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as tuner:
        assert tuner.stdout is not None
        log = []
        for line in tuner.stdout:
            log.append(line)
            if not quiet:
                sys.stderr.write(line)
    if tuner.returncode != 0:
        kind = InvalidArgument if tuner.returncode == 2 else Error
        raise kind("".join(log[-12:]).strip() or f"`tilewright tune` ended with status {tuner.returncode}")


def tune(
    operator: str | os.PathLike[str],
    shape: Shape = "",
    types: Types | None = None,
    *,
    db: str | os.PathLike[str],
    target: str | None = None,
    space: int | None = None,
    budget: float | str | None = None,
    inputs: Mapping[str, Any] | None = None,
    options: Sequence[str] = (),
    quiet: bool = False,
) -> Database:
    """Runs `tilewright tune`, and returns the database.

    `operator` is a built-in's name, `FILE.tw` or `FILE.tw:NAME`. `budget` is in seconds, or text such as "2m".
    `inputs` holds tensors, .npy paths or scalars to time with. `options` holds any other words for the command.
    """
    flags = {
        "shape": _shape_text(shape) or None,
        "type": types_text(types) or None,
        "target": target,
        "space": space,
        "budget": budget if isinstance(budget, str | None) else f"{budget}s",
        "db": os.fspath(db),
    }
    words = [str(command.find()), "tune", os.fspath(operator)]
    words += [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    with tempfile.TemporaryDirectory() as folder:
        for index, (name, value) in enumerate((inputs or {}).items()):
            words.append(f"--in={name}={_input_text(value, f'{folder}/{index}.npy')}")
        _run([*words, *options], quiet)
    return Database(db)
