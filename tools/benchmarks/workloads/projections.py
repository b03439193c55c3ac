"""The projections of four families of language models, at middling numbers of tokens."""

import torch.nn.functional as F

from workloads.workload import Workload

# The hidden size, the width of all query heads and of all key heads, and that of the MLP.
_MODELS = {
    "qwen2.5-7b": (3584, 3584, 512, 18944),
    "gemma2-9b": (3584, 4096, 2048, 14336),
    "phi3-mini": (3072, 3072, 3072, 8192),
    "mistral-nemo": (5120, 4096, 1024, 14336),
}

WORKLOADS = [
    Workload(f"projection/{model}-{name}-{m}", F.linear, f"~{m} ~{k}, ~{n} ~{k}")
    for model, (hidden, queries, keys, wide) in _MODELS.items()
    for name, (k, n) in {
        "qkv": (hidden, queries + 2 * keys),
        "out": (queries, hidden),
        "up": (hidden, 2 * wide),
        "down": (wide, hidden),
    }.items()
    for m in (100, 300, 700)
]
