"""scaled_dot_product_attention, beside PyTorch's."""

import math

import pytest

import tilewright

torch = pytest.importorskip("torch")
twt = pytest.importorskip("tilewright.torch")
theirs = torch.nn.functional.scaled_dot_product_attention
GROUPED = [(2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 6)]
PLAIN = [(2, 4, 3, 8), (2, 4, 5, 8), (2, 4, 5, 6)]


def random(*shapes, dtype=torch.float64):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def pattern(*shape):
    """The second row sees nothing."""
    return (torch.arange(math.prod(shape)).view(shape) % 3 != 1) & (torch.arange(shape[-2])[:, None] != 1)


def bias(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype).masked_fill(~pattern(*shape), -math.inf)


@pytest.mark.parametrize(
    ("shapes", "options", "name"),
    [
        (PLAIN, {"scale": 8**-0.5}, "attention"),
        (GROUPED, {"enable_gqa": True}, "attention"),
        ([(3, 8), (5, 8), (5, 6)], {"is_causal": True}, "causal_attention"),
        ([(2, 5, 8), (2, 3, 8), (2, 3, 6)], {"is_causal": True}, "causal_attention"),
        ([(2, 3, 1, 3, 8), (3, 2, 5, 8), (1, 5, 6)], {}, "attention"),
        ([(1, 4, 3, 8), (1, 2, 5, 8), (1, 1, 5, 6)], {"enable_gqa": True}, "attention"),
        ([(1, 2, 3, 8), (1, 2, 0, 8), (1, 2, 0, 6)], {}, "attention"),
        (PLAIN, {"scale": -1.5}, "scaled_attention"),
        (GROUPED, {"scale": 1, "is_causal": True, "enable_gqa": True}, "scaled_attention"),
        (PLAIN, {"attn_mask": pattern(3, 5)}, "masked_attention"),
        (PLAIN, {"attn_mask": pattern(3, 1), "scale": 0.5}, "masked_attention"),
        (GROUPED, {"attn_mask": pattern(2, 1, 1, 5), "enable_gqa": True}, "masked_attention"),
        (PLAIN, {"attn_mask": bias(4, 3, 5)}, "biased_attention"),
        ([(2, 2, 1, 3, 8)] * 3, {"attn_mask": bias(2, 1, 3, 3)}, "biased_attention"),
    ],
)
def test_each_form_of_call_by_the_reference(shapes, options, name, monkeypatch):
    q, k, v = random(*shapes)
    problem = twt.attention_problem(q.to("meta"), k.to("meta"), v.to("meta"), **options)
    assert problem.operator == name

    def by_reference(asked):
        return lambda *inputs: tilewright.Reference(asked, problem.types)(*inputs, **problem.shape)

    monkeypatch.setattr(tilewright.torch.attention, "operator", by_reference)
    ours = twt.scaled_dot_product_attention(q, k, v, **options)
    torch.testing.assert_close(ours, theirs(q, k, v, **options), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        (PLAIN, {"dropout_p": 0.1}, "there is no dropout"),
        (GROUPED, {}, "without enable_gqa"),
        ([(3, 2, 8), (2, 2, 8), (2, 2, 8)], {"enable_gqa": True}, "divide"),
        ([(3, 8), (5, 7), (5, 6)], {}, "must end in"),
        (PLAIN, {"attn_mask": pattern(3, 5), "is_causal": True}, "exclude each other"),
        (PLAIN, {"attn_mask": pattern(3, 4)}, "does not broadcast"),
        (PLAIN, {"attn_mask": pattern(3, 5).int()}, "booleans or floats"),
    ],
)
def test_mistakes_are_explained(shapes, options, message):
    with pytest.raises(tilewright.InvalidArgument, match=message):
        twt.scaled_dot_product_attention(*random(*shapes), **options)


def assert_same_passes(attend, inputs, leaves, **options):
    ours, expected = attend(*inputs, **options), theirs(*inputs, **options)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    d_y = torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(y, leaves, d_y) for y in (ours, expected)), atol=1e-4, rtol=1e-4)


@pytest.mark.usefixtures("torch_defaults")
def test_the_backward_pass_reuses_what_the_forward_pass_computed(device, tuned):
    inputs, options = random(*GROUPED, dtype=torch.float32), {"is_causal": True, "enable_gqa": True}
    database = tuned(twt.attention_problem(*inputs, **options), device=device, autograd=True, options=["--no-fallback"])
    assert database.operators == ["causal_attention", "causal_attention.backward", "causal_attention.forward"]
    twt.load(database)
    compiled = torch.compile(twt.scaled_dot_product_attention, backend="aot_eager", fullgraph=True)
    for attend in (twt.scaled_dot_product_attention, compiled):
        assert_same_passes(attend, inputs, inputs, **options)

    # Sizes that have only the plain gradient still get it.
    inputs = random(*PLAIN, dtype=torch.float32)
    name, shape, types = twt.attention_problem(*inputs, **options)
    twt.load(tuned((name, shape, types), (f"{name}.grad", shape, types), device=device, options=["--no-fallback"]))
    assert_same_passes(twt.scaled_dot_product_attention, inputs, inputs, **options)


@pytest.mark.usefixtures("torch_defaults")
def test_a_bias_has_a_gradient_too(device, tuned):
    inputs = [*random(*PLAIN, dtype=torch.float32), bias(4, 3, 5, dtype=torch.float32).requires_grad_()]
    twt.load(tuned(twt.attention_problem(*inputs), device=device, autograd=True, options=["--no-fallback"]))
    assert_same_passes(twt.scaled_dot_product_attention, inputs, inputs)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.usefixtures("torch_defaults")
@pytest.mark.filterwarnings("error::tilewright.SlowPathWarning")
def test_both_passes_of_a_layers_views_replay_in_a_graph(device, tuned):
    options = {"is_causal": True, "enable_gqa": True}
    qkv, d_y = torch.randn(2, 256, 8, 64, dtype=torch.bfloat16), torch.randn(2, 4, 256, 64, dtype=torch.bfloat16)

    def heads(qkv):
        return qkv.transpose(1, 2).split([4, 2, 2], 1)

    def passes(attend, qkv):
        qkv = qkv.detach().requires_grad_()
        y = attend(*heads(qkv), **options)
        return y.detach(), *torch.autograd.grad(y, qkv, d_y.to(y.dtype))

    twt.load(tuned(twt.attention_problem(*heads(qkv), **options), device=device, autograd=True))
    passes(twt.scaled_dot_product_attention, qkv)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = passes(twt.scaled_dot_product_attention, qkv)
    qkv.normal_()
    graph.replay()
    for ours, exact in zip(results, passes(theirs, qkv.double()), strict=True):
        assert (ours - exact).norm() < 0.01 * exact.norm()
