#!/usr/bin/env python3
"""Times whole models from PyTorch, beside torch.compile. Needs the package and `transformers`."""

import argparse
import copy
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import llama
import operators
import torch
from harness import reports, table, tuning
from harness.rows import Tuning, relative_error
from harness.timing import GraphTimer, Timer, WallTimer, rotation, time_in_turns
from torch import Tensor, nn

import tilewright.torch as twt

Figures = Iterator[tuple[str, str]]


def settings_for(options: argparse.Namespace, name: str) -> dict[str, Any]:
    """Each has a database of its own, so that it finds no other's pieces."""
    db = options.db.with_stem(f"{options.db.stem}-{name}")
    return {"db": db, "target": options.target, "space": options.space, "budget": options.budget}


def timer(options: argparse.Namespace, function: Callable[..., Any], inputs: Mapping[str, Any]) -> Timer:
    return (
        GraphTimer(function, [inputs], calls=4)
        if options.on_gpu
        else WallTimer.of_function(partial(function, **inputs))
    )


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def speed(times: Mapping[str, float], peer: str, target: float) -> str:
    return f"{reports.listed(times, 'µs')}; {table.against_target(table.speeds_over(peer, times), peer, target)}"


def errors(name: str, ours: Tensor, eager: Tensor, exact: Tensor) -> Figures:
    error, usual = (relative_error(x, exact.double()) for x in (ours, eager))
    yield f"{name}, error against f32", f"ours {error:.1e}; eager {usual:.1e}"
    if not error <= 2 * usual:
        raise RuntimeError("the error is over twice eager PyTorch's")


def peer_of(options: argparse.Namespace) -> str:
    return "torch.compile" if options.on_gpu else "uncompiled"


def inductor(options: argparse.Namespace, function: Any, **settings: Any) -> Any:
    """Without a GPU the program is only being tried, and PyTorch's own code would take minutes to build."""
    return torch.compile(function, dynamic=False, options=settings) if options.on_gpu else function


class FirstResult(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)[0]


def inference(
    options: argparse.Namespace,
    name: str,
    model: nn.Module,
    inputs: Mapping[str, Tensor],
    target: float,
    make_peer: Callable[[nn.Module], Callable[..., Any]],
    peers_inputs: Mapping[str, Tensor] | None = None,
) -> Figures:
    """`model` is in f32, and becomes bf16. `make_peer` may change the copy that it is given."""
    model = model.eval().bfloat16().float()
    exact = model(**{key: x.float() if x.is_floating_point() else x for key, x in inputs.items()})
    model.bfloat16()
    settings = settings_for(options, name)
    start = "what its database held" if settings["db"].exists() else "nothing"
    program, exporting = timed(lambda: torch.export.export(model, (), dict(inputs), strict=False))
    (_, first), (fast, second) = (timed(lambda: twt.compile(program, **settings)) for _ in range(2))
    yield f"{name}, compiling", f"export {exporting:.0f} s; from {start} {first:.0f} s (120); again {second:.1f} s (10)"

    timers = {
        "eager": timer(options, model, inputs),
        peer_of(options): timer(options, make_peer(copy.deepcopy(model)), peers_inputs or inputs),
        table.OURS: timer(options, fast, inputs),
    }
    yield name, speed(time_in_turns(timers), peer_of(options), target)
    yield from errors(name, fast(**inputs), model(**inputs), exact)


def run_llama(options: argparse.Namespace, name: str, config: llama.Config, decodes: bool, target: float) -> Figures:
    def by_layer(model: nn.Module) -> nn.Module:
        for part in (*model.layers, model.norm, model.head):
            part.forward = inductor(options, part.forward, coordinate_descent_tuning=decodes)
        return model

    config, context = (llama.TOY, 16) if options.small else (config, 1024 if decodes else 2048)
    with options.device:
        model, inputs = (
            llama.Llama(config, context),
            {"ids": torch.randint(config.vocabulary, (1, 1 if decodes else context))},
        )
        inputs |= {"position": torch.tensor([context - 1])} if decodes else {}
    return inference(options, name, model, inputs, target, by_layer)


def bert(options: argparse.Namespace, name: str, batch: int, target: float) -> Figures:
    from transformers import BertConfig, BertModel

    toy = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config = BertConfig(**toy, vocab_size=96) if options.small else BertConfig()
    with options.device:
        model = FirstResult(BertModel(config, add_pooling_layer=False))
        ids = torch.randint(config.vocab_size, (min(batch, 2), 8) if options.small else (batch, 128))
    return inference(options, name, model, {"x": ids}, target, partial(inductor, options))


def resnet(options: argparse.Namespace, name: str, batch: int, target: float) -> Figures:
    from transformers import ResNetConfig, ResNetForImageClassification

    def channels_last(model: nn.Module) -> Any:
        return inductor(options, model.to(memory_format=torch.channels_last))

    torch.backends.cudnn.benchmark = True
    toy = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]}
    with options.device:
        model = FirstResult(
            ResNetForImageClassification(ResNetConfig(**(toy if options.small else {}), num_labels=1000))
        )
        x = torch.randn((min(batch, 2), 3, 32, 32) if options.small else (batch, 3, 224, 224), dtype=torch.bfloat16)
    permuted = {"x": x.contiguous(memory_format=torch.channels_last)}
    return inference(options, name, model, {"x": x}, target, channels_last, permuted)


def training(options: argparse.Namespace, name: str) -> Figures:
    from transformers import GPT2Config, GPT2LMHeadModel

    toy = {
        "n_embd": 32,
        "n_layer": 1,
        "n_head": 2,
        "n_positions": 8,
        "vocab_size": 96,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    config = GPT2Config(**(toy if options.small else {}), resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0)
    with options.device:
        model = GPT2LMHeadModel(config).bfloat16().float()
        inputs = {"ids": torch.randint(config.vocab_size, (2 if options.small else 8, config.n_positions))}

    model.loss_type = "ForCausalLM"  # The warning for a missing one would break the graph.

    def loss(ids: Tensor) -> Tensor:
        return model(ids, labels=ids, use_cache=False).loss

    def gradients(function: Callable[..., Tensor], ids: Tensor) -> tuple[Tensor, ...]:
        return torch.autograd.grad(function(ids), list(model.parameters()))

    def joined(function: Callable[..., Tensor]) -> Tensor:
        return torch.cat([x.flatten() for x in gradients(function, **inputs)])

    exact = joined(loss)
    model.bfloat16()
    fast = torch.compile(loss, backend="tilewright", dynamic=False, options=settings_for(options, name))
    ours, seconds = timed(lambda: joined(fast))
    yield f"{name}, compiling", f"the first step {seconds:.0f} s (120)"
    losses = {"eager": loss, peer_of(options): inductor(options, loss), table.OURS: fast}
    timers = {key: timer(options, partial(gradients, function), inputs) for key, function in losses.items()}
    yield name, speed(time_in_turns(timers), peer_of(options), 1.0)
    yield from errors(name, ours, joined(loss), exact)


def functions(options: argparse.Namespace, name: str) -> Figures:
    """Plain PyTorch functions beside the built-ins that do the same."""
    n = 16 if options.small else 4096
    with options.device:
        gate = operators.matrices(operators.silu_and_mul_masked, torch.bfloat16, n, n).inputs
    cases: list[tuple[Callable[..., Any], Tuning, Mapping[str, Any]]] = [
        (operators.silu_and_mul_masked, Tuning("silu_and_mul_masked", f"m={n},n={n}", "T=bf16"), gate),
        (operators.codebook_argmax_embed, operators.CODEBOOK, operators.codebook_inputs(options.device)),
    ]
    for function, problem, inputs in cases:
        built_in = tuning.open_tuned(options, problem, options.target, inputs)
        fast = twt.compile(function, (), inputs, name=f"plain_{problem.name}", **settings_for(options, name))
        calls: dict[str, Callable[..., Any]] = {"built-in": built_in, table.OURS: fast}
        timers = {
            key: GraphTimer(call, rotation(inputs)) if options.on_gpu else timer(options, call, inputs)
            for key, call in calls.items()
        }
        yield problem.name, speed(time_in_turns(timers), "built-in", 0.97)


PARTS: dict[str, Callable[..., Figures]] = {
    "functions": functions,
    "llama-1b": partial(run_llama, config=llama.LLAMA_1B, decodes=True, target=1.25),
    "llama-8b": partial(run_llama, config=llama.LLAMA_8B, decodes=True, target=1.2),
    "prefill": partial(run_llama, config=llama.LLAMA_1B, decodes=False, target=1.05),
    "bert-1": partial(bert, batch=1, target=1.4),
    "bert-64": partial(bert, batch=64, target=1.5),
    "resnet-1": partial(resnet, batch=1, target=1.2),
    "resnet-64": partial(resnet, batch=64, target=1.15),
    "training": training,
}


def run_part(name: str, options: argparse.Namespace) -> Figures:
    torch.compiler.reset()
    torch.set_grad_enabled(name == "training")
    return PARTS[name](options, name)


if __name__ == "__main__":
    reports.main(argparse.ArgumentParser(description=__doc__), {name: partial(run_part, name) for name in PARTS})
