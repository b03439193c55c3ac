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
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

try:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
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
    # The node that measures makes the kernels with waits, so only it has their code.
    "code": "kernel IN (SELECT id FROM main.kernels WHERE :with_code OR config LIKE '%wait=%')",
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


def run(*command: object, environment: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, check=False, env=environment)
    if result.returncode != 0:
        raise RuntimeError(result.stderr.strip() or f"{command[0]} ended with status {result.returncode}")
    return result.stdout


def measuring_program(program: Path) -> str:
    return on_this_node(program.with_name("tilewright-measure"))


def model_on_this_node(program: Path) -> str:
    """The driver's name for its first GPU. Ray hides the GPUs from a task that holds none."""
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES" or value}
    if models := run(measuring_program(program), "--list-gpus", environment=environment).splitlines():
        return models[0]
    raise RuntimeError("Ray counts a GPU here, but the NVIDIA driver finds none")


def compile_part(program: Path, job: Job, part: int, parts: int) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, database = Path(folder, "operator.tw"), Path(folder, "part.db")
        source.write_text(job["source"], encoding="utf-8", newline="")
        options = [*job["compile_options"].split(), "--compile-only", "--threads=1", f"--shard={part}/{parts}"]
        run(on_this_node(program), "tune", f"{source}:{job['name']}", "--db", database, *options)
        return database.read_bytes()


class Gpu(NamedTuple):
    node: str
    model: str  # In full, as dispatch compares it.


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

    def start(self, program: Path, job: Job, known: bytes, model: str | None) -> Gpu | None:
        """Returns its GPU instead, where the job needs one and it is not of that model."""
        if job["target"] != "host" and (own := model_on_this_node(program)) != model:
            return Gpu(ray.get_runtime_context().get_node_id(), own)
        self.database.write_bytes(known)
        command = [measuring_program(program), "--quiet", "--db", str(self.database), *job["measure_options"].split()]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        return None

    def progress(self, job: Job) -> Progress | None:
        if self.process is None:
            return None
        status = self.process.poll()
        report = Progress(extract(self.database, job, with_code=False), status, self.log.read_text())
        if status is not None:
            self.process = None
            self.folder.cleanup()
        return report


def live_nodes() -> dict[str, dict[str, float]]:
    """The resources of each, by its id."""
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def accelerator_type(resources: dict[str, float]) -> str | None:
    return next((name.removeprefix(MODEL_RESOURCE) for name in resources if name.startswith(MODEL_RESOURCE)), None)


class GpuChoice:
    """All jobs are measured on one model, for a database serves only the model that each job was tuned on.

    Ray's accelerator_type is too coarse for that: `H100` covers the SXM, PCIe and NVL cards. So it only narrows the
    nodes, and those that turn out to have another model are left out by name.
    """

    def __init__(self, wanted: str) -> None:
        self.wanted = wanted
        is_full_name = " " in wanted
        self.model = wanted if is_full_name else None
        self.accelerator = None if is_full_name else wanted or None
        self.other_nodes: set[str] = set()
        self.lock = threading.Lock()

    def survey(self, program: Path) -> None:
        """Chooses the commonest of the wanted models."""
        nodes = {node: resources for node, resources in live_nodes().items() if resources.get("GPU")}
        ask = ray.remote(model_on_this_node)
        answers = {
            node: ask.options(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote(
                program
            )
            for node in nodes
        }
        models: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for node, answer in answers.items():
            try:
                models[node] = ray.get(answer)
            except ray.exceptions.RayError as error:
                warn(f"the GPUs of node {node} are left idle: {error}")
                continue
            if self.wanted in ("", models[node], accelerator_type(nodes[node])):
                counts[models[node]] += int(nodes[node]["GPU"])
        if not counts:
            present = f", only {', '.join(sorted(set(models.values())))}" if models else ""
            warn(f"the cluster has no {self.wanted or 'GPU'}{present}; measuring waits for one to join")
            return
        self.model = min(counts, key=lambda model: (-counts[model], model))
        self.accelerator = next(accelerator_type(nodes[node]) for node in models if models[node] == self.model)
        self.other_nodes = {
            node
            for node, resources in nodes.items()
            if models.get(node) != self.model and self.accelerator in (None, accelerator_type(resources))
        }
        if len(counts) > 1:
            warn(f"measuring on {self.model} alone; --gpu-model chooses among {', '.join(sorted(counts))}")

    def admit(self, gpu: Gpu) -> bool:
        """Takes the first model that is met, where the survey found none."""
        with self.lock:
            self.model = self.model or gpu.model
            if gpu.model != self.model and gpu.node not in self.other_nodes:
                warn(f"the GPUs of node {gpu.node} are left idle: it has a {gpu.model}, and not the {self.model}")
                self.other_nodes.add(gpu.node)
            return gpu.model == self.model

    def needs(self) -> dict[str, Any]:
        needs: dict[str, Any] = {"num_cpus": 1, "num_gpus": 1, "accelerator_type": self.accelerator}
        with self.lock:
            if self.other_nodes:
                needs["label_selector"] = {"ray.io/node-id": f"!in({','.join(self.other_nodes)})"}
        return needs


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


class Driver:
    def __init__(self, program: Path, database: Path, gpus: GpuChoice) -> None:
        self.program = program
        self.database = database
        self.gpus = gpus
        nodes = [node for node in live_nodes().values() if "CPU" in node]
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

    def measure(self, job: Job) -> bool:
        """False where Ray gave it a GPU of another model, so that it must ask again."""
        needs = {"num_cpus": self.node_cpus} if job["target"] == "host" else self.gpus.needs()
        actor: Any = ray.remote(Measurer).options(max_restarts=-1, max_task_retries=-1, **needs).remote()
        try:
            while True:
                progress = ray.get(actor.progress.remote(job))
                if progress is None:
                    known = extract(self.database, job, with_code=True)
                    other = ray.get(actor.start.remote(self.program, job, known, self.gpus.model))
                    if other and not self.gpus.admit(other):
                        return False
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
        return True

    def tune(self, job: Job) -> bool:
        title = f"{job['name']} {job['shape']}"
        try:
            self.compile(job)
            while not self.measure(job):
                pass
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
    gpus = GpuChoice(gpu_model)
    if needs_gpus:
        gpus.survey(Path(program))
    driver = Driver(Path(program), Path(database).absolute(), gpus)
    with ThreadPoolExecutor(MAX_OPEN_JOBS) as threads:
        return 0 if all(list(threads.map(driver.tune, jobs))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
