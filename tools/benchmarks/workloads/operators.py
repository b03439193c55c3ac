"""Other operators, as a user of PyTorch would write them."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from workloads.workload import Function, Workload, in_category

_MATRIX = "~8192 ~4096"
_TWO = f"{_MATRIX}, {_MATRIX}"
_SQUARES = "~4096 ~4096, ~4096 ~4096"
_IMAGES = "~32 64 ~128 ~128"
_LOGITS = "~4096 32000"


def adam(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    m, v = 0.9 * m + 0.1 * g, 0.999 * v.abs() + 0.001 * g * g
    return p - 1e-3 * m / (v.sqrt() + 1e-8), m, v


def rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def box_overlaps(a: Tensor, b: Tensor) -> Tensor:
    low = torch.maximum(a[:, None, :2], b[:, :2])
    high = torch.minimum(a[:, None, :2] + a[:, None, 2:], b[:, :2] + b[:, 2:])
    shared = (high - low).clamp(min=0).prod(-1)
    return shared / (a[:, None, 2:].prod(-1) + b[:, 2:].prod(-1) - shared)


def laplacian(x: Tensor) -> Tensor:
    return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]


def focal_loss(x: Tensor, target: Tensor) -> Tensor:
    loss = F.binary_cross_entropy_with_logits(x, target, reduction="none")
    return ((1 - torch.exp(-loss)) ** 2 * loss).mean()


def contrastive_loss(a: Tensor, b: Tensor) -> Tensor:
    scores = 10 * F.normalize(a) @ F.normalize(b).T
    return (scores.logsumexp(0) + scores.logsumexp(1) - 2 * scores.diagonal()).mean()


def linear_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return (F.elu(q) + 1) @ ((F.elu(k) + 1).mT @ v)


def convolution_backward(dy: Tensor, x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    wanted = [True, True, False]
    return torch.ops.aten.convolution_backward(dy, x, w, None, [2, 2], [1, 1], [1, 1], False, [0, 0], 1, wanted)[:2]


def max_pool_backward(x: Tensor) -> Tensor:
    y, places = F.max_pool2d(x, 3, 2, 1, return_indices=True)
    return torch.ops.aten.max_pool2d_with_indices_backward(y, x, [3, 3], [2, 2], [1, 1], [1, 1], False, places)


def average_pool_backward(x: Tensor) -> Tensor:
    return torch.ops.aten.avg_pool2d_backward(x[..., ::2, ::2], x, [3, 3], [2, 2], [1, 1], False, True, None)


_CATEGORIES: dict[str, dict[str, tuple[Function, str]]] = {
    "pointwise": {
        "gelu": (F.gelu, _MATRIX),
        "mish": (F.mish, _MATRIX),
        "softplus": (F.softplus, _MATRIX),
        "elu": (F.elu, _MATRIX),
        "log-sigmoid": (F.logsigmoid, _MATRIX),
        "prelu": (F.prelu, f"{_IMAGES}, 64"),
        "atan2": (torch.atan2, _TWO),
        "power": (torch.pow, f"positive {_TWO}"),
        "lerp": (torch.lerp, f"{_TWO}, unit ~8192 1"),
        "masked-fill": (lambda x, mask: x.masked_fill(mask, -1.0), f"{_MATRIX}, bool {_MATRIX}"),
        "fake-quantize": (lambda x, s: (x / s).round().clamp(-8, 7) * s, f"f32 {_MATRIX}, positive ~8192 1"),
        "adam": (adam, ", ".join(["f32 ~16777216"] * 4)),
        "rotary": (rotary, "~8 32 ~2048 128, ~2048 128, ~2048 128"),
        "outer": (torch.outer, "~8192, ~4096"),
        "odd-rows": (torch.add, "~8191 ~4097, ~4097"),
        "short-rows": (torch.mul, "~8000000 3, 3"),
        "box-overlaps": (box_overlaps, "unit ~4096 4, positive ~4096 4"),
    },
    "layout": {
        "transpose": (lambda x: x.T.contiguous(), _MATRIX),
        "to-channels-last": (lambda x: x.movedim(1, -1).contiguous(), _IMAGES),
        "image-to-planes": (lambda x: x.movedim(-1, 1).contiguous(), "~64 ~512 ~512 3"),
        "split-heads": (lambda x: x.transpose(1, 2).contiguous(), "~8 ~2048 32 64"),
        "concatenate": (lambda *pieces: torch.cat(pieces, 1), "~8192 1000, ~8192 2048, ~8192 520"),
        "interleave": (lambda a, b: torch.stack([a, b], -1), _TWO),
        "flip": (lambda x: x.flip(0, 1), _MATRIX),
        "roll": (lambda x: x.roll(5, 1), _MATRIX),
        "repeat-heads": (lambda x: x.repeat_interleave(4, 1), "~8 8 ~2048 128"),
        "tile": (lambda x: x.repeat(4, 4), "~2048 ~1000"),
        "pad": (lambda x: F.pad(x, (1, 1, 1, 1)), _IMAGES),
        "pad-reflect": (lambda x: F.pad(x, (3, 3, 3, 3), "reflect"), _IMAGES),
        "pixel-shuffle": (lambda x: F.pixel_shuffle(x, 2), _IMAGES),
        "pixel-unshuffle": (lambda x: F.pixel_unshuffle(x, 2), _IMAGES),
        "lower-triangle": (torch.tril, _MATRIX),
        "unfold": (lambda x: F.unfold(x, 3, padding=1), "~16 64 ~56 ~56"),
        "fold": (lambda x: F.fold(x, 56, 3, padding=1), "~16 576 3136"),
    },
    "reduction": {
        "sum-all": (torch.sum, _MATRIX),
        "sum-rows": (lambda x: x.sum(1), _MATRIX),
        "sum-columns": (lambda x: x.sum(0), _MATRIX),
        "sum-middle": (lambda x: x.sum(1), "~128 ~1024 ~255"),
        "sum-few-columns": (lambda x: x.sum(0), "~4000000 6"),
        "sum-short-rows": (lambda x: x.sum(1), "~4000000 6"),
        "channel-means": (lambda x: x.mean((0, 2, 3)), _IMAGES),
        "variance": (lambda x: torch.var_mean(x, 1), _MATRIX),
        "argmax": (lambda x: x.argmax(1), f"f32 {_MATRIX}"),
        "argmax-channels": (lambda x: x.argmax(1), "f32 ~16 21 ~512 ~512"),
        "extremes": (torch.aminmax, _MATRIX),
        "any": (lambda x: (x > 3.5).any(1), _MATRIX),
        "log-sum-exp": (lambda x: x.logsumexp(1), _LOGITS),
        "cosine": (F.cosine_similarity, _TWO),
        "trace": (lambda x: x.diagonal(dim1=1, dim2=2).sum(-1), "~4096 ~64 ~64"),
        "masked-mean": (lambda x, m: (x * m).sum(1) / (1 + m.sum(1)), "~64 ~512 768, bool ~64 ~512 1"),
    },
    "norm": {
        "softmax": (lambda x: x.softmax(1), _MATRIX),
        "softmax-columns": (lambda x: x.softmax(0), _MATRIX),
        "softmax-channels": (lambda x: x.softmax(1), "~16 21 ~256 ~256"),
        "softmax-long": (lambda x: x.softmax(1), "4 ~2000000"),
        "log-softmax": (lambda x: x.log_softmax(1), _LOGITS),
        "l2": (F.normalize, "~65536 384"),
        "layer-norm-image": (lambda x: F.layer_norm(x, x.shape[1:]), "8 64 ~256 ~256"),
        "group-norm": (lambda x: F.group_norm(x, 8), "2 64 ~512 ~512"),
        "instance-norm": (lambda x: F.instance_norm(x), _IMAGES),
        "local-response": (lambda x: F.local_response_norm(x, 5), "~64 96 ~55 ~55"),
        "clip-by-norm": (lambda x: x * (1 / x.norm()).clamp(max=1), f"f32 {_MATRIX}"),
    },
    "loss": {
        "squared-error": (F.mse_loss, _TWO),
        "huber": (F.smooth_l1_loss, _TWO),
        "cross-entropy": (F.cross_entropy, f"{_LOGITS}, <32000 ~4096"),
        "smoothed": (lambda x, label: F.cross_entropy(x, label, label_smoothing=0.1), f"{_LOGITS}, <32000 ~4096"),
        "segmentation": (F.cross_entropy, "~16 21 ~256 ~256, <21 ~16 ~256 ~256"),
        "divergence": (lambda a, b: F.kl_div(a.log_softmax(1), b.softmax(1), reduction="batchmean"), _TWO),
        "focal": (focal_loss, f"{_MATRIX}, unit {_MATRIX}"),
        "triplet": (F.triplet_margin_loss, f"{_TWO}, {_MATRIX}"),
        "contrastive": (contrastive_loss, "~4096 512, ~4096 512"),
    },
    "product": {
        "matrix-vector": (torch.mv, "~16384 ~4096, ~4096"),
        "vector-matrix": (torch.matmul, "~4096, ~4096 ~16384"),
        "odd": (torch.matmul, "~4097 ~1023, ~1023 ~2049"),
        "thin": (torch.matmul, "~1000000 16, 16 32"),
        "gram": (lambda x: x.T @ x, "~262144 128"),
        "tiny-batched": (torch.bmm, "~65536 16 16, ~65536 16 16"),
        "two-indices": (lambda x, w: torch.einsum("bhsd,hdo->bso", x, w), "~8 16 ~1024 64, 16 64 1024"),
        "bilinear": (lambda a, w, b: torch.einsum("bi,oij,bj->bo", a, w, b), "~4096 128, 64 128 128, ~4096 128"),
        "low-rank": (lambda x, w, a, b: x @ w + x @ a @ b, f"{_SQUARES}, ~4096 16, 16 ~4096"),
        "scaled-rows": (lambda s, x, w: (s[:, None] * x) @ w, f"~4096, {_SQUARES}"),
        "triangular": (lambda a, b: a.tril() @ b, _SQUARES),
        "two-triangles": (lambda a, b: a.triu() @ b.triu(), _SQUARES),
        "triangular-result": (lambda a, b: (a @ b).tril(), _SQUARES),
        "banded": (lambda a, b: a.tril(128).triu(-128) @ b, _SQUARES),
        "distances": (
            lambda a, b: a.square().sum(1)[:, None] + b.square().sum(1) - 2 * a @ b.T,
            "~8192 128, ~4096 128",
        ),
        "manhattan": (lambda a, b: (a[:, None] - b).abs().sum(-1), "~2048 64, ~2048 64"),
        "linear-attention": (linear_attention, ", ".join(["~8 16 ~4096 64"] * 3)),
        "f32": (torch.matmul, "f32 ~4096 ~4096, f32 ~4096 ~4096"),
        "f64": (torch.matmul, "f64 ~4096 ~4096, f64 ~4096 ~4096"),
    },
    "window": {
        "max-pool-1d": (lambda x: F.max_pool1d(x, 4, 2), "~32 256 ~4096"),
        "max-pool-3d": (lambda x: F.max_pool3d(x, 2), "~4 32 ~64 ~64 ~64"),
        "max-pool-wide": (lambda x: F.max_pool2d(x, 13, 1, 6), "~32 512 ~20 ~20"),
        "max-pool-backward": (max_pool_backward, _IMAGES),
        "average-pool-3d": (lambda x: F.avg_pool3d(x, 3, 2, 1), "f32 ~4 32 ~64 ~64 ~64"),
        "average-pool-backward": (average_pool_backward, _IMAGES),
        "adaptive-pool": (lambda x: F.adaptive_avg_pool2d(x, 6), "~16 512 ~65 ~65"),
        "moving-average": (lambda x: F.avg_pool1d(x, 25, 1, 12), "~64 ~321 ~720"),
        "nearest": (lambda x: F.interpolate(x, scale_factor=2.0), _IMAGES),
        "bicubic": (lambda x: F.interpolate(x, (224, 224), mode="bicubic"), "f32 ~64 3 ~375 ~500"),
        "grid-sample": (
            lambda x, grid: F.grid_sample(x, grid / 2, align_corners=False),
            "f32 ~16 64 ~128 ~128, f32 ~16 ~128 ~128 2",
        ),
        "laplacian": (laplacian, f"f32 {_MATRIX}"),
        "blur": (lambda x, w: F.conv2d(x, w, padding=5, groups=3), "~32 3 ~512 ~512, 3 1 11 11"),
        "long-filter": (lambda x, w: F.conv1d(x, w, padding=127), "~64 1 ~160000, 1 1 255"),
        "convolution-backward": (convolution_backward, "~32 256 28 28, ~32 128 56 56, 256 128 3 3"),
    },
    "indexing": {
        "embedding": (F.embedding, "<32000 ~16384, 32000 1024"),
        "embedding-mean": (lambda ids, table: table[ids].mean(1), "<100000 ~8192 32, 100000 128"),
        "gather": (lambda x, at: x.gather(1, at), "~8192 4096, <4096 ~8192 512"),
        "select-columns": (lambda x, at: x[:, at], "~8192 4096, <4096 2048"),
        "one-hot": (lambda at: F.one_hot(at, 1000).bfloat16(), "<1000 ~32768"),
        "top-k": (lambda x: x.topk(8).values, "~1024 32000"),
        "sort": (lambda x: x.sort().values, "~4096 1024"),
    },
    "scatter": {
        "index-add": (lambda y, at, x: y.index_add(0, at, x), "f32 50000 128, <50000 ~500000, f32 ~500000 128"),
        "scatter-add": (lambda y, at, x: y.scatter_add(1, at, x), "f32 ~4096 512, <512 ~4096 4096, f32 ~4096 4096"),
        "histogram": (lambda y, at: y.index_add(0, at, torch.ones_like(at)), "<1 256, <256 ~16000000"),
    },
    "scan": {
        "sum": (lambda x: x.cumsum(1), "~1024 ~32768"),
        "sum-columns": (lambda x: x.cumsum(0), f"f32 {_MATRIX}"),
        "sum-reversed": (lambda x: x.flip(1).cumsum(1).flip(1), f"f32 {_MATRIX}"),
        "sum-one-row": (lambda x: x.cumsum(0), "f32 ~33554432"),
        "product": (lambda x: (1 + x / 1024).cumprod(1), "f32 ~1024 ~32768"),
        "integral-image": (lambda x: x.cumsum(1).cumsum(2), "f32 ~32 ~1024 ~1024"),
    },
}

WORKLOADS: list[Workload] = [
    replace(workload, uses_atomics=category == "scatter")
    for category, rows in _CATEGORIES.items()
    for workload in in_category(category, rows)
]
