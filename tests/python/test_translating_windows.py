"""Pooling and upsampling become forms that the compiler can gather and vectorise."""

import pytest

import tilewright

torch = pytest.importorskip("torch")
twt = pytest.importorskip("tilewright.torch")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def checked_translation(function, *shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    text = twt.translate(function, (x,))
    torch.testing.assert_close(tilewright.Reference(text)(x), function(x))
    return text


@pytest.mark.parametrize(
    ("settings", "is_whole"),
    [({"scale_factor": (2, 3)}, True), ({"size": (8, 5)}, True), ({"scale_factor": 2.6}, False)],
    ids=str,
)
def test_upsampling_by_whole_factors_needs_no_floats(settings, is_whole):
    text = checked_translation(lambda x: torch.nn.functional.interpolate(x, **settings), 1, 2, 4, 5)
    assert ("f32(" not in text) == is_whole


def test_the_gradient_of_max_pooling_is_a_gather():
    def gradient(x):
        settings = [3, 2], [2, 1], [1, 1], [1, 2], True
        y, places = torch.ops.aten.max_pool2d_with_indices(x, *settings)
        return torch.ops.aten.max_pool2d_with_indices_backward(y, x, *settings, places)

    assert "+=" not in checked_translation(gradient, 2, 6, 7)
