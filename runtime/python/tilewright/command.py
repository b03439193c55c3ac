"""The `tilewright` command, which holds the compiler and the tuner."""

import os
import shutil
import sys
from pathlib import Path

from tilewright.errors import Error


def find() -> Path:
    """The one in this package, or else the one on PATH."""
    own = Path(__file__).parent / "bin" / "tilewright"
    if found := own if own.exists() else shutil.which("tilewright"):
        return Path(found)
    raise Error("this installation is the runtime alone; install the `tilewright` package, or put the command on PATH")


def main() -> None:
    program = find()
    os.execv(program, [str(program), *sys.argv[1:]])
