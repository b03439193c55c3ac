"""Markdown tables, a row at a time."""

import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

OURS, NO_OVERLAP, PREFETCH = "Ours", "Without overlap", "With prefetch"


def device_name(on_gpu: bool) -> str:
    if on_gpu:
        return torch.cuda.get_device_name()
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    return models[0].partition(":")[2].strip() if models else "the CPU"


def print_row(*cells: str) -> None:
    print("| " + " | ".join(" ".join(cell.replace("|", "/").split()) for cell in cells) + " |", flush=True)


def print_columns(*columns: str) -> None:
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_heading(on_gpu: bool, unit: str, *columns: str) -> None:
    print(f"\n{device_name(on_gpu)}, PyTorch {torch.__version__}. {unit}.\n")
    print_columns(*columns)


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}" if value < 10 else f"{value:.1f}" if value < 1000 else f"{value:.0f}"


def speeds_over(peer: str, times: Mapping[str, float]) -> list[float]:
    """Ours in each of its modes, over the fastest peer whose name starts with `peer`."""
    rivals = [time for name, time in times.items() if name.startswith(peer)]
    return [min(rivals) / times[mode] for mode in (OURS, NO_OVERLAP, PREFETCH) if rivals and mode in times]


def _outcome(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def against_target(speeds: list[float], peer: str, target: float) -> str:
    return f"{' / '.join(f'{speed:.2f}' for speed in speeds)} × {peer} ({target:g}: {_outcome(speeds[0] >= target)})"


def against_workspace(size: int, limit: int) -> str:
    return f"workspace {figure(size / 1e6)} MB (under {figure(limit / 1e6)}: {_outcome(size < limit)})"


def kernel(choice: Any) -> str:
    return f"{choice.config.decode()}; {choice.launches} launch(es), {choice.workspace_bytes} B workspace"


def print_means(groups: Mapping[str, list[float]]) -> None:
    for name, speeds in groups.items():
        mean = statistics.geometric_mean(speeds)
        print(f"\n{name}: geometric mean {mean:.3f} over {len(speeds)} rows, lowest {min(speeds):.3f}", flush=True)
