#!/usr/bin/env python3
"""Times some hundreds of operators and layers beside the better of eager PyTorch and torch.compile.

It ends with each category's mean and the ten worst rows, over all that it has measured with this database. A later run
skips those rows.
"""

import argparse
import functools
import json
import multiprocessing
import sys
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import workloads
from harness import runner, table
from harness.library import Operator
from harness.rows import Case, Row, Tuning
from workloads import cases, estimates, sources
from workloads.workload import Workload

WORST_ROWS = 10
LEAST_SPEED = {"resnet50": 0.8, "convolution": 0.6, "projection": 0.97}
BY_NAME = {workload.name: workload for workload in workloads.ALL}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--estimate", action="store_true", help="run nothing: give the estimates for sm_90a")
    parser.add_argument("--translate", action="store_true", help="only write the rows' operators, beside the database")
    parser.add_argument("--again", action="store_true", help="measure even the rows that have a result")
    parser.add_argument("--jobs", type=int, help="processes that translate; default: one for each core")
    parser.set_defaults(budget="5s", db=Path("sweep.db"))


def print_summary(speeds: Mapping[str, float], meaning: str) -> None:
    """A speed of 0 stands for a row that failed."""
    categories = defaultdict(list)
    for name, speed in speeds.items():
        if speed > 0:
            categories[BY_NAME[name].category].append(speed)
    if len(categories) > 1:
        categories["All"] = [speed for speed in speeds.values() if speed > 0]
    table.print_means(categories)
    print()
    table.print_columns("The worst rows", meaning)
    for name in sorted(speeds, key=speeds.__getitem__)[:WORST_ROWS]:
        table.print_row(name, f"{speeds[name]:.3f}" if speeds[name] else "FAILED")


def _pool(options: argparse.Namespace) -> ProcessPoolExecutor:
    # A forked process could not trace a gradient once its parent has asked for a GPU.
    return ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"))


class Sweep(runner.Runner):
    def __init__(self, options: argparse.Namespace, rows: list[Row]) -> None:
        super().__init__(options, rows)
        self.workloads = [BY_NAME[row.name] for row in rows]
        self.record_file = Path(f"{options.db}.{'small-' * options.small}speeds.json")
        recorded = json.loads(self.record_file.read_text()) if self.record_file.exists() else {}
        self.recorded: dict[str, float] = {name: speed for name, speed in recorded.items() if name in BY_NAME}
        torch.backends.cudnn.benchmark = True

    def record(self, row: Row, speed: float) -> None:
        self.recorded[row.name] = speed
        self.record_file.write_text(json.dumps(self.recorded, indent=0))

    def is_wanted(self, row: Row) -> bool:
        return self.options.again or self.options.retune or self.options.config or not self.recorded.get(row.name)

    def measure(self, row: Row, case: Case, ops: dict[Tuning, Operator]) -> bool:
        is_right = super().measure(row, case, ops)
        speeds = self.speeds.pop(row.mean_group, [0])
        self.record(row, speeds[0] if is_right else 0)
        return is_right

    def report_failure(self, index: int, cause: str, restart: bool) -> None:
        self.record(self.rows[index], 0)
        super().report_failure(index, cause, restart)

    def translate(self) -> bool:
        files = {sources.file_of(workload, self.options): workload for workload in self.workloads}
        missing = [workload.name for file, workload in files.items() if not file.exists()]
        with _pool(self.options) as pool:
            jobs = {name: pool.submit(_translate, name, self.options) for name in missing}
        failed = {name: error for name, job in jobs.items() if (error := job.exception())}
        for name, error in failed.items():
            print(f"{name} cannot be translated: {error}", file=sys.stderr)
        return not failed

    def estimate(self) -> bool:
        print("\nMicroseconds on an H100 by the compiler's model. Nothing was measured.\n")
        table.print_columns("Workload", "Estimate", "Roofline", "Share", "Workspace, MB", "Tensor cores", "Launches")
        shares: dict[str, float] = {}
        with _pool(self.options) as pool:
            jobs = {row.name: pool.submit(_estimate, row.name, self.options) for row in self.rows}
            for name, job in jobs.items():
                if error := job.exception():
                    shares[name] = 0
                    table.print_row(name, *[""] * 5, f"FAILED: {str(error)[:200]}")
                    continue
                found = job.result()
                shares[name] = found.roofline / found.microseconds
                figures = found.microseconds, found.roofline, shares[name], found.workspace_bytes / 1e6
                has_tensor_cores = "yes" if found.has_tensor_cores else "no"
                table.print_row(name, *map(table.figure, figures), has_tensor_cores, ", ".join(found.launches))
        print_summary(shares, "Share of the roofline")
        return all(shares.values())

    def run(self) -> bool:
        if self.options.estimate:
            return self.estimate()
        is_translated = self.options.resume or self.translate()
        if self.options.translate:
            return is_translated
        all_right = super().run()
        print_summary(self.recorded, "Speed")
        return all_right


# A function cannot be sent to another process, so these take a row's name.
def _translate(name: str, options: argparse.Namespace) -> None:
    sources.translate(BY_NAME[name], options)


def _estimate(name: str, options: argparse.Namespace) -> estimates.Estimate:
    return estimates.estimate(BY_NAME[name], options)


def make_rows(options: argparse.Namespace) -> list[Row]:
    def row(workload: Workload) -> Row:
        build = functools.partial(cases.case_of, workload, options)
        targets = {"torch": LEAST_SPEED.get(workload.category, 0.5)}
        tuning = sources.tuning_of(workload, options)
        return Row(workload.name, tuning, build, targets, mean_group=workload.category, warms_up=True)

    return [row(workload) for workload in workloads.ALL]


if __name__ == "__main__":
    runner.main(__doc__, make_rows, add_options, Sweep)
