"""Checks and times one row."""

import ctypes
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from harness import library, native, table
from harness.library import Operator, Value
from harness.rows import Case, Peer
from harness.timing import GraphTimer, Timer, WallTimer, copy_of, rotation, time_in_turns


def function_of(peer: Peer) -> Callable[..., Any]:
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


def time_case(op: Operator, case: Case, on_gpu: bool) -> dict[str, float]:
    timers: dict[str, Timer] = {}
    copies = rotation(case.inputs) if on_gpu else []
    for name, peer in case.peers.items():
        if not isinstance(peer, Peer):
            timers[name] = peer()
        elif on_gpu:
            timers[name] = GraphTimer(function_of(peer), rotation(peer.inputs) if peer.inputs else copies)
        else:
            timers[name] = WallTimer.of_function(functools.partial(function_of(peer), **(peer.inputs or case.inputs)))
    if not on_gpu:
        return time_in_turns({**timers, table.OURS: WallTimer(launch_loop(op, case.inputs))})

    modes = {table.OURS: 0, table.NO_OVERLAP: library.NO_OVERLAP}
    if op.has_const:
        modes[table.PREFETCH] = library.PREFETCH_CONST
    for name, flags in modes.items():
        timers[name] = GraphTimer(functools.partial(op, flags), copies)
    return time_in_turns(timers)
