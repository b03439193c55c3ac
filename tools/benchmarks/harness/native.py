"""Builds the peers that are written in C and CUDA."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

_COMPILERS = {".c": ["cc", "-O2", "-fPIC"], ".cu": ["nvcc", "-O2", "-arch=native", "-Xcompiler=-fPIC"]}


@functools.cache
def load(file_name: str) -> ctypes.CDLL:
    source = Path(__file__).parents[1] / "native" / file_name
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / f"{source.stem}.so"
        subprocess.run([*_COMPILERS[source.suffix], "-shared", source, "-o", library], check=True)
        return ctypes.CDLL(str(library))
