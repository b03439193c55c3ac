#!/usr/bin/env python3
"""Times the `db` commands on a database whose trials have been multiplied to a million.

It fails if `db best` takes over 100 ms of CPU time, which other load does not lengthen.
"""

import argparse
import resource
import sqlite3
import statistics
from contextlib import closing

from driver import Study

RUNS = 5
LIMIT_MS = 100

MULTIPLY = """
INSERT OR IGNORE INTO trials
WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < :trials)
SELECT NULL, point, kernel, finished_at - n * 100000000, phase, status, message, p20_us, p50_us, p80_us, samples,
  core_mhz, memory_mhz, disturbance, judged
FROM copies CROSS JOIN trials LIMIT max(0, :trials - (SELECT count(*) FROM trials))
"""


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_000_000)
    study = Study(parser)
    database = study.folder / "large.db"
    study.run("tune", "-q", "silu_and_mul", "--shape", "m=1..64,n=64", "--target=host", "--space=1", "--db", database)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(MULTIPLY, {"trials": study.options.trials})
        print(connection.execute("SELECT count(*) FROM trials").fetchone()[0], "trials")
    for command in ("best", "list", "show"):
        before = cpu_seconds_of_children()
        wall_ms = 1000 * statistics.median(study.seconds("db", command, "--db", database) for _ in range(RUNS))
        cpu_ms = 1000 * (cpu_seconds_of_children() - before) / RUNS
        print(f"db {command}: {wall_ms:.0f} ms, and {cpu_ms:.0f} ms of CPU time", flush=True)
        if command == "best" and cpu_ms > LIMIT_MS:
            raise SystemExit(f"db best must stay under {LIMIT_MS} ms")


if __name__ == "__main__":
    main()
