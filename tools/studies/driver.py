"""What the studies share: running `tilewright`, and reading its listings."""

import argparse
import json
import subprocess
import time
from pathlib import Path
from typing import Any

Row = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]


class Study:
    """A folder of databases, and the program that fills them."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("folder", type=Path, help="where the databases go; a rerun resumes them")
        parser.add_argument("--program", type=Path, default=ROOT / "build/bin/tilewright")
        parser.add_argument("-v", "--verbose", action="store_true", help="log every trial")
        self.options = parser.parse_args()
        self.folder: Path = self.options.folder
        self.folder.mkdir(parents=True, exist_ok=True)

    def run(self, *arguments: object) -> str:
        command = [str(part) for part in (self.options.program, *arguments)]
        if self.options.verbose and arguments[0] == "tune":
            command.append("-v")
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def seconds(self, *arguments: object) -> float:
        start = time.perf_counter()
        self.run(*arguments)
        return time.perf_counter() - start

    def listing(self, *arguments: object) -> list[Row]:
        rows: list[Row] = json.loads(self.run(*arguments, "--format", "json"))
        return rows

    def query(self, database: Path, sql: str) -> list[Row]:
        return self.listing("db", "sql", "--db", database, sql)

    def in_turns(self, operator: str, shape: str, databases: list[Path]) -> list[Row]:
        """Times the winner of each database, in turns."""
        return self.listing("bench", "-q", operator, "--shape", shape, "--turns", 15, *(f"--db={d}" for d in databases))
