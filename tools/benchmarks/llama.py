"""A Llama in the form that suits torch.compile best: joined projections, and a cache of a fixed size."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class Config:
    layers: int
    width: int
    hidden: int
    heads: int
    key_heads: int
    vocabulary: int
    is_tied: bool

    @property
    def head_width(self) -> int:
        return self.width // self.heads


LLAMA_1B = Config(16, 2048, 8192, 32, 8, 128256, True)
LLAMA_8B = Config(32, 4096, 14336, 32, 8, 128256, False)
TOY = Config(2, 32, 64, 4, 2, 96, True)


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.float().chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


class Layer(nn.Module):
    def __init__(self, c: Config, context: int) -> None:
        super().__init__()
        self.head_width, self.parts = c.head_width, [c.heads, c.key_heads, c.key_heads]
        self.attention_norm, self.mlp_norm = nn.RMSNorm(c.width, 1e-5), nn.RMSNorm(c.width, 1e-5)
        self.qkv = nn.Linear(c.width, sum(self.parts) * c.head_width, bias=False)
        self.out = nn.Linear(c.width, c.width, bias=False)
        self.gate_up, self.down = nn.Linear(c.width, 2 * c.hidden, bias=False), nn.Linear(c.hidden, c.width, bias=False)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.randn(1, c.key_heads, context, c.head_width))

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, position: Tensor | None) -> Tensor:
        heads = self.qkv(self.attention_norm(x)).unflatten(-1, (-1, self.head_width)).transpose(1, 2)
        q, k, v = heads.split(self.parts, 1)
        q, k = rotated(q, cos, sin), rotated(k, cos, sin)
        if position is None:
            self.keys[:, :, : x.shape[1]], self.values[:, :, : x.shape[1]] = k, v
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        else:
            k, v = self.keys.index_copy_(2, position, k), self.values.index_copy_(2, position, v)
            is_seen = torch.arange(k.shape[2], device=x.device) <= position[:, None]
            y = F.scaled_dot_product_attention(q, k, v, is_seen, enable_gqa=True)
        x = x + self.out(y.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Llama(nn.Module):
    """With a `position` it decodes that token, and without one it fills the cache. It gives the last token's logits."""

    def __init__(self, c: Config, context: int) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(c.vocabulary, c.width), nn.Linear(c.width, c.vocabulary, bias=False)
        if c.is_tied:
            self.embedding.weight = self.head.weight
        self.layers, self.norm = nn.ModuleList(Layer(c, context) for _ in range(c.layers)), nn.RMSNorm(c.width, 1e-5)
        angles = torch.arange(context)[:, None] * 500000 ** -(torch.arange(0, c.head_width, 2) / c.head_width)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, ids: Tensor, position: Tensor | None = None) -> Tensor:
        x = self.embedding(ids)
        cos, sin = (table[: ids.shape[1]] if position is None else table[position] for table in (self.cos, self.sin))
        for layer in self.layers:
            x = layer(x, cos, sin, position)
        return self.head(self.norm(x[:, -1]))
