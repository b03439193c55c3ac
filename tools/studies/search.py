#!/usr/bin/env python3
"""Compares two independent searches with each other and with the exhaustive best, all re-timed in turns."""

import argparse

from driver import Study

CASES = ["quant_matmul@m=16,k=11008,n=4096", "softmax@m=4096,n=4096", "matmul@m=64,k=4096,n=14336"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", help=f"OP@SHAPE, repeatable (default: {' '.join(CASES)})")
    study = Study(parser)
    for number, case in enumerate(study.options.case or CASES):
        operator, shape = case.rsplit("@", 1)
        databases = [study.folder / f"{number}-{name}.db" for name in ("exhaustive", "first", "second")]
        trials = []
        for database in databases:
            effort = ["--exhaustive"] if database == databases[0] else []
            study.run("tune", operator, "--shape", shape, "--db", database, "--no-fallback", *effort)
            trials.append(study.query(database, "SELECT count(*) AS n FROM trials WHERE phase = 'search'")[0]["n"])

        rows = study.in_turns(operator, shape, databases)
        print(f"{operator} {shape}")
        for database, count, row in zip(databases, trials, rows, strict=True):
            print(
                f"  {database.stem:13} {count:5} trials ({count / trials[0]:4.0%})"
                f" {row['p50_us']:9.2f} us ({row['p50_us'] / rows[0]['p50_us']:.3f})  {row['config']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
