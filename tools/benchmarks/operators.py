#!/usr/bin/env python3
"""Times the stored winners of the other built-in operators, and of operators.tw, beside PyTorch and plain loops."""

import argparse
import ctypes
import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from harness import native, runner
from harness.library import Operator, Value
from harness.rows import (
    TYPES,
    Case,
    Peer,
    Row,
    Tuning,
    Verdict,
    against_f64,
    eager_and_compiled,
    relative_error,
    within,
)
from harness.timing import Timer, WallTimer
from torch import Tensor

GROUPS = 4
SOURCE = Path(__file__).with_name("operators.tw")
CODEBOOK = Tuning("codebook_argmax_embed", "c=8,v=1026,h=1024", given=("delay", "boc"))


def silu_and_mul(x: Tensor, y: Tensor) -> Tensor:
    return F.silu(x) * y


def silu_and_mul_masked(x: Tensor, y: Tensor, mask: Tensor) -> Tensor:
    return F.silu(x * mask) * y


def softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, -1)


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x, weight.shape, weight, eps)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias, eps)


def add_transposed(x: Tensor, z: Tensor) -> Tensor:
    return x + z.T


def column_sum(x: Tensor) -> Tensor:
    return x.sum(0)


def sum_of_squares(x: Tensor) -> Tensor:
    return (x * x).sum()


def row_argmax(x: Tensor) -> Tensor:
    return x.argmax(-1)


def cumsum(x: Tensor) -> Tensor:
    return x.cumsum(-1)


def linear_recurrence(x: Tensor, decay: Tensor) -> Tensor:
    """PyTorch has no such operator. This is the usual scan, by doubling."""
    for power in range((len(x) - 1).bit_length()):
        reach = 2**power
        x = torch.cat([x[:reach], decay[reach:] * x[:-reach] + x[reach:]])
        decay = torch.cat([decay[:reach], decay[reach:] * decay[:-reach]])
    return x


def embedding(table: Tensor, token: Tensor) -> Tensor:
    return F.embedding(token, table)


def codebook_argmax_embed(logits: Tensor, book: Tensor, delay: int, boc: int) -> tuple[Tensor, Tensor]:
    books = torch.arange(logits.shape[0], device=logits.device)
    codes = torch.where(books <= delay, logits.argmax(-1), boc)
    return codes, book[books, codes].sum(0)


def equal_to(function: Callable[..., Tensor], inputs: Mapping[str, Value]) -> Callable[[Operator], Verdict]:
    def check(op: Operator) -> Verdict:
        is_equal = torch.equal(op(**inputs)[0], function(**inputs))
        return Verdict(is_equal, "bit for bit" if is_equal else "differs")

    return check


def matrices(function: Callable[..., Tensor], dtype: torch.dtype, m: int, n: int) -> Case:
    makers: Mapping[str, Callable[[], Value]] = {
        "x": lambda: torch.randn(m, n, dtype=dtype),
        "y": lambda: torch.randn(m, n, dtype=dtype),
        "z": lambda: torch.randn(n, m, dtype=dtype),
        "decay": lambda: torch.rand(m, n, dtype=dtype),
        "mask": lambda: (torch.rand(m, n) < 0.5).to(dtype),
        "weight": lambda: torch.randn(n, dtype=dtype),
        "bias": lambda: torch.randn(n, dtype=dtype),
        "eps": lambda: 1e-5,
    }
    inputs = {name: make() for name, make in makers.items() if name in function.__annotations__}
    check = equal_to if function is row_argmax else against_f64
    return Case(inputs, check(function, inputs), eager_and_compiled(function))


def lookups(v: int, d: int, n: int) -> Case:
    inputs = {"table": torch.randn(v, d, dtype=torch.bfloat16), "token": torch.randint(v, (n,), dtype=torch.int32)}
    return Case(inputs, equal_to(embedding, inputs), eager_and_compiled(embedding))


def codebook_inputs(device: torch.device | None = None) -> dict[str, Any]:
    logits, book = (torch.randn(shape, dtype=torch.bfloat16, device=device) for shape in [(8, 1026), (8, 1026, 1024)])
    return {"logits": logits, "book": book, "delay": 7, "boc": 1024}


def codebook() -> Case:
    inputs = codebook_inputs()

    def check(op: Operator) -> Verdict:
        draws = [inputs, *(codebook_inputs(inputs["book"].device) for _ in range(9))]
        equal = sum(all(map(torch.equal, op(**draw), codebook_argmax_embed(**draw))) for draw in draws)
        return Verdict(equal == len(draws), f"bit for bit on {equal} of {len(draws)} inputs")

    return Case(inputs, check, eager_and_compiled(codebook_argmax_embed))


def pointer(tensor: Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def c_loop(samples: Tensor, delays: Tensor, repeats: int) -> None:
    native.load("loops.c").repeat_delay_line(pointer(samples), pointer(delays), ctypes.c_int64(len(samples)), repeats)


def one_gpu_thread(samples: Tensor, delays: Tensor) -> None:
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    if status := native.load("one_thread.cu").launch_delay_line(
        pointer(samples), pointer(delays), len(samples), stream
    ):
        raise RuntimeError(f"the one-thread kernel did not launch: CUDA error {status}")


def delay_line(n: int) -> Case:
    samples, delays = torch.rand(n), torch.randint(1, 100, (n,)).float()

    def check(op: Operator) -> Verdict:
        expected = samples.to("cpu", copy=True)
        c_loop(expected, delays.cpu(), 1)
        (result,) = op(samples=samples.clone(), delays=delays)
        return within(relative_error(result.cpu(), expected.double()), result.dtype)

    def c_loop_timer() -> Timer:
        return WallTimer(partial(c_loop, samples.to("cpu", copy=True), delays.cpu()))

    inputs = {"samples": samples, "delays": delays}
    if samples.is_cuda and n <= 1024:
        return Case(inputs, check, {"one GPU thread": Peer(one_gpu_thread)})
    return Case(inputs, check, {"C loop": c_loop_timer})


def index_add(x: Tensor, group: Tensor, g: int) -> Tensor:
    return x.new_zeros(g, x.shape[1]).index_add_(0, group, x)


def one_hot_matmul(x: Tensor, group: Tensor, g: int) -> Tensor:
    return (torch.arange(g, device=x.device)[:, None] == group).to(x.dtype) @ x


def segment_sum(n: int, f: int) -> Case:
    x, group = torch.randn(n, f, dtype=torch.float64), torch.randint(GROUPS, (n,), dtype=torch.int32)
    inputs: Mapping[str, Value] = {"x": x, "group": group, "g": GROUPS}
    peers = {"index_add_": Peer(index_add), "one-hot matmul": Peer(one_hot_matmul)}
    return Case(inputs, against_f64(one_hot_matmul, inputs), peers)


def many_groups(n: int, f: int, g: int, skew: float) -> Case:
    """The k-th most common group has a share proportional to 1 / k ** skew."""
    ranks = torch.multinomial(torch.arange(1.0, g + 1) ** -skew, n, replacement=True)
    inputs: Mapping[str, Value] = {"x": torch.randn(n, f), "group": torch.randperm(g)[ranks].int(), "g": g}
    peers = {"index_add_": Peer(index_add), "torch.compile": Peer(index_add, compile_mode="default")}
    return Case(inputs, against_f64(index_add, inputs), peers)


def index_select(group: Tensor, d_y: Tensor) -> Tensor:
    return d_y.index_select(0, group)


def segment_sum_grad(n: int, f: int) -> Case:
    inputs = {"group": torch.randint(GROUPS, (n,), dtype=torch.int32), "d_y": torch.randn(GROUPS, f).double()}
    return Case(inputs, equal_to(index_select, inputs), {"index_select": Peer(index_select)})


OTHER_MATRICES: list[tuple[Callable[..., Tensor], str, int, int]] = [
    (add_transposed, "bf16", 4096, 4096),
    (column_sum, "bf16", 16384, 4096),
    (sum_of_squares, "f32", 4096, 4096),
    (row_argmax, "bf16", 64, 128256),
    (cumsum, "f32", 4096, 4096),
    (cumsum, "f32", 1, 2**24),
    (linear_recurrence, "f32", 4096, 2048),
]


def make_rows(options: argparse.Namespace) -> list[Row]:
    def scaled(extent: int) -> int:
        return extent // 64 if options.small and extent > 1024 else extent

    def matrix_row(function: Callable[..., Tensor], label: str, type_name: str, m: int, n: int, target: float) -> Row:
        name, m, n = function.__name__, scaled(m), scaled(n)
        build = partial(matrices, function, TYPES[type_name], m, n)
        tuning = Tuning(name, f"m={m},n={n}", f"T={type_name}")
        return Row(f"{name}/{label}", tuning, build, {"torch.compile": target}, warms_up=True)

    def source_row(name: str, label: str, shape: str, type_name: str, build: Callable[[], Case]) -> Row:
        tuning = Tuning(f"{SOURCE}:{name}", shape, f"T={type_name}")
        return Row(f"{name}/{label}", tuning, build, {"eager": 1.0, "torch.compile": 1.0}, warms_up=True)

    def delay_row(label: str, n: int, targets: dict[str, float]) -> Row:
        tuning = Tuning("delay_line", f"n={n}", given=("delays",))
        return Row(f"delay_line/{label}", tuning, partial(delay_line, n), targets, on_host=label == "host")

    def rows() -> Iterator[Row]:
        for function in (silu_and_mul, silu_and_mul_masked):
            yield from (matrix_row(function, name, name, 4096, 4096, 1.03) for name in ("f16", "bf16", "f32"))
        yield Row(CODEBOOK.operator, CODEBOOK, codebook, {"torch.compile": 1.4}, warms_up=True)
        yield delay_row("1024", 1024, {"one GPU thread": 25})
        yield delay_row("host", 1024, {"C loop": 1})
        yield delay_row("2^20", scaled(2**20), {"C loop": 10})
        n, f = scaled(10000), scaled(70000)
        for name, build, targets in (
            ("segment_sum", segment_sum, {"index_add_": 2.2, "one-hot matmul": 1.0}),
            ("segment_sum.grad", segment_sum_grad, {"index_select": 1.0}),
        ):
            yield Row(name, Tuning(name, f"n={n},f={f},g={GROUPS}", "T=f64"), partial(build, n, f), targets)
        for norm in (softmax, rms_norm, layer_norm):
            yield from (matrix_row(norm, f"{m}x{n}", "bf16", m, n, 1.0) for m, n in ((16384, 4096), (8, 131072)))

    def other_families() -> Iterator[Row]:
        n, g = scaled(2**20), scaled(100000)
        for f, (spread, skew) in itertools.product((64, 1), {"even": 0.0, "skewed": 1.0}.items()):
            # Tuned on the tuner's own even groups, so skew meets a kernel that was not chosen for it.
            tuning = Tuning("segment_sum", f"n={n},f={f},g={g}", "T=f32")
            build = partial(many_groups, n, f, g, skew)
            targets = {"index_add_": 1.0, "torch.compile": 1.0}
            yield Row(f"many_groups/{n}x{f}/{spread}", tuning, build, targets, warms_up=True)
        v, d, n = scaled(32000), scaled(4096), scaled(8192)
        yield source_row("embedding", f"{n}x{d}", f"v={v},d={d},n={n}", "bf16", partial(lookups, v, d, n))
        for function, type_name, m, n in OTHER_MATRICES:
            m, n = scaled(m), scaled(n)
            build = partial(matrices, function, TYPES[type_name], m, n)
            yield source_row(function.__name__, f"{m}x{n}", f"m={m},n={n}", type_name, build)

    return [*rows(), *other_families()]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
