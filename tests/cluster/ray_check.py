"""Tunes on a Ray cluster of two nodes, first on their emulated GPUs, then on the host while one node is killed.

Usage: ray_check.py PROGRAM EMULATED_DRIVER

It runs in a network namespace of its own, with loopback alone, so that Ray can reach nothing else.
"""

import contextlib
import importlib.util
import json
import os
import secrets
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SKIPPED = 77
ISOLATE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
HEAD = "127.0.0.1:6379"
JOBS = """
target = "host"
no_fallback = true
[[job]]
op = "silu_and_mul"
shape = ["m=1..512,n=1024", "m=1..512,n=1000"]
"""
# The emulated GPUs run no compiled kernel, which is right for this operator.
KEEP = "op keep(x: inout f32[n]) { for i < n: x[i] = x[i] }"
GPU_JOBS = """
target = "sm_80"
space = 0
no_fallback = true
[[job]]
op = "keep.tw"
shape = ["n=3", "n=4"]
"""


def query(database, sql):
    with contextlib.closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True, timeout=60)) as connection:
        return connection.execute(sql).fetchall()


def start_node(folder, name, model, gpus, *options):
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats", "--num-cpus=1"]
    command += ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000", *options]
    command += [f"--num-gpus={gpus}", "--resources", json.dumps({"accelerator_type:A100": 1})]  # Of either model.
    environment = {**os.environ, "TEST_NODE": name, "EMULATED_GPUS": f"{model} 80"}
    log = folder / f"{name}.log"
    with log.open("w") as output:
        node = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
    wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
    assert node.poll() is None, log.read_text()


def processes_of(node):
    """The command line of each, by process id."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"TEST_NODE={node}".encode() in (process / "environ").read_bytes():
                found[int(process.name)] = (process / "cmdline").read_text()
            elif (parent := int((process / "stat").read_text().rsplit(")", 1)[1].split()[1])) in found:
                found[int(process.name)] = f"a child of {parent}"
    return found


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def start_cluster(folder, driver):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", PYTHONUNBUFFERED="1", RAY_TMPDIR=str(folder), TMPDIR=str(folder))
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(), TILEWRIGHT_CUDA_DRIVER=driver)
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    start_node(folder, "head", "A100-PCIE", 1, "--head", "--port=6379", "--include-dashboard=false")
    start_node(folder, "second", "A100-SXM4", 2, f"--address={HEAD}")


def check_one_gpu_model(program, folder):
    (folder / "keep.tw").write_text(KEEP)
    (folder / "gpu.toml").write_text(GPU_JOBS)
    for model, options in {"A100-SXM4": ["--gpu-model=A100"], "A100-PCIE": ["--gpu-model=A100-PCIE"]}.items():
        database = folder / f"{model}.db"
        command = [program, "tune", folder / "gpu.toml", "--ray", HEAD, "--db", database, *options]
        subprocess.run(command, check=True, timeout=300)
        assert query(database, "SELECT device FROM winners") == [(model,), (model,)]


def check_a_model(program, folder):
    (folder / "keep.tw").write_text(KEEP)
    database = folder / "model.db"
    command = [program, "tune", folder / "keep.tw", "--cut", "--shape=n=3", "--target=sm_80", "--space=0"]
    command += ["--ray", HEAD, "--db", database]
    subprocess.run(command, check=True, timeout=300)
    assert query(database, "SELECT device FROM winners ORDER BY device") == [("A100-SXM4",), ("any",)]
    assert "tuned already" in subprocess.run(command, check=True, capture_output=True, text=True, timeout=300).stderr


def check_the_loss_of_a_node(program, folder):
    database = folder / "t.db"
    (folder / "jobs.toml").write_text(JOBS)
    tuner = subprocess.Popen([program, "tune", folder / "jobs.toml", "--ray", HEAD, "--limit=2", "--db", database])

    def has_reported_unfinished_work():
        assert tuner.poll() is None, "the run ended before the second node measured anything"
        if not any("tilewright-measure" in command for command in processes_of("second").values()):
            return False
        started = "SELECT decided_at ISNULL FROM tunings WHERE id IN (SELECT tuning FROM results)"
        return query(database, started) in ([(1,), (1,)], [(0,), (1,)], [(1,), (0,)])

    wait_until(has_reported_unfinished_work)
    for process in processes_of("second"):
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    trials = "SELECT point, kernel, phase, finished_at FROM trials"
    before = set(query(database, trials))

    assert tuner.wait(timeout=600) == 0
    assert before and before < set(query(database, trials))
    assert not query(database, "SELECT 1 FROM trials WHERE phase = 'search' GROUP BY point, kernel HAVING count(*) > 1")
    checked = "SELECT DISTINCT tuning FROM winners WHERE kernel IN (SELECT kernel FROM trials WHERE phase = 'check')"
    assert len(query(database, checked)) == 2


def check_that_a_killed_run_ends(program, folder):
    command = [program, "tune", folder / "gpu.toml", "--ray", HEAD, "--db", folder / "killed.db", "--gpu-model=H100"]
    tuner = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    assert any("waits for one to join" in line for line in tuner.stderr)
    tuner.kill()
    tuner.communicate(timeout=60)  # Until the driver, which shares the pipe, has ended too.


if __name__ == "__main__":
    if os.getpid() == 1:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            start_cluster(Path(scratch), sys.argv[2])
            check_one_gpu_model(sys.argv[1], Path(scratch))
            check_a_model(sys.argv[1], Path(scratch))
            check_the_loss_of_a_node(sys.argv[1], Path(scratch))
            check_that_a_killed_run_ends(sys.argv[1], Path(scratch))
    elif (
        not importlib.util.find_spec("ray")
        or subprocess.run([*ISOLATE, "ip", "link", "set", "lo", "up"], check=False).returncode != 0
    ):
        print("skipped: this needs Ray, iproute2 and the right to make namespaces")
        sys.exit(SKIPPED)
    else:
        os.execvp("unshare", [*ISOLATE, sys.executable, *sys.argv])
