"""The driver of `tilewright tune --ray`, which runs it as: ray_tune.py ADDRESS PROGRAM DATABASE JOBS.json GPU_MODEL

Tasks compile and actors measure, each into a small database of its own; the driver merges them into the user's.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

try:
    import ray
except ImportError:
    print("error: --ray needs Ray in this python3; install it with: pip install 'tilewright[ray]'", file=sys.stderr)
    sys.exit(2)

POLL_SECONDS = 0.5
MAX_COMPILE_TASKS = 32  # For one job.
MAX_OPEN_JOBS = 256
MODEL_RESOURCE = "accelerator_type:"

# The rows of one job, table by table: its own problem, and that of its kernels for sizes outside the range.
JOB_ROWS = {
    "operators": "name = :name AND types = :types AND content = :content",
    "devices": "1",
    "problems": "operator IN (SELECT id FROM main.operators) AND shape IN (:shape, :widest_shape)"
    " AND target = :target AND atomics = :atomics AND compiler = :compiler",
    "kernels": "problem IN (SELECT id FROM main.problems)",
    "code": ":with_code AND kernel IN (SELECT id FROM main.kernels)",
    "candidates": "kernel IN (SELECT id FROM main.kernels)",
    "tunings": "problem IN (SELECT id FROM main.problems)",
    "points": "tuning IN (SELECT id FROM main.tunings)",
    "trials": "point IN (SELECT id FROM main.points)",
    "intervals": "tuning IN (SELECT id FROM main.tunings)",
    "bounds": "interval IN (SELECT id FROM main.intervals)",
    "variants": "interval IN (SELECT id FROM main.intervals)",
}

Job = dict[str, Any]


def extract(database: Path, job: Job, with_code: bool) -> bytes:
    """A database of the job's rows alone."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "part.db")
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as part:
            part.execute("ATTACH ? AS whole", [str(database)])
            part.execute("BEGIN")
            for pragma in ("application_id", "user_version"):
                part.execute(f"PRAGMA main.{pragma} = {part.execute(f'PRAGMA whole.{pragma}').fetchone()[0]}")
            for (definition,) in part.execute("SELECT sql FROM whole.sqlite_master WHERE sql NOTNULL").fetchall():
                part.execute(definition)
            for table, condition in JOB_ROWS.items():
                query = f"INSERT INTO main.{table} SELECT * FROM whole.{table} WHERE {condition}"
                part.execute(query, {**job, "with_code": with_code})
            part.execute("COMMIT")
        return path.read_bytes()


def on_this_node(program: Path) -> str:
    """At the driver's path, or else on PATH."""
    return shutil.which(program) or shutil.which(program.name) or program.name


def run(*command: object) -> None:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(result.stderr.strip() or f"{command[0]} ended with status {result.returncode}")


def compile_part(program: Path, job: Job, part: int, parts: int) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, database = Path(folder, "operator.tw"), Path(folder, "part.db")
        source.write_text(job["source"], encoding="utf-8", newline="")
        options = [*job["compile_options"].split(), "--compile-only", "--threads=1", f"--shard={part}/{parts}"]
        run(on_this_node(program), "tune", f"{source}:{job['name']}", "--db", database, *options)
        return database.read_bytes()


@dataclass
class Progress:
    results: bytes
    status: int | None  # None while it runs.
    log: str


class Measurer:
    """Holds one device for one job. After a failure Ray restarts it, empty, wherever a device is free."""

    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.database = Path(self.folder.name, "job.db")
        self.log = Path(self.folder.name, "log")
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, program: Path, job: Job, known: bytes) -> None:
        self.database.write_bytes(known)
        measure = on_this_node(program.with_name("tilewright-measure"))
        command = [measure, "--quiet", "--db", str(self.database), *job["measure_options"].split()]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)

    def progress(self, job: Job) -> Progress | None:
        if self.process is None:
            return None
        status = self.process.poll()
        report = Progress(extract(self.database, job, with_code=False), status, self.log.read_text())
        if status is not None:
            self.process = None
            self.folder.cleanup()
        return report


def live_nodes() -> list[dict[str, float]]:
    """The resources of each."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def choose_gpu_model(wanted: str) -> str | None:
    """All jobs are measured on one model, for a database serves only the model that each job was tuned on."""
    counts: Counter[str] = Counter()
    for node in live_nodes():
        for resource in node:
            if resource.startswith(MODEL_RESOURCE):
                counts[resource.removeprefix(MODEL_RESOURCE)] += int(node.get("GPU", 0))
    models = sorted(+counts, key=lambda model: (-counts[model], model))
    chosen = wanted or next(iter(models), None)
    if "GPU" not in ray.cluster_resources():
        warn("the cluster has no GPU; measuring waits for one to join")
    elif wanted and wanted not in models:
        warn(
            f"the cluster has no {wanted}, only {', '.join(models) or 'unnamed GPUs'}; measuring waits for one to join"
        )
    elif not wanted and len(models) > 1:
        warn(f"measuring on {chosen} alone; --gpu-model chooses among {', '.join(models)}")
    return chosen


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


class Driver:
    def __init__(self, program: Path, database: Path, gpu_model: str | None) -> None:
        self.program = program
        self.database = database
        self.gpu_needs = {"num_cpus": 1, "num_gpus": 1, "accelerator_type": gpu_model}
        nodes = [node for node in live_nodes() if "CPU" in node]
        self.compile_tasks = max(1, min(int(sum(node["CPU"] for node in nodes)), MAX_COMPILE_TASKS))
        # Timing on the host needs a whole node to itself.
        self.node_cpus = max((node["CPU"] for node in nodes), default=1)

    def merge(self, results: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.db")
            path.write_bytes(results)
            run(self.program, "db", "merge", path, "--db", self.database)

    def compile(self, job: Job) -> None:
        task = ray.remote(compile_part).options(max_retries=-1)
        parts = [task.remote(self.program, job, part, self.compile_tasks) for part in range(self.compile_tasks)]
        while parts:
            (done,), parts = ray.wait(parts)
            self.merge(ray.get(done))

    def measure(self, job: Job) -> None:
        needs = {"num_cpus": self.node_cpus} if job["target"] == "host" else self.gpu_needs
        actor: Any = ray.remote(Measurer).options(max_restarts=-1, max_task_retries=-1, **needs).remote()
        try:
            while True:
                progress = ray.get(actor.progress.remote(job))
                if progress is None:
                    ray.get(actor.start.remote(self.program, job, extract(self.database, job, with_code=True)))
                else:
                    self.merge(progress.results)
                    if progress.status is not None:
                        break
                time.sleep(POLL_SECONDS)
        finally:
            ray.kill(actor)
        if progress.status != 0:
            raise RuntimeError(progress.log.strip())
        print(progress.log, end="", file=sys.stderr)

    def tune(self, job: Job) -> bool:
        title = f"{job['name']} {job['shape']}"
        try:
            self.compile(job)
            self.measure(job)
        except (RuntimeError, OSError, ray.exceptions.RayError) as error:
            print(f"error: {title}: {error}", file=sys.stderr)
            return False
        print(f"tuned {title}", file=sys.stderr)
        return True


def main(address: str, program: str, database: str, job_list: str, gpu_model: str) -> int:
    jobs = json.loads(Path(job_list).read_text(encoding="utf-8"))
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address=address, logging_level="warning", log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        print(f"error: --ray: cannot reach a cluster at {address}: {error}", file=sys.stderr)
        return 2
    needs_gpus = any(job["target"] != "host" for job in jobs)
    driver = Driver(Path(program), Path(database).absolute(), choose_gpu_model(gpu_model) if needs_gpus else None)
    with ThreadPoolExecutor(MAX_OPEN_JOBS) as threads:
        return 0 if all(list(threads.map(driver.tune, jobs))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
