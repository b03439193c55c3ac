"""Gives a model int8 linear layers, on the GPU if there is one."""

import torch
from torch import nn

import tilewright
import tilewright.torch as twt

device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
model = nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 256)).to(device, dtype)
x = torch.randn(2, 8, 256, device=device, dtype=dtype)
expected = model(x)

for problem in twt.linear_problems(model, rows=(1, 16)):
    tilewright.tune(*problem, db="model.db", target="host" if device == "cpu" else None, space=0)
twt.load("model.db")
twt.swap_linears(model)

print("close" if torch.allclose(model(x), expected, atol=0.02) else "far")
