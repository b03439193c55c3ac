"""Time for one call: the median of 15 samples, with the contenders taking turns."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import torch

SAMPLES = 15
CALLS_IN_A_GRAPH = 24
LONGEST_REPLAY_MS = 25
# Four would do if every line displaced the oldest. Those marked evict-first do not, and leave the others cached.
CACHE_FILLS = 40


class Timer(Protocol):
    def sample(self) -> Callable[[], float]:
        """Starts a sample. The result reads it, in microseconds a call, once all samples are queued."""


def _copies_to_flush_cache(values: Iterable[Any]) -> int:
    size = sum(value.nbytes for value in values if isinstance(value, torch.Tensor))
    cache = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    return min(math.ceil(CACHE_FILLS * cache / max(size, 1)), CALLS_IN_A_GRAPH)


def rotation(inputs: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Enough copies of the inputs that each call finds the L2 cache cold. A copy keeps its original's layout."""
    return [inputs] + [copy_of(inputs) for _ in range(_copies_to_flush_cache(inputs.values()) - 1)]


def copy_of(inputs: Mapping[str, Any]) -> dict[str, Any]:
    def copy(tensor: torch.Tensor) -> torch.Tensor:
        # `clone` would close the gaps of a slice.
        return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)

    return {name: copy(value) if isinstance(value, torch.Tensor) else value for name, value in inputs.items()}


def _events() -> tuple[Any, Any]:
    return torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)


class GraphTimer:
    """Device time, from replays of a CUDA graph of about `calls` calls that rotate through `copies`."""

    def __init__(
        self, function: Callable[..., Any], copies: list[Mapping[str, Any]], calls: int = CALLS_IN_A_GRAPH
    ) -> None:
        self.copies = copies
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            # What happens only once, such as compiling or cuBLAS taking its workspace, stays out of the graph.
            function(**copies[0])
            start, end = _events()
            start.record()
            result = function(**copies[0])
            end.record()
            # Outputs rotate too, for everyone alike: the allocator would otherwise hand back one cached buffer.
            outputs: list[Any] = [None] * _copies_to_flush_cache(result if isinstance(result, tuple) else [result])
            del result
            torch.cuda.synchronize()
            calls = min(calls, max(int(LONGEST_REPLAY_MS / max(start.elapsed_time(end), 1e-3)), 2))
            self.calls = calls if calls < len(copies) else len(copies) * round(calls / len(copies))
            self.graph = torch.cuda.CUDAGraph()
            self.graph.capture_begin()
            try:
                for call in range(self.calls):
                    outputs[call % len(outputs)] = None
                    outputs[call % len(outputs)] = function(**copies[call % len(copies)])
            finally:
                self.graph.capture_end()

    def sample(self) -> Callable[[], float]:
        start, end = _events()
        start.record()
        self.graph.replay()
        end.record()

        def read() -> float:
            end.synchronize()
            return float(start.elapsed_time(end)) * 1e3 / self.calls

        return read


class WallTimer:
    """Elapsed time of `repeat(calls)`, with as many calls as fill `seconds`."""

    def __init__(self, repeat: Callable[[int], object], seconds: float = 0.002) -> None:
        self.repeat = repeat
        self.calls = 1
        repeat(1)
        while self._seconds() < seconds:
            self.calls *= 2

    @classmethod
    def of_function(cls, function: Callable[[], object], finish: Callable[[], object] = lambda: None) -> "WallTimer":
        def repeat(calls: int) -> None:
            for _ in range(calls):
                function()
            finish()

        return cls(repeat, 0.02)

    def _seconds(self) -> float:
        start = time.perf_counter()
        self.repeat(self.calls)
        return time.perf_counter() - start

    def sample(self) -> Callable[[], float]:
        microseconds = self._seconds() * 1e6 / self.calls
        return lambda: microseconds


def time_in_turns(timers: Mapping[str, Timer]) -> dict[str, float]:
    """Microseconds a call for each. Nothing waits between samples, so the GPU is never idle before a replay."""
    names = list(timers)
    readers: dict[str, list[Callable[[], float]]] = {name: [] for name in names}
    warm_up = 2
    for turn in range(warm_up + SAMPLES):
        # Each follows different rivals, whose heat it inherits.
        for name in names if turn % 2 else reversed(names):
            readers[name].append(timers[name].sample())
    return {name: statistics.median(read() for read in readers[name][warm_up:]) for name in names}
