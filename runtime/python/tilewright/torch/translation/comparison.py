"""Judges a translation's results against PyTorch's."""

from collections.abc import Iterable
from typing import Any

import torch

# Far above the noise of another order of summation or of unrounded intermediates, and far below a wrong formula.
_TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}
_OF_NARROW_FLOATS = 0.25
_NOISES = 32
_SAMPLES = 1 << 20  # Enough for a median.
_MEDIANS = 12  # Of normally distributed errors, that is 8 deviations.


def tolerance_for(tensors: Iterable[torch.Tensor]) -> float:
    """That of the coarsest float among them. On a GPU, PyTorch may round f32 operands to the precision of f16."""
    floats = [torch.float16 if x.is_cuda and x.dtype == torch.float32 else x.dtype for x in tensors]
    return max((_TOLERANCES.get(dtype, _OF_NARROW_FLOATS) for dtype in floats if dtype.is_floating_point), default=0.0)


def nudged(x: torch.Tensor) -> torch.Tensor:
    """With every third float a step or two larger."""
    if not x.is_floating_point() or x.dtype.itemsize == 1:
        return x
    result = x.clone(memory_format=torch.contiguous_format)
    result.view(-1)[::3] *= 1 + torch.finfo(x.dtype).eps
    return result


def _median(x: torch.Tensor) -> float:
    line = x.reshape(-1)
    return line[:: len(line) // _SAMPLES | 1].median().item() if len(line) else 0.0


def _scale_of_lines(magnitudes: torch.Tensor) -> torch.Tensor:
    """The mean of each element's row or column, whichever is larger."""
    matrix = magnitudes.flatten(0, -2) if magnitudes.dim() > 1 else magnitudes.reshape(1, -1)
    if 1 in matrix.shape:
        return matrix.mean()
    return torch.maximum(matrix.mean(0, True), matrix.mean(1, True)).view(magnitudes.shape)


def difference(ours: Any, theirs: Any, tolerance: float, nearby: torch.Tensor | None = None) -> str | None:
    """A float may be off by `tolerance` times the sum of its own magnitude and the typical one.

    That is the median, or the mean of its row or column if that is larger: in the gradient of an embedding, a few rows
    are thousands of times the rest, and so are their errors.

    Rounding in a deep model adds noise to every element, and a few of very many will be far out. So while the median
    error is within half of the tolerance, a multiple of it is allowed too.

    `nearby` is PyTorch's result for `nudged` inputs. It shows where a result is only the noise of a cancellation, as
    the gradient of a bias before a batch norm is.
    """
    ours, theirs = torch.as_tensor(ours), torch.as_tensor(theirs)
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return f"it is {ours.dtype}{list(ours.shape)}, where PyTorch's is {theirs.dtype}{list(theirs.shape)}"
    theirs = theirs.to(ours.device)
    if theirs.is_floating_point():
        ours, theirs = (x if x.dtype == torch.float64 else x.float() for x in (ours, theirs))
        magnitudes = theirs.abs().nan_to_num_(0, 0)
        telling = magnitudes != 0
        typical = _median(magnitudes[telling]) or 1.0
        noise = 0.0 if nearby is None else _scale_of_lines((nearby.to(theirs) - theirs).abs().nan_to_num(0, 0))
        scale = _scale_of_lines(magnitudes).clamp(min=typical)
        error = _median(((ours - theirs).abs() / scale)[telling])
        floor = (scale * max(tolerance, _MEDIANS * error if error <= tolerance / 2 else 0)).clamp(min=_NOISES * noise)
        is_close = ((ours - theirs).abs() <= floor + tolerance * magnitudes) | (ours == theirs)
        wrong = ~(is_close | (ours.isnan() & theirs.isnan()))
    else:
        wrong = ours != theirs
        if nearby is not None and wrong.sum() <= _NOISES * (nearby.to(theirs) != theirs).sum() < wrong.numel() / 4:
            return None  # It comes from comparing floats, as the mask of a ReLU does.
    if not wrong.any():
        return None
    first = tuple(wrong.nonzero()[0].tolist())
    return (
        f"{int(wrong.sum())} of its {wrong.numel()} elements differ; "
        f"at {list(first)} it has {ours[first].item():.7g}, where PyTorch has {theirs[first].item():.7g}"
    )
