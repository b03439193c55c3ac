#!/usr/bin/env python3
"""Times the operators of attention.tw in bf16, beside cuDNN, FlashAttention-2, FlexAttention and torch.compile."""

import argparse
import ctypes
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from harness import native, runner
from harness.library import Operator
from harness.rows import Case, Peer, Row, Tuning, Verdict, relative_error
from harness.timing import GraphTimer
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

Function = Callable[..., Any]
WINDOW = 1024
CAP = 50
PAGE = 16


class Sizes(NamedTuple):
    b: int
    h: int
    g: int
    s: int
    d: int

    def __str__(self) -> str:
        return f"{self.b}x{self.h}{'' if self.g == self.h else f':{self.g}'}x{self.s}x{self.d}"


class Form(NamedTuple):
    """An operator, as FlexAttention takes it."""

    mask: Function | None = None
    change: Function | None = None


def is_past(_batch: Any, _head: Any, i: Tensor, j: Tensor) -> Tensor:
    return j <= i


def is_recent(_batch: Any, _head: Any, i: Tensor, j: Tensor) -> Tensor:
    return (j <= i) & (j > i - WINDOW)


def capped(score: Tensor, _batch: Any, _head: Any, _i: Any, _j: Any) -> Tensor:
    return CAP * torch.tanh(score / CAP)


FORMS = {"attention": Form(), "causal": Form(is_past), "window": Form(is_recent), "softcap": Form(is_past, capped)}


def random(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16)


def plainly(form: Form, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q @ k.mT * q.shape[-1] ** -0.5
    i, j = (torch.arange(length, device=q.device) for length in scores.shape[-2:])
    if form.change:
        scores = form.change(scores, 0, 0, i[:, None], j)
    if form.mask:
        scores = scores.masked_fill(~form.mask(0, 0, i[:, None], j), -torch.inf)
    return scores.softmax(-1) @ v


def with_backward(function: Function, differentiated: Sequence[str], d_output: str) -> Function:
    """Runs both passes, and gives the gradients."""

    def both(**inputs: Tensor) -> tuple[Tensor, ...]:
        seed = inputs.pop(d_output)
        leaves = {name: inputs[name].detach().requires_grad_() for name in differentiated}
        with torch.enable_grad():
            return torch.autograd.grad(function(**inputs | leaves), list(leaves.values()), seed)

    return both


def through_package(options: argparse.Namespace, name: str) -> Function:
    """Loads the database at the first call, which comes after tuning."""

    @functools.cache
    def registered() -> Function:
        sys.path.append(str(options.prefix / "python"))
        import tilewright.torch as twt

        twt.load(options.db)
        return twt.operator(name)

    return lambda **inputs: registered()(**inputs)


def sdpa_peers(on_gpu: bool, is_causal: bool) -> dict[str, Function]:
    def attend(backend: Any, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, is_causal=is_causal, enable_gqa=q.shape[1] != k.shape[1])

    flash = partial(attend, SDPBackend.FLASH_ATTENTION)
    if not on_gpu:
        return {"PyTorch": flash}
    return {"cuDNN": partial(attend, SDPBackend.CUDNN_ATTENTION), "FlashAttention-2": flash}


def compiled(function: Function, on_gpu: bool) -> Function:
    return torch.compile(function, dynamic=False, fullgraph=True) if on_gpu else function


def as_tuple(results: Any) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


def errors_on_heads(reference: Function, inputs: Mapping[str, Tensor], *contenders: Any) -> list[float]:
    """Each contender's worst result against f64, over the first head, one in the middle and the last."""
    batch, heads = inputs["q"].shape[:2]

    def sampled(tensor: Tensor) -> Tensor:
        places = [(0, 0), (batch // 2, heads // 2), (batch - 1, heads - 1)]
        return torch.stack([tensor[a, e * tensor.shape[1] // heads] for a, e in places])

    exact = as_tuple(reference(**{name: sampled(tensor).double() for name, tensor in inputs.items()}))
    return [worst_error(list(map(sampled, as_tuple(results))), exact) for results in contenders]


def worst_error(results: Sequence[Tensor], exact: Sequence[Tensor]) -> float:
    # Python's `max` would pass over a NaN.
    return float(torch.tensor([relative_error(*pair) for pair in zip(results, exact, strict=True)]).max())


def beside(error: float, peer: str, peer_error: float) -> Verdict:
    return Verdict(error <= 2 * peer_error, f"error {error:.1e}; {peer} {peer_error:.1e}")


def against_peers(
    inputs: dict[str, Tensor], reference: Function, peers: Mapping[str, Function], ours: Function | None = None
) -> Case:
    def check(op: Operator) -> Verdict:
        name, peer = next(iter(peers.items()))
        error, peer_error = errors_on_heads(reference, inputs, (ours or op)(**inputs), peer(**inputs))
        return beside(error, name, peer_error)

    return Case(inputs, check, {name: Peer(function) for name, function in peers.items()}, ours)


def attention_inputs(sizes: Sizes) -> dict[str, Tensor]:
    b, h, g, s, d = sizes
    return {"q": random(b, h, s, d), "k": random(b, g, s, d), "v": random(b, g, s, d)}


def forward(name: str, sizes: Sizes) -> Case:
    inputs = attention_inputs(sizes)
    return against_peers(inputs, partial(plainly, FORMS[name]), sdpa_peers(inputs["q"].is_cuda, name == "causal"))


def at_untimed_length(own_length: Tuning, sizes: Sizes) -> Case:
    return dataclasses.replace(forward("causal", sizes), peers={"ours, for this length": Peer(own_length)})


def backward(sizes: Sizes, ours: Function | None) -> Case:
    inputs = attention_inputs(sizes)
    inputs["d_y"] = torch.randn_like(inputs["q"])
    both = partial(with_backward, differentiated="qkv", d_output="d_y")
    peers = {name: both(function) for name, function in sdpa_peers(inputs["q"].is_cuda, True).items()}
    return against_peers(inputs, both(partial(plainly, FORMS["causal"])), peers, both(ours) if ours else None)


def variant(name: str, sizes: Sizes) -> Case:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    inputs, form = attention_inputs(sizes), FORMS[name]
    blocks = create_block_mask(form.mask, None, None, sizes.s, sizes.s, device=inputs["q"].device)

    def flex(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return flex_attention(q, k, v, score_mod=form.change, block_mask=blocks)

    return against_peers(inputs, partial(plainly, form), {"FlexAttention": compiled(flex, inputs["q"].is_cuda)})


def decode(sizes: Sizes) -> Case:
    b, h, g, s, d = sizes
    inputs = {"q": random(b, g, h // g, d), "k": random(b, g, s, d), "v": random(b, g, s, d)}

    def one_query_a_head(attend: Function, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return attend(q.view(b, h, 1, d), k, v).reshape(q.shape)

    as_given = sdpa_peers(inputs["q"].is_cuda, False)
    peers: dict[str, Function] = {name: partial(one_query_a_head, attend) for name, attend in as_given.items()}
    peers |= {f"{name}, heads as queries": attend for name, attend in as_given.items()}
    return against_peers(inputs, partial(plainly, Form()), peers)


class PeakRead(GraphTimer):
    """The time for `live_bytes`, at the rate of a read so long that its start and end do not count."""

    def __init__(self, live_bytes: int) -> None:
        def read(memory: Tensor) -> Tensor:
            address, stream = map(ctypes.c_void_p, (memory.data_ptr(), torch.cuda.current_stream().cuda_stream))
            if status := native.load("read.cu").launch_read(address, ctypes.c_size_t(memory.nbytes), stream):
                raise RuntimeError(f"the read failed with CUDA's error {status}")
            return memory

        memory = torch.rand(1 << 29, device="cuda")
        super().__init__(read, [{"memory": memory}], calls=4)
        self.share = live_bytes / memory.nbytes

    def sample(self) -> Callable[[], float]:
        whole = super().sample()
        return lambda: whole() * self.share


def paged_decode(sizes: Sizes) -> Case:
    b, h, g, s, d = sizes
    pages = b * s // PAGE
    table = torch.randperm(pages).view(b, -1)
    lengths = torch.randint(1, s + 1, (b,))
    is_unused = torch.empty(pages, PAGE, dtype=torch.bool)
    is_unused[table] = (torch.arange(s) >= lengths[:, None]).view(b, -1, PAGE)
    kc, vc = (random(pages, PAGE, g, d).masked_fill_(is_unused[..., None, None], torch.nan) for _ in "kv")
    q = random(b, g, h // g, d)
    inputs = {"q": q, "kc": kc, "vc": vc, "table": table.int(), "len": lengths.int()}

    def gathered(n: int) -> list[Tensor]:
        k, v = (cache[table[n]].flatten(0, 1)[: int(lengths[n])].transpose(0, 1) for cache in (kc, vc))
        return [tensor[None].contiguous() for tensor in (q[n], k, v)]

    def check(op: Operator) -> Verdict:
        exact = [plainly(Form(), *(tensor.double() for tensor in gathered(n))) for n in range(b)]
        # The peer takes a second to plan each new length, so it gets only one.
        (name, peer), longest = next(iter(sdpa_peers(q.is_cuda, False).items())), int(lengths.argmax())
        peer_error = relative_error(peer(*gathered(longest)), exact[longest])
        return beside(worst_error(op(**inputs)[0].split(1), exact), name, peer_error)

    live_bytes = 2 * int(lengths.sum()) * kc[0, 0].nbytes
    peers = {f"peak read of {live_bytes / 1e6:.0f} MB": partial(PeakRead, live_bytes)} if q.is_cuda else {}
    return Case(inputs, check, peers)


def loss_of(x: Tensor, w: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(F.linear(x, w).to(torch.promote_types(x.dtype, torch.float32)), target)


def linear_ce(t: int, h: int, v: int, is_backward: bool, ours: Function | None = None) -> Case:
    target = torch.randint(v, (t,))
    target[::16] = -100
    inputs = {"x": random(t, h), "w": random(v, h) * h**-0.5, "target": target}
    peer = compiled(loss_of, target.is_cuda)

    def exact(function: Function) -> Any:
        return function(**inputs | {name: inputs[name].double() for name in "xw"})

    def check_loss(op: Operator) -> Verdict:
        error = relative_error(op(**inputs)[0], exact(loss_of))
        return Verdict(error < 1e-4, f"error {error:.1e}")

    if not is_backward:
        return Case(inputs, check_loss, {"torch.compile": Peer(peer)})

    inputs["d_loss"] = torch.ones(())
    both = partial(with_backward, differentiated="xw", d_output="d_loss")
    timed = both(ours) if ours else None

    def check_gradients(op: Operator) -> Verdict:
        expected = exact(both(loss_of))
        error, peer_error = (worst_error(function(**inputs), expected) for function in (timed or op, both(loss_of)))
        return beside(error, "eager", peer_error)

    return Case(inputs, check_gradients, {"torch.compile": Peer(both(peer))}, timed)


def tuning(name: str, sizes: Mapping[str, Any], **settings: Any) -> Tuning:
    shape = ",".join(f"{size}={value}" for size, value in sizes.items())
    return Tuning(f"{Path(__file__).with_suffix('.tw')}:{name}", shape, "T=bf16", **settings)


def make_rows(options: argparse.Namespace) -> list[Row]:
    def scaled(sizes: Sizes) -> Sizes:
        b, h, g, s, d = sizes
        return Sizes(min(b, 2), h // 4, g // 4, s // 128, d // 8) if options.small else sizes

    def gradients(plain: Tuning, label: str, build: Function, **targets: Any) -> Iterator[Row]:
        """Autograd needs `plain` to be stored, but never runs it."""
        gradient, first, second = (
            Tuning(f"{plain.operator}.{end}", plain.shape, plain.types) for end in ("grad", "forward", "backward")
        )
        both = partial(build, through_package(options, plain.name))
        yield Row(f"{plain.name}.autograd/{label}", second, both, also=(first, plain), **targets)
        yield Row(f"{gradient.name}/{label}", gradient, partial(build, None), **targets)

    def prefill() -> Iterator[Row]:
        for name, full in [
            ("attention", Sizes(4, 16, 16, 4096, 128)),
            ("attention", Sizes(4, 32, 32, 4096, 64)),
            ("attention", Sizes(32, 12, 12, 512, 64)),
            ("causal", Sizes(8, 32, 8, 1024, 128)),
            ("causal", Sizes(2, 32, 8, 4096, 128)),
            ("causal", Sizes(1, 32, 8, 16384, 128)),
        ]:
            build, problem = partial(forward, name, scaled(full)), tuning(name, scaled(full)._asdict())
            yield Row(f"{name}/{full}", problem, build, {"cuDNN": 0.92}, "attention and causal, over cuDNN")

        full = Sizes(2, 16, 16, 4096, 128)
        sizes, targets = scaled(full), {"cuDNN": 0.8, "FlashAttention-2": 1.5}
        plain = tuning("causal", sizes._asdict(), space="0")
        yield from gradients(plain, str(full), partial(backward, sizes), targets=targets)
        for name, target in ("window", 1.4), ("softcap", 1.8):
            problem = tuning(name, {size: getattr(sizes, size) for size in "bhsd"})
            yield Row(f"{name}/{full}", problem, partial(variant, name, sizes), {"FlexAttention": target})

    def decoding() -> Iterator[Row]:
        for full, target in (Sizes(1, 32, 8, 8192, 128), 1.3), (Sizes(32, 32, 8, 4096, 128), 1.0):
            b, h, g, s, d = sizes = scaled(full)
            problem = tuning("decode", {"b": b, "g": g, "u": h // g, "s": s, "d": d})
            yield Row(f"decode/{full}", problem, partial(decode, sizes), {"cuDNN": target})
        shape = {"b": b, "hk": g, "g": h // g, "d": d, "pages": b * s // PAGE, "ps": PAGE, "mp": s // PAGE}
        problem = tuning("paged_decode", shape, given=("table", "len"))
        yield Row(f"paged_decode/{full}", problem, partial(paged_decode, sizes), {"peak read": 0.85})

    def losses() -> Iterator[Row]:
        label = "4096x4096x128256"
        sizes = {"t": 32, "h": 32, "v": 1002} if options.small else {"t": 4096, "h": 4096, "v": 128256}
        build = partial(linear_ce, sizes["t"], sizes["h"], sizes["v"])
        plain, quarter_of_logits = tuning("linear_ce", sizes), sizes["t"] * sizes["v"] * torch.float32.itemsize // 4
        yield Row(f"linear_ce/{label}", plain, partial(build, False), {"torch.compile": 1.0})
        targets = {"targets": {"torch.compile": 0.8}, "workspace_under": quarter_of_logits}
        yield from gradients(plain, label, partial(build, True), **targets)

    def lengths() -> Iterator[Row]:
        longest = scaled(Sizes(1, 32, 8, 16384, 128))
        every_length = tuning("causal", longest._asdict() | {"s": f"1..{longest.s}"}, apart="-range")
        for length in (333, 1111, 2900, 6007, 13001):
            sizes = scaled(Sizes(1, 32, 8, length, 128))
            own = tuning("causal", sizes._asdict())
            build = partial(at_untimed_length, own, sizes)
            yield Row(f"range/s={length}", every_length, build, {"ours, for this length": 0.926}, also=(own,))

    return [*prefill(), *decoding(), *losses(), *lengths()]


if __name__ == "__main__":
    runner.main(__doc__, make_rows)
