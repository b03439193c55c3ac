#!/usr/bin/env python3
"""Times what a call costs the CPU: a launch from C, opening a large database, and a call from Python.

Only the last needs the `tilewright` Python package.
"""

import argparse
import copy
import ctypes
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import torch
from harness import native, reports, tuning
from harness.measure import launch_loop
from harness.rows import Tuning
from harness.timing import SAMPLES, Timer, WallTimer, time_in_turns
from matmul import make_weights
from operators import CODEBOOK, codebook_argmax_embed, codebook_inputs

KERNELS = 1000
EMPTY_KERNEL = b".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }\n"


class QueueTimer:
    """The time to queue a launch, in batches that are too short to fill the driver's queue."""

    CALLS = 200

    def __init__(self, repeat: Callable[[int], object]) -> None:
        self.repeat = repeat

    def sample(self) -> Callable[[], float]:
        torch.cuda.synchronize()
        start = time.perf_counter()
        self.repeat(self.CALLS)
        microseconds = (time.perf_counter() - start) * 1e6 / self.CALLS
        return lambda: microseconds


def bare_launch_loop(kernels: int) -> Callable[[int], None]:
    def check(status: int) -> None:
        if status:
            raise RuntimeError(f"the bare launch failed with CUDA error {status}")

    driver, module, function = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    check(driver.cuModuleLoadData(ctypes.byref(module), EMPTY_KERNEL))
    check(driver.cuModuleGetFunction(ctypes.byref(function), module, b"empty"))
    return lambda calls: check(
        native.load("loops.c").repeat_bare_launch(driver.cuLaunchKernel, function, calls * kernels)
    )


def decode_step(options: argparse.Namespace) -> tuple[Tuning, dict[str, Any]]:
    k, n = (256, 128) if options.small else (11008, 4096)
    with options.device:
        inputs = {"x": torch.randn(1, k).half(), **make_weights("int8", False, k, n)[0]}
    return Tuning("quant_matmul", f"m=1..128,k={k},n={n}", "T=f16"), inputs


def launch(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    if not options.on_gpu:
        yield "A launch from C", "skipped: no GPU"
        return
    for problem, inputs in [(CODEBOOK, codebook_inputs(options.device)), decode_step(options)]:
        op = tuning.open_tuned(options, problem, options.target, inputs)
        kernels = op.bind(inputs).choice.launches
        loops = {
            "tw_launch": launch_loop(op, inputs),
            "as many empty kernels by cuLaunchKernel": bare_launch_loop(kernels),
        }
        times = time_in_turns({name: QueueTimer(loop) for name, loop in loops.items()})
        torch.cuda.synchronize()
        ours, bare = times.values()
        label = f"A launch from C: {problem.operator}, {kernels} kernel(s)"
        yield label, f"{reports.listed(times, 'µs')}; {ours - bare:.2f} µs more (target: under 1)"


def repeat_tuning(db: sqlite3.Connection, name: str) -> None:
    """Adds older copies of the operator's latest tuning until it has 1,000 winning kernels."""

    def clone(table: str, where: str, key: int, **changes: Any) -> list[int]:
        rows = db.execute(f"SELECT * FROM {table} WHERE {where} = ?", [key]).fetchall()
        rows = [{column: row[column] for column in row.keys() if column != "id"} | changes for row in rows]  # noqa: SIM118
        insert = "INSERT INTO {} ({}) VALUES ({})"
        sql = insert.format(table, ", ".join(rows[0]), ", ".join("?" * len(rows[0])))
        return [db.execute(sql, list(row.values())).lastrowid or 0 for row in rows]

    db.row_factory = sqlite3.Row
    latest = "SELECT tuning FROM current_tunings WHERE name = ? ORDER BY decided_at DESC"
    source = db.execute(f"SELECT * FROM tunings WHERE id = ({latest})", [name]).fetchone()
    variants = db.execute(
        "SELECT v.* FROM variants v JOIN intervals i ON i.id = v.interval WHERE i.tuning = ?", [source["id"]]
    ).fetchall()
    originals = {variant["kernel"] for variant in variants}
    for number in range(KERNELS // len(originals)):
        (problem,) = clone("problems", "id", source["problem"], shape=f"copy {number}")
        (copied,) = clone("tunings", "id", source["id"], problem=problem, decided_at=number + 1)
        kernels = {old: clone("kernels", "id", old, problem=problem, config=f"copy of {old}")[0] for old in originals}
        for old, new in kernels.items():
            clone("code", "kernel", old, kernel=new)
        intervals = {old: clone("intervals", "id", old, tuning=copied)[0] for old in {v["interval"] for v in variants}}
        for old, new in intervals.items():
            clone("bounds", "interval", old, interval=new)
        rows = [(intervals[v["interval"]], v["position"], kernels[v["kernel"]]) for v in variants]
        db.executemany("INSERT INTO variants (interval, position, kernel) VALUES (?, ?, ?)", rows)
    db.commit()


def opening(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    problem, inputs = decode_step(options)
    tuning.open_tuned(options, problem, options.target, inputs)
    with tempfile.TemporaryDirectory() as folder:
        large = copy.copy(options)
        large.db = Path(folder) / "large.db"
        with closing(sqlite3.connect(options.db)) as original, closing(sqlite3.connect(large.db)) as db:
            original.backup(db)
            repeat_tuning(db, problem.operator)
        milliseconds = []
        for _ in range(SAMPLES):
            start = time.perf_counter()
            op = tuning.open_stored(large, problem, options.target, inputs)
            milliseconds.append((time.perf_counter() - start) * 1e3)
            op.close()
    label = f"Opening a database with {KERNELS} kernels of one operator, and loading one"
    yield (
        label,
        f"{statistics.median(milliseconds):.2f} ms, and {milliseconds[0]:.2f} the first time (target: under 10)",
    )


def python_loop(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    import tilewright
    import tilewright.torch

    inputs = codebook_inputs(options.device)
    from_c = launch_loop(tuning.open_tuned(options, CODEBOOK, options.target, inputs), inputs)
    op = tilewright.Database(options.db)[CODEBOOK.operator]
    arguments = tuple(inputs.values())
    outputs = op(*arguments)
    if not all(map(torch.equal, outputs, codebook_argmax_embed(*arguments))):
        raise RuntimeError("the result differs from PyTorch's")
    calls: dict[str, Callable[[], object]] = {
        "one tiny eager op": partial(torch.add, inputs["logits"], inputs["logits"]),
        "eager": partial(codebook_argmax_embed, *arguments),
        "torch.compile": partial(torch.compile(codebook_argmax_embed, dynamic=False), *arguments),
        "ours": partial(op, *arguments),
        "ours with out=": partial(op, *arguments, out=outputs),
        "ours through torch.ops": partial(tilewright.torch.load(options.db).codebook_argmax_embed, *arguments),
    }
    finish = torch.cuda.synchronize if options.on_gpu else lambda: None
    timers: dict[str, Timer] = {name: WallTimer.of_function(call, finish) for name, call in calls.items()}
    timers["tw_launch from a C loop"] = WallTimer(lambda calls: (from_c(calls), finish()), 0.02)
    yield f"{CODEBOOK.operator} from a Python loop", reports.listed(time_in_turns(timers), "µs")


if __name__ == "__main__":
    reports.main(
        argparse.ArgumentParser(description=__doc__), {"launch": launch, "open": opening, "python": python_loop}
    )
