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

from harness.library import Value
from harness.rows import Tuning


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
    parser.add_argument("--tune-options", default="", metavar="TEXT", help="anything else for `tilewright tune`")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the benchmark itself")


def command(options: argparse.Namespace, tuning: Tuning, target: str | None) -> list[str]:
    words = [str(options.prefix / "bin/tilewright"), "tune", tuning.operator, "--shape", tuning.shape]
    optional = {"--type": tuning.types, "--target": target, "--budget": options.budget, "--space": options.space}
    for flag, value in optional.items():
        words += [flag, value] if value else []
    return [*words, "--db", str(options.db), *shlex.split(options.tune_options)]


def tune(options: argparse.Namespace, tuning: Tuning, target: str | None, inputs: Mapping[str, Value]) -> None:
    words = command(options, tuning, target)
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
            raise RuntimeError(f"tilewright tune ended with status {status}")
