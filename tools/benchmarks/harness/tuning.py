"""Finds Tilewright, and has it tune what a database lacks."""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from harness.library import Library, NotTuned, Operator, Value
from harness.rows import Tuning

_failed: set[tuple[str, ...]] = set()


def _default_prefix() -> Path:
    root = Path(__file__).resolve().parents[3]
    installed = shutil.which("tilewright")
    places = [root, root / "build", *([Path(installed).resolve().parents[1]] if installed else [])]
    return next((place for place in places if (place / "lib/libtilewright.so").exists()), root / "build")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--db", type=Path, default=Path("benchmarks.db"), help="default: %(default)s")
    parser.add_argument("--prefix", type=Path, default=_default_prefix(), help="the folder with bin/ and lib/")
    parser.add_argument("--target", help="for `tilewright tune`; with `host`, everything runs on the CPU")
    parser.add_argument("--budget", help="for each `tilewright tune`")
    parser.add_argument("--space", help="for `tilewright tune`")
    parser.add_argument("--config", action="append", default=[], help="for `tilewright tune`; rows are tuned again")
    parser.add_argument("--tune-options", default="", metavar="TEXT", help="anything else for `tilewright tune`")
    parser.add_argument("--no-tune", action="store_true", help="fail a row that the database lacks")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the benchmark itself")


def database_of(options: argparse.Namespace, tuning: Tuning) -> Path:
    return options.db.with_stem(options.db.stem + tuning.apart)


def command(options: argparse.Namespace, tuning: Tuning, target: str | None) -> list[str]:
    words = [str(options.prefix / "bin/tilewright"), "tune", tuning.operator]
    space = tuning.space or options.space
    optional = {"--shape": tuning.shape, "--type": tuning.types, "--target": target}
    optional |= {"--budget": options.budget, "--space": space}
    for flag, value in optional.items():
        words += [flag, value] if value else []
    words += [f"--config={config}" for config in options.config]
    return [*words, *tuning.flags, "--db", str(database_of(options, tuning)), *shlex.split(options.tune_options)]


def tune(options: argparse.Namespace, tuning: Tuning, target: str | None, inputs: Mapping[str, Value]) -> None:
    words = command(options, tuning, target)
    if tuple(words) in _failed:
        raise RuntimeError("its tuning failed for an earlier row")
    with tempfile.TemporaryDirectory() as folder:
        for name in tuning.given:
            value = inputs[name]
            if isinstance(value, torch.Tensor):
                np.save(f"{folder}/{name}.npy", value.cpu().numpy())
                words += ["--in", f"{name}={folder}/{name}.npy"]
            else:
                words += ["--in", f"{name}={value}"]
        print(shlex.join(words), file=sys.stderr, flush=True)
        # The winners' table goes to standard error too: standard output is for our own.
        if status := subprocess.run(words, stdout=sys.stderr, check=False).returncode:
            _failed.add(tuple(command(options, tuning, target)))
            raise RuntimeError(f"tilewright tune ended with status {status}")


def open_stored(
    options: argparse.Namespace, tuning: Tuning, target: str | None, inputs: Mapping[str, Value]
) -> Operator:
    """Opens the operator, and loads its winner for the inputs."""
    library = Library(options.prefix / "lib/libtilewright.so")
    op = Operator(library, database_of(options, tuning), tuning.name, tuning.types, target)
    op.select(inputs)
    return op


def open_tuned(
    options: argparse.Namespace, tuning: Tuning, target: str | None, inputs: Mapping[str, Value]
) -> Operator:
    """As `open_stored`, after tuning where there is no such winner."""
    try:
        return open_stored(options, tuning, target, inputs)
    except NotTuned:
        if options.no_tune:
            raise
    tune(options, tuning, target, inputs)
    return open_stored(options, tuning, target, inputs)
