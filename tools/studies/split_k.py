#!/usr/bin/env python3
"""Finds the best kernel for each `parts` from 1 to 5, times it by all three methods, and plots the result."""

import argparse
import re

from driver import Study

PARTS = range(1, 6)
METHODS = ["graph", "events", "wall"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="m=128,k=11008,n=4096")
    parser.add_argument("--budget", default="1h", help="for each operator's search")
    study = Study(parser)
    for operator in ("matmul", "quant_matmul"):
        database = study.folder / f"{operator}.db"
        tune = ["tune", operator, "--shape", study.options.shape, "--db", database, "--no-fallback"]
        study.run(*tune, "--budget", study.options.budget, *(f"--config=parts={parts}" for parts in PARTS))

        timed = "SELECT config, method, p50_us FROM results WHERE phase = 'search' AND status = 'ok' ORDER BY p50_us"
        by_graph = [row["config"] for row in study.query(database, timed) if row["method"] == "graph"]
        best = {p: next(config for config in by_graph if f"parts={p}" in config.split(",")) for p in PARTS}
        study.run(*tune, "--space=0", "--method", ",".join(METHODS), *(f"--config={c}" for c in best.values()))

        times = {(row["config"], row["method"]): row["p50_us"] for row in study.query(database, timed)}
        print(f"{operator}: microseconds by {', '.join(METHODS)}")
        for parts, config in best.items():
            print(f"  parts={parts}", *(f"{times[config, method]:8.2f}" for method in METHODS), "", config, flush=True)
        plot = re.findall(r'(?s)<svg[^>]*"Latency against parts.*?</svg>', study.run("report", "--db", database))[0]
        (study.folder / f"split_k_{operator}.svg").write_text(plot + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
