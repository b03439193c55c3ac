"""The `tilewright` command, which holds the compiler and the tuner."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilewright.element_types import NARROW_FLOATS
from tilewright.errors import Error, InvalidArgument

# A built-in's name, `FILE.tw`, `FILE.tw:NAME`, or source text.
Source = str | os.PathLike[str]

_STATUS_OF_A_MISTAKE = 2


def find() -> Path:
    """The one in this package, or else the one on PATH."""
    own = Path(__file__).parent / "bin" / "tilewright"
    if found := own if own.exists() else shutil.which("tilewright"):
        return Path(found)
    raise Error("this installation is the runtime alone; install the `tilewright` package, or put the command on PATH")


def main() -> None:
    program = find()
    os.execv(program, [str(program), *sys.argv[1:]])


def as_numpy(tensor: Any) -> Any:
    """As a .npy file holds it, which for bf16 is as float32, and for a narrow float as bytes."""
    import numpy as np

    is_narrow = str(tensor.dtype).rpartition(".")[2] in NARROW_FLOATS.values()
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        tensor = tensor.view(sys.modules["torch"].uint8) if is_narrow else tensor
        tensor = tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor
    array = tensor.get() if hasattr(tensor, "get") else np.asarray(tensor)
    if is_narrow:
        return array.view(np.uint8)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


class Scratch:
    """Runs the command, with a temporary folder for what it must read from files."""

    def __enter__(self) -> "Scratch":
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name)
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def operator(self, source: Source, name: str | None) -> str:
        """The command's word for an operator. `name` chooses among those of a file or a text."""
        word = os.fspath(source)
        if isinstance(source, str) and re.search(r"\n|(^|\s)op\s+\w+\s*[<(]", source) and not os.path.exists(source):
            word = str(self.folder / "source.tw")
            Path(word).write_text(_with_absolute_imports(source), encoding="utf-8")
        return f"{word}:{name}" if name else word

    def input(self, name: str, value: Any) -> str:
        """The command's word for a tensor, a .npy path or a scalar."""
        if not hasattr(value, "__dlpack__"):
            return f"--in={name}={str(value).lower()}" if _is_truth(value) else f"--in={name}={value}"
        import numpy as np

        descriptor, path = tempfile.mkstemp(".npy", dir=self.folder)
        with open(descriptor, "wb") as file:
            np.save(file, as_numpy(value))
        return f"--in={name}={path}"

    def run(self, words: Sequence[str], quiet: bool = True) -> str:
        """Gives standard output. The log goes to `sys.stderr`, or with `quiet` its warnings alone."""
        log = []
        with (
            tempfile.TemporaryFile("w+", errors="replace") as output,
            subprocess.Popen(
                [str(find()), *words], stdout=output, stderr=subprocess.PIPE, text=True, errors="replace"
            ) as program,
        ):
            assert program.stderr is not None
            for line in program.stderr:
                log.append(line.replace(f"{self.folder}/", ""))
                if not quiet or re.match(r"\S+ warning: ", line):
                    sys.stderr.write(log[-1])
            if status := program.wait():
                kind = InvalidArgument if status == _STATUS_OF_A_MISTAKE else Error
                raise kind("".join(log[-12:]).strip() or f"`tilewright {words[0]}` ended with status {status}")
            output.seek(0)
            return output.read()

    def parameters(self, operator: str, types: str) -> list[dict[str, Any]]:
        """The rows of `tilewright check`."""
        return json.loads(self.run(["check", operator, "--format=json", *flags(type=types)]))


def flags(**values: object) -> list[str]:
    return [f"--{flag}={value}" for flag, value in values.items() if value not in (None, "")]


def _with_absolute_imports(text: str) -> str:
    """Text has no folder of its own, so it imports from the working directory."""

    def replace(match: re.Match[str]) -> str:
        return f'"{os.path.abspath(match[1])}"' if match[1] else match[0]

    return re.sub(r'#.*|"([^"\n]+)"', replace, text)


def _is_truth(value: Any) -> bool:
    return isinstance(value, bool) or getattr(value, "dtype", None) == "bool"
