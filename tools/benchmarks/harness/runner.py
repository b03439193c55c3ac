"""A benchmark program's command line and main loop. One row's failure or hang does not end the table."""

import argparse
import fnmatch
import gc
import os
import shlex
import subprocess
import sys
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from harness import table, tuning
from harness.library import Operator
from harness.measure import function_of, time_case
from harness.rows import Case, Peer, Row, Tuning

_COLUMNS = ("Workload", "Peers", table.OURS, table.NO_OVERLAP, table.PREFETCH, "Speed (target)", "Check", "Kernel")


def _parse(description: str | None, add_options: Callable[[argparse.ArgumentParser], None]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("rows", nargs="*", default=["*"], help="names or patterns such as 'int8/*'; default: all")
    parser.add_argument("--list", action="store_true", help="print each row's name and tuning command")
    parser.add_argument("--retune", action="store_true", help="tune even what the database has")
    parser.add_argument("--each-size", action="store_true", help="tune each row's own sizes, not a range")
    parser.add_argument("--row-limit", type=float, default=120, metavar="SECONDS", help="for a row, tuning aside")
    parser.add_argument("--warm", type=int, action="append", help=argparse.SUPPRESS)
    parser.add_argument("--resume", type=int, default=0, help=argparse.SUPPRESS)
    tuning.add_options(parser)
    add_options(parser)
    return parser.parse_intermixed_args()


class Runner:
    def __init__(self, options: argparse.Namespace, rows: list[Row]) -> None:
        self.options = options
        self.rows = rows
        self.has_gpu = options.target != "host" and torch.cuda.is_available()
        self.retuned: set[tuple[Tuning, str | None]] = set()
        self.speeds: dict[str, list[float]] = defaultdict(list)

    def is_wanted(self, row: Row) -> bool:
        return True

    def on_gpu(self, row: Row) -> bool:
        return self.has_gpu and not row.on_host

    def target(self, row: Row) -> str | None:
        return self.options.target if self.on_gpu(row) else "host"

    def build(self, row: Row) -> Case:
        torch.manual_seed(0)
        with torch.device("cuda" if self.on_gpu(row) else "cpu"):
            return row.build()

    def warm(self, row: Row) -> None:
        case = self.build(row)
        for peer in case.peers.values():
            if isinstance(peer, Peer) and peer.compile_mode:
                function_of(peer, {})(**(peer.inputs or case.inputs))
        torch.compiler.reset()

    def warm_in_parallel(self) -> None:
        indices = [index for index, row in enumerate(self.rows) if row.warms_up and self.is_wanted(row)]
        cache = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"])
        indices = [index for index in indices if not self.warm_mark(index).exists()]
        if len(indices) < 3 or not self.has_gpu:
            return

        def warm(share: list[int]) -> None:
            words = ["timeout", str(self.options.row_limit * len(share)), sys.executable, *sys.argv]
            words += [f"--warm={index}" for index in share]
            subprocess.run(words, env={**os.environ, "TORCHINDUCTOR_COMPILE_THREADS": "1"}, check=False)

        # A process takes several rows, since importing PyTorch takes longer than compiling one.
        processes = min(len(os.sched_getaffinity(0)), len(indices))
        with ThreadPoolExecutor(processes) as pool:
            list(pool.map(warm, (indices[first::processes] for first in range(processes))))
        # They chose launch settings while sharing the GPU. Each peer deserves to choose again on a quiet one.
        for choice in cache.rglob("*.best_config"):
            choice.unlink()
        cache.mkdir(parents=True, exist_ok=True)
        for index in indices:
            self.warm_mark(index).touch()

    def warm_mark(self, index: int) -> Path:
        return Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]) / f"warm-{self.rows[index].name.replace('/', '-')}"

    def open(self, row: Row, problem: Tuning, case: Case) -> Operator:
        key = problem, self.target(row)
        if (self.options.retune or self.options.config) and key not in self.retuned:
            self.retuned.add(key)
            tuning.tune(self.options, *key, case.inputs)
        return tuning.open_tuned(self.options, *key, case.inputs)

    def measure(self, row: Row, case: Case, ops: dict[Tuning, Operator]) -> bool:
        op = ops[row.tuning]
        verdict = case.check(op)
        choices = {problem: one.select(case.inputs) for problem, one in ops.items()}
        times = time_case(op, ops, case, self.on_gpu(row)) if case.peers else {}
        speeds = {peer: found for peer in row.targets if (found := table.speeds_over(peer, times))}
        if row.mean_group and speeds:
            self.speeds[row.mean_group] += [found[0] for found in speeds.values()]
        outcomes = [table.against_target(found, peer, row.targets[peer]) for peer, found in speeds.items()]
        if row.workspace_under:
            most = max(choice.workspace_bytes for choice in choices.values())
            outcomes.append(table.against_workspace(most, row.workspace_under))
        table.print_row(
            row.name,
            "; ".join(f"{name} {table.figure(times.get(name)) or 'FAILED'}" for name in case.peers),
            *(table.figure(times.get(mode)) for mode in (table.OURS, table.NO_OVERLAP, table.PREFETCH)),
            "; ".join(outcomes),
            verdict.text if verdict.is_right else f"WRONG: {verdict.text}",
            ". ".join(f"{problem.name}: " * bool(row.also) + table.kernel(one) for problem, one in choices.items()),
        )
        return verdict.is_right and all(name in times for name in case.peers)

    def report_failure(self, index: int, cause: str, restart: bool) -> None:
        table.print_row(self.rows[index].name, *[""] * 5, f"FAILED: {cause[:200]}", "")
        if restart:
            # A fault or a hang spoils the CUDA context for good, so the remaining rows get a new process.
            os.execv(sys.executable, [sys.executable, *sys.argv, f"--resume={index + 1}"])

    def run_row(self, index: int) -> bool:
        row = self.rows[index]
        watchdog = threading.Timer(self.options.row_limit, self.report_failure, (index, "out of time", True))
        try:
            case = self.build(row)
            ops = {problem: self.open(row, problem, case) for problem in (row.tuning, *row.also)}
            watchdog.start()
            return self.measure(row, case, ops)
        except Exception as error:  # noqa: BLE001
            traceback.print_exc()
            self.report_failure(index, str(error), restart=self.has_gpu and not _gpu_works())
            return False
        finally:
            watchdog.cancel()

    def run(self) -> bool:
        if not self.options.resume:
            self.warm_in_parallel()
            table.print_heading(self.has_gpu, "Microseconds a call; speeds in the order of our columns", *_COLUMNS)
        all_right = not self.options.resume
        for index in range(self.options.resume, len(self.rows)):
            if not self.is_wanted(self.rows[index]):
                continue
            all_right &= self.run_row(index)
            if "torch._dynamo" in sys.modules:
                torch.compiler.reset()
            gc.collect()
            torch.cuda.empty_cache()
        table.print_means(self.speeds)
        return all_right


def _gpu_works() -> bool:
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def main(
    description: str | None,
    make_rows: Callable[[argparse.Namespace], list[Row]],
    add_options: Callable[[argparse.ArgumentParser], None] = lambda _: None,
    kind: type[Runner] = Runner,
) -> None:
    """Exits with 1 where a row fails or is wrong. A missed target is only reported."""
    options = _parse(description, add_options)
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{options.db.resolve()}.inductor")
    rows = {row.name: row for row in make_rows(options)}
    for pattern in options.rows:
        if not fnmatch.filter(rows, pattern):
            sys.exit(f"no row matches '{pattern}'; --list shows them")
    names = dict.fromkeys(name for pattern in options.rows for name in fnmatch.filter(rows, pattern))
    runner = kind(options, [rows[name] for name in names])
    torch.set_grad_enabled(False)
    if options.list:
        for row in runner.rows:
            for problem in (row.tuning, *row.also):
                print(f"{row.name:40}", shlex.join(tuning.command(options, problem, runner.target(row))))
    elif options.warm:
        for index in options.warm:
            try:
                runner.warm(runner.rows[index])
            except Exception:  # noqa: BLE001
                traceback.print_exc()
            torch.cuda.empty_cache()
    elif not runner.run():
        sys.exit(1)
