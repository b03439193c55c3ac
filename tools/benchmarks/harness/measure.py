"""Checks and times one row."""

import ctypes
import functools
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import torch

from harness import library, native, table
from harness.library import Operator, Value
from harness.rows import Case, Peer, Tuning
from harness.timing import GraphTimer, Timer, WallTimer, copy_of, rotation, time_in_turns


def function_of(peer: Peer, ops: Mapping[Tuning, Operator]) -> Callable[..., Any]:
    if isinstance(peer.function, Tuning):
        return ops[peer.function]
    if peer.compile_mode is None:
        return peer.function
    return torch.compile(peer.function, mode=peer.compile_mode, dynamic=False, fullgraph=True)


def launch_loop(op: Operator, inputs: Mapping[str, Value]) -> Callable[[int], None]:
    """Repeats tw_launch from C, on the default stream."""
    call = op.bind(copy_of(inputs))
    count = ctypes.c_size_t(len(call.arguments))

    def repeat(calls: int) -> None:
        launch, options = op.library.functions.tw_launch, ctypes.byref(call.options)
        if native.load("loops.c").repeat_launch(launch, op.handle, call.arguments, count, options, calls):
            raise RuntimeError(op.library.functions.tw_last_error().decode())

    return repeat


def time_case(op: Operator, ops: Mapping[Tuning, Operator], case: Case, on_gpu: bool) -> dict[str, float]:
    """A peer that cannot run is left out."""
    copies = rotation(case.inputs) if on_gpu else []

    def timer(function: Callable[..., Any], inputs: Mapping[str, Value] | None = None) -> Timer:
        if on_gpu:
            return GraphTimer(function, rotation(inputs) if inputs else copies)
        return WallTimer.of_function(functools.partial(function, **(inputs or case.inputs)))

    timers: dict[str, Timer] = {}
    for name, peer in case.peers.items():
        try:
            timers[name] = timer(function_of(peer, ops), peer.inputs) if isinstance(peer, Peer) else peer()
        except Exception:  # noqa: BLE001
            traceback.print_exc()

    if case.ours:
        timers[table.OURS] = timer(case.ours)
    elif not on_gpu:
        timers[table.OURS] = WallTimer(launch_loop(op, case.inputs))
    else:
        modes = {table.OURS: 0, table.NO_OVERLAP: library.NO_OVERLAP}
        if op.has_const:
            modes[table.PREFETCH] = library.PREFETCH_CONST
        timers |= {name: timer(functools.partial(op, flags)) for name, flags in modes.items()}
    return time_in_turns(timers)
