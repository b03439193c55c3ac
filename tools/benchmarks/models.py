#!/usr/bin/env python3
"""Times tilewright.torch in use: reduce_by_key, and a Llama that decodes. Needs the package and `transformers`."""

import argparse
import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from harness import reports, tuning
from harness.rows import Tuning, relative_error
from harness.timing import GraphTimer, Timer, WallTimer, time_in_turns
from torch import Tensor, nn

import tilewright.torch as twt

CONTEXT = 128
BATCHES = (1, 16)
GROUPS = 4


def reduce_by_key(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    shape = (100, 7, 10, 10) if options.small else (10000, 7, 10, 1000)
    x = torch.randn(shape, dtype=torch.float64, device=options.device, requires_grad=True)
    keys = torch.randint(GROUPS, (len(x), 3), dtype=torch.int32, device=options.device)
    d_y = torch.randn_like(x[:GROUPS])

    sizes, group = f"n={len(x)},f={math.prod(shape[1:])},g={GROUPS}", keys[:, 1].contiguous()
    forward_inputs: dict[str, Any] = {"x": x.flatten(1), "group": group, "g": GROUPS}
    tuning.open_tuned(options, Tuning("segment_sum", sizes, "T=f64"), options.target, forward_inputs)
    backward_inputs = {"group": group, "d_y": d_y.flatten(1)}
    tuning.open_tuned(options, Tuning("segment_sum.grad", sizes, "T=f64"), options.target, backward_inputs)
    twt.load(options.db)

    def with_index_add() -> Tensor:
        distinct, inverse = torch.unique(keys[:, 1], return_inverse=True)
        return x.new_zeros(len(distinct), *shape[1:]).index_add_(0, inverse, x)

    forwards: dict[str, Callable[[], Tensor]] = {
        "index_add_": with_index_add,
        "ours": partial(twt.reduce_by_key, x, keys, 1),
        "ours with num_groups": partial(twt.reduce_by_key, x, keys, 1, GROUPS),
    }
    backwards = {name: partial(torch.autograd.grad, f(), x, d_y, retain_graph=True) for name, f in forwards.items()}
    error = relative_error(forwards["ours"]().detach(), with_index_add().detach())
    if not (error < 1e-12 and torch.equal(backwards["ours"]()[0], backwards["index_add_"]()[0])):
        raise RuntimeError(f"the gradient or the sums differ from index_add_'s; the sums by {error:.1e}")

    finish = torch.cuda.synchronize if options.on_gpu else lambda: None
    for direction, calls in (("forward", forwards), ("backward", backwards)):
        times = time_in_turns({name: WallTimer.of_function(call, finish) for name, call in calls.items()})
        yield f"reduce_by_key, f64 {shape}, {direction}, by the wall clock", reports.listed(times, "µs")


class LayerCache:
    """Keys and values that are always about to be full, so that each replay of a graph decodes the same step."""

    def __init__(self, config: Any, batch: int) -> None:
        shape = (batch, config.num_key_value_heads, CONTEXT, config.head_dim)
        self.keys, self.values = (torch.randn(shape, dtype=torch.float16) for _ in "kv")
        self.position = torch.tensor([CONTEXT - 1])

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        return self.keys.index_copy_(2, self.position, keys), self.values.index_copy_(2, self.position, values)


def decode_step(config: Any, batch: int) -> dict[str, Any]:
    return {
        "input_ids": torch.randint(config.vocab_size, (batch, 1)),
        "attention_mask": torch.zeros(batch, 1, 1, CONTEXT, dtype=torch.float16),
        "position_ids": torch.tensor([[CONTEXT - 1]]),
        "past_key_values": [LayerCache(config, batch) for _ in range(config.num_hidden_layers)],
    }


def decoder(model: nn.Module, compiled: bool) -> Callable[..., Tensor]:
    """Compiles by region. Each layer sees only its own cache, so that all of them share one compilation."""

    def prepared(forward: Callable[..., Any]) -> Callable[..., Any]:
        return torch.compile(forward, dynamic=False, fullgraph=True) if compiled else forward

    def with_own_cache(index: int, forward: Callable[..., Tensor], *inputs: Any, **named: Any) -> Tensor:
        return forward(*inputs, **named | {"past_key_values": named["past_key_values"][index]})

    for index, layer in enumerate(model.model.layers):
        layer.forward = partial(with_own_cache, index, prepared(layer.forward))
    for part in (model.model.rotary_emb, model.model.norm):
        part.forward = prepared(part.forward)
    return lambda **step: model(**step).logits


def make_llamas(options: argparse.Namespace) -> tuple[nn.Module, nn.Module, nn.Module]:
    """The f16 original, its int8 form, and that form with its weights dequantised."""
    from transformers import AutoModelForCausalLM, LlamaConfig

    small = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4, "vocab_size": 256}
    # The defaults are Llama-7B's.
    config = LlamaConfig(num_hidden_layers=options.layers, **(small if options.small else {}))
    with options.device:
        original = AutoModelForCausalLM.from_config(config, dtype=torch.float16).eval().requires_grad_(False)
    quantised, dequantised = twt.swap_linears(copy.deepcopy(original)), copy.deepcopy(original)
    for name, layer in quantised.named_modules():
        if isinstance(layer, twt.QuantizedLinear):
            dequantised.get_submodule(name).weight.copy_(layer.weight)
    return original, quantised, dequantised


def tune_linears(options: argparse.Namespace, model: nn.Module, batch: int) -> None:
    layers = {layer.qweight.shape: layer for layer in model.modules() if isinstance(layer, twt.QuantizedLinear)}
    for (k, n), layer in layers.items():
        inputs = {"x": layer.scale.new_zeros(batch, k), "w": layer.qweight, "scale": layer.scale}
        tuning.open_tuned(
            options, Tuning("quant_matmul", f"m={batch},k={k},n={n}", "T=f16"), options.target, inputs
        ).close()


def llama(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    def timer(decode: Callable[..., Tensor], step: dict[str, Any]) -> Timer:
        return GraphTimer(decode, [step], calls=4) if options.on_gpu else WallTimer.of_function(partial(decode, **step))

    models = make_llamas(options)
    original, quantised, dequantised = map(decoder, models, (True, True, False))
    trials = {}
    for batch in options.batch or BATCHES:
        tune_linears(options, models[1], batch)
        with options.device:
            step = decode_step(models[0].config, batch)
        with torch.no_grad():
            twt.load(options.db)
            expected = dequantised(**step).double()
            errors = [relative_error(decode(**step), expected) for decode in (quantised, original)]
            timers = {"f16": timer(original, step), "int8": timer(quantised, step)}
            twt.load(options.db, prefetch_const=True)
            timers["int8 with prefetch"] = timer(quantised, step)
        trials[batch] = timers, errors

    for batch, (timers, (error, by_quantising)) in trials.items():
        with torch.no_grad():
            rates = {name: batch * 1e6 / time for name, time in time_in_turns(timers).items()}
        gains = " / ".join(f"{rate / rates['f16']:.2f}" for rate in list(rates.values())[1:])
        yield (
            f"Llama, {options.layers} layers, batch {batch}, context {CONTEXT}",
            f"{reports.listed(rates, 'tokens/s')}; {gains} × f16 (target: 1.4); "
            f"logits differ from those with dequantised weights by {error:.1e} (f16: {by_quantising:.1e})",
        )
    # Rounding and quantising are both magnified by depth, so the one is judged against the other.
    if not all(error < by_quantising / 8 for _, (error, by_quantising) in trials.values()):
        raise RuntimeError("the logits differ from those with dequantised weights")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32, help="of the Llama; all %(default)s take about 40 GB")
    parser.add_argument("--batch", type=int, action="append", choices=BATCHES, help="default: both")
    reports.main(parser, {"reduce_by_key": reduce_by_key, "llama": llama})
