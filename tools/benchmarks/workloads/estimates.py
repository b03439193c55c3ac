"""What the compiler expects of a workload on an H100, without running anything."""

import argparse
import json
import math
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from workloads import sources
from workloads.cases import as_list, function_and_inputs, without_unused_work
from workloads.workload import Workload

Shape = Sequence[int]

_BYTES_PER_US = 3.35e6
_FLOPS_PER_US = {2: 989e6, 4: 67e6, 8: 67e6}  # By the bytes of an operand.
_LAUNCH_US = 2.0


@dataclass(frozen=True)
class Estimate:
    microseconds: float
    roofline: float
    workspace_bytes: int
    launches: list[str]  # Each one's family and time.
    has_tensor_cores: bool


def _gradient_flops(dy: Shape, x: Shape, weight: Shape, *settings: Any, out_shape: Any) -> int:
    """PyTorch's own count for a convolution's weights overlooks the groups."""
    transposed, wanted = settings[4], settings[-1]
    return 2 * math.prod(x if transposed else dy) * math.prod(weight[1:]) * sum(wanted[:2])


_COUNTS = {torch.ops.aten.convolution_backward: _gradient_flops}


def _roofline(workload: Workload, options: argparse.Namespace) -> float:
    """From the whole of each tensor and PyTorch's count of the products, so too high for gathers and masks."""
    function, tensors = function_and_inputs(workload, sources.meta_tensors(workload, options))
    function = without_unused_work(function, tensors) if workload.is_gradient else function
    with FlopCounterMode(display=False, custom_mapping=_COUNTS) as counter:
        results = as_list(function(*tensors))
    moved = sum(x.nbytes for x in [*tensors, *results])
    rate = _FLOPS_PER_US[max(tensors[0].element_size(), 2)]
    return max(moved / _BYTES_PER_US, counter.get_total_flops() / rate, _LAUNCH_US)


def estimate(workload: Workload, options: argparse.Namespace) -> Estimate:
    sources.translate(workload, options)
    tuning = sources.tuning_of(workload, options)
    words = [str(options.prefix / "bin/tilewright"), "explain", tuning.operator, *tuning.flags]
    words += ["--target=sm_90a", "--format=json", *(["--shape", tuning.shape] if tuning.shape else [])]
    done = subprocess.run(words, capture_output=True, text=True, timeout=options.row_limit, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.strip() or f"tilewright explain ended with status {done.returncode}")
    launches = json.loads(done.stdout)
    with torch.device("meta"):
        roofline = _roofline(workload, options)
    return Estimate(
        sum(launch["estimate_us"] for launch in launches),
        roofline,
        max(launch["workspace_bytes"] for launch in launches),
        [f"{launch['family']} {launch['estimate_us']:.0f}" for launch in launches],
        any(launch["tensor_cores"] for launch in launches),
    )
