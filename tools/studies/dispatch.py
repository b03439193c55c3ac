#!/usr/bin/env python3
"""Tunes a range of m from nothing, then compares its kernels, at sizes it never timed, with kernels tuned there."""

import argparse
import json

from driver import Study

UNTIMED = [3, 13, 45, 100, 150, 300, 555, 1100, 1900, 3333]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operator", default="quant_matmul")
    parser.add_argument("--rest", default="k=11008,n=4096", help="the other sizes")
    parser.add_argument("--largest", type=int, default=4096)
    parser.add_argument("--range-budget", default="3m")
    parser.add_argument("--budget", default="1h", help="for each single size")
    parser.add_argument("--sizes", type=int, nargs="+", default=UNTIMED, help="the values of m to compare at")
    study = Study(parser)
    options = study.options
    ranged, single = study.folder / "range.db", study.folder / "single.db"

    whole = f"m=1..{options.largest},{options.rest}"
    seconds = study.seconds(
        "tune", options.operator, "--shape", whole, "--budget", options.range_budget, "--db", ranged
    )
    (table,) = study.query(ranged, "SELECT count(DISTINCT kernel) AS kernels, count(*) AS intervals FROM winners")
    (trials,) = study.query(ranged, "SELECT count(*) AS n FROM trials")
    print(
        f"{seconds:.0f} s, {trials['n']} trials, {table['kernels']} kernels, {table['intervals']} intervals", flush=True
    )

    # Starting from the range's winners can only make the single sizes harder to match.
    if not single.exists():
        study.run("db", "export", "--db", ranged, "-o", single)
    shapes = [f"m={m},{options.rest}" for m in options.sizes if m < options.largest]
    timed = {row["shape"] for row in study.query(ranged, "SELECT DISTINCT shape FROM results WHERE p50_us NOTNULL")}
    if not timed.isdisjoint(shapes):
        raise SystemExit(f"the range was timed at {sorted(timed.intersection(shapes))}; choose other sizes")
    jobs = study.folder / "single.toml"
    jobs.write_text(
        f"[[job]]\nop = {json.dumps(options.operator)}\nshape = {json.dumps(shapes)}\nbudget = '{options.budget}'\n"
    )
    study.run("tune", jobs, "--db", single, "--no-fallback")

    print(f"{'shape':28} {'dispatched':>10} {'tuned':>10} {'ratio':>6}", flush=True)
    for shape in shapes:
        dispatched, tuned = (row["p50_us"] for row in study.in_turns(options.operator, shape, [ranged, single]))
        print(f"{shape:28} {dispatched:10.2f} {tuned:10.2f} {dispatched / tuned:6.3f}", flush=True)


if __name__ == "__main__":
    main()
