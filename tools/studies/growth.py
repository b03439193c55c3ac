#!/usr/bin/env python3
"""How processor time and memory grow when an operator, or a database, is ten times as large."""

import argparse
import os
import shutil
import sqlite3
import subprocess
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from driver import Study

# Each makes t{i} from t{p}, the one before it.
STEPS = {
    "pointwise": "let t{i}[a < m, b < n] = tanh(t{p}[a, b]) * t{p}[a, b] + x[a, b]",
    "stencils": "let t{i}[a < m, b < n] = t{p}[a, b - 1] + t{p}[a, b + 1] * x[a, b]",
    "gathers": "let t{i}[a < m, b < n] = t{p}[at[a], b] * x[a, b]",
    "norms": "let t{i}[a < m, b < n] = t{p}[a, b] * rsqrt(sum[c < n](t{p}[a, c] * t{p}[a, c]))",
    "softmaxes": "let e{i}[a < m, b < n] = exp(t{p}[a, b] - max[c < n](t{p}[a, c]))\n"
    "  let t{i}[a < m, b < n] = e{i}[a, b] / sum[c < n](e{i}[a, c])",
    "products": "let t{i}[a < m, b < n] = sum[c < n](t{p}[a, c] * w[c, b])",
    "scatters": "let t{i}[a < m, b < n] = 0.0\n  for a < m, b < n: t{i}[at[a], b] += t{p}[a, b] * x[a, b]",
    "scans": "let t{i}[a < m, b < n] = 0.0\n  for a < m, b < n: t{i}[a, b] = 0.5 * t{i}[a, b - 1] + t{p}[a, b]",
}
# Each is one term of a single statement.
TERMS = {
    "taps": "x[a, b + {i}] * w[{i}, b]",
    "sines": "sin(x[a, b] * w[{i}, b])",
    "moments": "sum[c < n](x[a, c] * w[{i}, c]) * x[a, b]",
}


def operator_text(name: str, length: int) -> str:
    if name in TERMS:
        lines = ["y[a, b] = " + " + ".join(TERMS[name].format(i=i) for i in range(length))]
    else:
        steps = [STEPS[name].format(i=i + 1, p=i) for i in range(length)]
        lines = ["let t0[a < m, b < n] = x[a, b]", *steps, f"y[a, b] = t{length}[a, b]"]
    body = "\n  ".join(lines)
    return f"op f(x: f16[m, n], w: f16[n, n], at: i32[m]) -> (y: f16[m, n]) {{\n  {body}\n}}\n"


def cost(study: Study, arguments: list[object]) -> tuple[float, float]:
    """Processor seconds, children included, and the largest resident megabytes."""
    process = subprocess.Popen([str(part) for part in (study.options.program, *arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"this failed: {arguments}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(study: Study, title: str, command: Callable[[Path], list[object]], files: list[Path]) -> None:
    (time, memory), (more_time, more_memory) = (cost(study, command(file)) for file in files)
    print(
        f"| {title} | {time:.2f} | {more_time:.2f} | {more_time / time:.1f} "
        f"| {memory:.0f} | {more_memory:.0f} | {more_memory / memory:.1f} |",
        flush=True,
    )


def fresh(database: Path) -> Path:
    database.unlink(missing_ok=True)
    return database


def operator_commands(suffix: str) -> dict[str, Callable[[Path], list[object]]]:
    problem = ["--quiet", "--shape", "m=1..512,n=1024", "--target", "sm_90a"]
    small = ["--quiet", "--shape", "m=16,n=64", "--target", "host", "--space", "0"]
    return {
        "space": lambda file: ["space", f"{file}:f{suffix}", *problem],
        "compile": lambda file: ["compile", f"{file}:f{suffix}", *problem, "--emit", "cubin", "-o", f"{file}.cubin"],
        "tune": lambda file: ["tune", f"{file}:f{suffix}", *small, "--db", fresh(Path(f"{file}.db"))],
    }


def study_operators(study: Study) -> None:
    for name in study.options.operators:
        lengths = (study.options.steps, 10 * study.options.steps)
        files = [study.folder / f"{name}{length}.tw" for length in lengths]
        for file, length in zip(files, lengths, strict=True):
            file.write_text(operator_text(name, length))
        compare(study, f"{name}: check", lambda file: ["check", file], files)
        for suffix in ("", ".grad"):
            for title in study.options.commands:
                compare(study, f"{name}{suffix}: {title}", operator_commands(suffix)[title], files)


def multiplied(study: Study, seed: Path, jobs: int, times: int) -> Path:
    """So many times the jobs of `seed`, under other shapes, merged as shards would be."""
    whole, part = study.folder / f"jobs{jobs * times}.db", study.folder / "part.db"
    shutil.copy(seed, whole)
    for copy in range(1, times):
        shutil.copy(seed, part)
        with closing(sqlite3.connect(part)) as connection, connection:
            connection.execute("UPDATE problems SET shape = 'm=1..8,n=' || (substr(shape, 10) + ?)", [copy * jobs])
            connection.execute("UPDATE bounds SET min = min + ?1, max = max + ?1 WHERE size = 1", [copy * jobs])
        study.run("db", "merge", "--quiet", part, "--db", whole)
    return whole


def study_databases(study: Study) -> None:
    seed = study.folder / "seed.db"
    job = ["silu_and_mul", "--target=host", "--no-fallback", "--quiet"]
    study.run("tune", *job, "--space=1", "--shape", "m=1..8,n=64", "--db", seed)
    usual = multiplied(study, multiplied(study, seed, 1, 10), 10, 10)
    files = [usual, multiplied(study, usual, 100, 10)]
    commands: dict[str, Callable[[Path], list[object]]] = {
        "db list": lambda file: ["db", "list", "--db", file],
        "db best": lambda file: ["db", "best", "--db", file],
        "db show": lambda file: ["db", "show", "--db", file],
        "db trials": lambda file: ["db", "trials", "--db", file],
        "db sql": lambda file: ["db", "sql", "SELECT count(p50_us) FROM results", "--db", file],
        "db merge": lambda file: ["db", "merge", file, "--db", f"{file}.merged"],
        "db export": lambda file: ["db", "export", "-o", f"{file}.shipped", "--db", file],
        "report": lambda file: ["report", "--db", file, "-o", f"{file}.html"],
        "bench": lambda file: ["bench", "silu_and_mul", "--target=host", "-q", "--shape", "m=8,n=64", "--db", file],
        "tune": lambda file: ["tune", *job, "--shape", "m=1,n=72", "--space=0", "--db", file],
        "db prune": lambda file: ["db", "prune", "--db", file],
    }
    for title, command in commands.items():
        compare(study, title, command, files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operators", nargs="*", choices=[*STEPS, *TERMS], default=[*STEPS, *TERMS])
    parser.add_argument("--commands", nargs="*", choices=list(operator_commands("")), default=["compile", "space"])
    parser.add_argument("--steps", type=int, default=5, help="in the shorter operator")
    parser.add_argument("--no-databases", action="store_true")
    study = Study(parser)
    print("| Case | Seconds | At ten times | Ratio | MB | At ten times | Ratio |\n" + "| --- " * 7 + "|")
    study_operators(study)
    if not study.options.no_databases:
        study_databases(study)


if __name__ == "__main__":
    main()
