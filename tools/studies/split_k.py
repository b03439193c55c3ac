#!/usr/bin/env python3
"""Finds the best kernel for each `parts` from 1 to 5, times it by all three methods, and plots the result."""

import argparse
import re
from pathlib import Path

from driver import Row, Study

PARTS = range(1, 6)
METHODS = ["graph", "events", "wall"]


def fastest(study: Study, database: Path) -> dict[tuple[int, str], Row]:
    """The best trial for each number of parts and each method."""
    trials = "SELECT config, method, p50_us FROM results WHERE phase = 'search' AND status = 'ok' ORDER BY p50_us DESC"
    return {
        (int(re.findall(r"parts=(\d+)", row["config"])[0]), row["method"]): row for row in study.query(database, trials)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="m=128,k=11008,n=4096")
    parser.add_argument("--budget", default="1h", help="for each operator's search")
    study = Study(parser)
    for operator in ("matmul", "quant_matmul"):
        database = study.folder / f"{operator}.db"
        tune = ["tune", operator, "--shape", study.options.shape, "--db", database, "--no-fallback"]
        study.run(*tune, "--budget", study.options.budget, *(f"--config=parts={parts}" for parts in PARTS))

        # The other methods time the winners alone.
        found = fastest(study, database)
        configs = [
            found[parts, "graph"]["config"] if (parts, "graph") in found else f"parts={parts}" for parts in PARTS
        ]
        study.run(*tune, "--space=0", "--method", ",".join(METHODS), *(f"--config={config}" for config in configs))

        found = fastest(study, database)
        print(f"{operator}: microseconds by {', '.join(METHODS)}")
        for parts in PARTS:
            times = (f"{found[parts, method]['p50_us']:8.2f}" for method in METHODS)
            print(f"  parts={parts}", *times, "", found[parts, "graph"]["config"], flush=True)
        plot = re.findall(r'(?s)<svg[^>]*"Latency against parts.*?</svg>', study.run("report", "--db", database))[0]
        (study.folder / f"split_k_{operator}.svg").write_text(plot + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
