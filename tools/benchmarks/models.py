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


class LastPositionCache:
    """A key-value cache that is always about to be full, so that each replay of a graph decodes the same step."""

    def __init__(self, config: Any, batch: int) -> None:
        shape = (batch, config.num_key_value_heads, CONTEXT, config.head_dim)
        self.keys, self.values = ([torch.randn(shape).half() for _ in range(config.num_hidden_layers)] for _ in "kv")
        self.position = torch.tensor([CONTEXT - 1])

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        return self.keys[layer].index_copy_(2, self.position, keys), self.values[layer].index_copy_(
            2, self.position, values
        )

    def get_seq_length(self, layer: int = 0) -> int:
        return CONTEXT - 1


def decode(model: nn.Module, tokens: Tensor, mask: Tensor, cache: LastPositionCache) -> Tensor:
    output = model(input_ids=tokens, attention_mask=mask, position_ids=cache.position[None], past_key_values=cache)
    logits: Tensor = output.logits
    return logits


def make_llamas(options: argparse.Namespace) -> tuple[Any, nn.Module, nn.Module]:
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
            k, n = layer.qweight.shape
            inputs = {"x": layer.scale.new_zeros(max(BATCHES), k), "w": layer.qweight, "scale": layer.scale}
            problem = Tuning("quant_matmul", f"m=1..{max(BATCHES)},k={k},n={n}", "T=f16")
            tuning.open_tuned(options, problem, options.target, inputs).close()
    return original, quantised, dequantised


def llama(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    def timer(function: Callable[[], Tensor]) -> Timer:
        return GraphTimer(function, [{}]) if options.on_gpu else WallTimer.of_function(function)

    original, quantised, dequantised = make_llamas(options)
    compiled = torch.compile(decode, dynamic=False, fullgraph=True)
    for batch in options.batch or BATCHES:
        with options.device:
            tokens = torch.randint(original.config.vocab_size, (batch, 1))
            step = tokens, torch.ones(batch, 1, 1, CONTEXT, dtype=torch.bool), LastPositionCache(original.config, batch)
        with torch.no_grad():
            twt.load(options.db)
            error = relative_error(compiled(quantised, *step), decode(dequantised, *step).double())
            timers = {
                "f16": timer(partial(compiled, original, *step)),
                "int8": timer(partial(compiled, quantised, *step)),
            }
            twt.load(options.db, prefetch_const=True)
            timers["int8 with prefetch"] = timer(partial(compiled, quantised, *step))
            rates = {name: batch * 1e6 / time for name, time in time_in_turns(timers).items()}
        gains = " / ".join(f"{rate / rates['f16']:.2f}" for rate in list(rates.values())[1:])
        yield (
            f"Llama, {options.layers} layers, batch {batch}, context {CONTEXT}",
            f"{reports.listed(rates, 'tokens/s')}; {gains} × f16 (target: 1.4); logits' relative error {error:.1e}",
        )
        if not error < 1e-2:
            raise RuntimeError("the logits differ from those with dequantised weights")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=4, help="of the Llama; compiling takes longer with each")
    parser.add_argument("--batch", type=int, action="append", choices=BATCHES, help="default: both")
    reports.main(parser, {"reduce_by_key": reduce_by_key, "llama": llama})
