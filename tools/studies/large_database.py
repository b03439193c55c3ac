#!/usr/bin/env python3
"""Times the `db` commands on a database whose trials have been multiplied to a million."""

import argparse
import sqlite3
import statistics
from contextlib import closing

from driver import Study

MULTIPLY = """
INSERT OR IGNORE INTO trials
WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < :trials)
SELECT NULL, point, kernel, finished_at - n * 100000000, phase, status, message, p20_us, p50_us, p80_us, samples,
  core_mhz, memory_mhz, disturbance
FROM copies CROSS JOIN trials LIMIT max(0, :trials - (SELECT count(*) FROM trials))
"""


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
        seconds = statistics.median(study.seconds("db", command, "--db", database) for _ in range(7))
        print(f"db {command}: {1000 * seconds:.0f} ms")


if __name__ == "__main__":
    main()
